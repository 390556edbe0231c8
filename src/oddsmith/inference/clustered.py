"""The middle of the sandwich for clusters: the squares and products of their total scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.design.blocks import Block
from oddsmith.design.clusters import Clusters, require_several
from oddsmith.design.training import TrainingData
from oddsmith.execution import MemoryBudget
from oddsmith.execution.threads import thread_map
from oddsmith.inference.cluster_totals import cluster_totals
from oddsmith.solve.information import Inverse
from oddsmith.solve.solution import Solution

# A leverage this close to 1 is 1: the residual is zero whatever the response.
EXACT = 1e-8
_VALUES_AT_ONCE = 1 << 20


def one_observation(solution: Solution) -> Callable[[Block], tuple[Floats, Floats]]:
    """The function that gives each row's score and information in η, for one of its repeats."""
    problem = solution.problem
    coef = problem.coordinates.to_stored(solution.position)

    def of_block(block: Block) -> tuple[Floats, Floats]:
        point = problem.family.at(problem.link, block.y, block.eta(coef))
        score, weights = block.weigh(point.score), block.weigh(point.expected())
        if block.frequency is None:
            return score, weights
        return score / block.frequency, weights / block.frequency

    return of_block


def count_clusters(training: TrainingData, clusters: Clusters | None) -> int:
    """The number of clusters, with those whose rows are all separated."""
    if clusters is None or training.streamed is None:
        return clusters.count if clusters else 0
    blocks, budget = training.encoded.blocks, training.streamed.source.budget
    tables = cluster_totals(blocks, lambda _, members: np.zeros((members.shape[0], 1)), 1, budget)
    require_several(clusters.name, count := sum(map(len, tables)))
    return count


class ClusterSizes(NamedTuple):
    """The number of clusters, and the sums of their sizes and squared sizes."""

    n_clusters: int = 0
    total: float = 0.0
    squares: float = 0.0

    def including(self, sizes: Floats) -> ClusterSizes:
        """With some more clusters."""
        total, squares = self.total + sizes.sum(), self.squares + float(sizes @ sizes)
        return ClusterSizes(self.n_clusters + len(sizes), total, squares)

    @property
    def effective(self) -> float:
        """The number of equal clusters that would be as informative."""
        return round(self.total**2 / self.squares, 6)


class Members(NamedTuple):
    """The data's rows: the cluster of each, its row in the solver's blocks, and its repeats."""

    cluster: Integers
    row: Integers | slice
    repeats: Floats | float


def members_of(training: TrainingData, solution: Solution, clusters: Clusters) -> Members:
    """Those of the data's rows that are neither separated nor pinned."""
    encoded, cluster, repeats = training.encoded, clusters.codes, training.frequency
    gone = [rows for rows in (solution.separated, solution.boundary_rows) if rows is not None]
    if encoded.keys is None and not gone:
        return Members(cluster, slice(None), 1.0 if repeats is None else repeats)
    left = ~np.logical_or.reduce([np.zeros(encoded.blocks.n_rows, bool), *gone])
    used = encoded.by_row(left)
    row = encoded.by_row(np.cumsum(left) - 1)[used]
    return Members(cluster[used], row, 1.0 if repeats is None else repeats[used])


def of_clusters(solution: Solution, training: TrainingData, clusters: Clusters) -> Floats:
    """The sum of squares and products of the clusters' total scores."""
    problem, observe, count = solution.problem, one_observation(solution), clusters.count
    cluster, row, repeats = members_of(training, solution, clusters)
    score = problem.blocks.join(lambda block: observe(block)[0])[row] * repeats
    designs = list(problem.blocks.each(lambda block: block.design))
    n_slots, n_values = designs[0].n_slots, len(designs[0].values)

    def column(field: str, index: int) -> Any:
        return np.concatenate([getattr(design, field)[index] for design in designs])[row]

    def dense_total(index: int) -> Any:
        return np.bincount(cluster, score * column("dense", index), count)

    def entry(index: int) -> Floats:
        return score * column("values", index) if index < n_values else score

    def coded_total(index: int) -> Any:
        return np.bincount(
            cluster * n_slots + column("codes", index), entry(index), count * n_slots
        )

    apply = thread_map if len(designs) > 1 else map
    totals = np.array(list(apply(dense_total, range(problem.blocks.n_dense)))).reshape(-1, count)
    n_coded, stored = len(designs[0].codes), problem.coordinates.stored
    if count * n_slots <= 4 * len(score):
        if n_slots:
            by_slot = sum(apply(coded_total, range(n_coded)), np.zeros(count * n_slots))
            totals = np.vstack([totals, by_slot.reshape(count, n_slots).T])
        products = totals @ totals.T
    else:
        # Many small clusters, each of which touches few of the slots.
        from oddsmith.design.kernels import cluster_products

        slots = np.column_stack([column("codes", index) for index in range(n_coded)])
        entries = np.column_stack([entry(index) for index in range(n_values + 1)])
        cross, half = np.zeros((n_slots, len(totals))), np.zeros((n_slots, n_slots))
        cluster_products(cluster, slots, entries, totals.T.copy(), cross, half)
        both = half + half.T - np.diag(half.diagonal())
        products = np.block([[totals @ totals.T, cross.T], [cross, both]])
    return stored.T @ (stored.T @ products).T


def of_adjusted_clusters(
    solution: Solution, inverse: Inverse, training: TrainingData, clusters: Clusters, power: float
) -> Floats:
    """Like `of_clusters`, with each cluster's Pearson residuals times (I − H)^-power."""
    problem = solution.problem
    block = problem.blocks.merged()
    score, weights = one_observation(solution)(block)
    cluster, row, repeats = members_of(training, solution, clusters)
    row = np.arange(len(block))[row]
    scale = np.sqrt(weights[row] * repeats)
    residuals = np.where(scale > 0, score[row] * repeats / scale, 0.0)
    lower, whiten = _whitening(solution, inverse)
    size = len(lower)

    def whitened(members: Integers) -> Floats:
        product = block.design.take(row[members.ravel()]).times(whiten)
        return product.reshape(*members.shape, size) * scale[members, None]

    def products(members: Integers) -> Floats:
        if members.shape[1] <= size:
            z = whitened(members)
            totals = _inflated(residuals[members][:, None], z @ z.mT, power) @ z
        else:
            leverage = np.zeros((len(members), size, size))
            totals = np.zeros((len(members), 1, size))
            for part in np.array_split(members, 1 + members.size * size // _VALUES_AT_ONCE, 1):
                z = whitened(part)
                leverage += z.mT @ z
                totals += residuals[part][:, None] @ z
            totals = _inflated(totals, leverage, power)
        return totals[:, 0].T @ totals[:, 0]

    batches = list(_equal_clusters(cluster, max(1, _VALUES_AT_ONCE // size)))
    apply = thread_map if len(row) * size > _VALUES_AT_ONCE else map
    return lower @ sum(apply(products, batches), np.zeros((size, size))) @ lower.T


def of_streamed_clusters(
    solution: Solution, inverse: Inverse, power: float, budget: MemoryBudget
) -> tuple[Floats, ClusterSizes]:
    """Like the two above, for clusters whose rows are never together, and their sizes."""
    observe, (lower, whiten) = one_observation(solution), _whitening(solution, inverse)
    size = len(lower)

    def totals(block: Block, members: Matrix) -> Floats:
        repeats = block.weighted_responses().frequency
        (score, weights), z = observe(block), block.design.times(whiten)
        factors = [score, *(weights * z.T if power else ())]
        parts = [members @ (z * (repeats * factor)[:, None]) for factor in factors]
        return np.column_stack([*parts, members @ np.broadcast_to(repeats, len(block))])

    meat, sizes, width = np.zeros((size, size)), ClusterSizes(), size * (1 + size * bool(power)) + 1
    for table in cluster_totals(solution.problem.blocks, totals, width, budget):
        sizes, table = sizes.including(table[:, -1]), table[:, :-1].reshape(len(table), -1, size)
        scores = _inflated(table[:, :1], table[:, 1:], power)[:, 0] if power else table[:, 0]
        meat += scores.T @ scores
    return lower @ meat @ lower.T, sizes


def _whitening(solution: Solution, inverse: Inverse) -> tuple[Floats, Floats]:
    """A root of the information, and the columns in which that is the identity."""
    lower: Floats = np.linalg.cholesky(inverse.information.whole())  # type: ignore[assignment]
    stored = solution.problem.coordinates.stored
    return lower, np.ascontiguousarray(stored @ np.linalg.inv(lower.T))


def _inflated(vectors: Floats, leverage: Floats, power: float) -> Floats:
    """Each of a stack of row vectors times its own (I − leverage)^-power."""
    bound = np.sqrt(np.einsum("gij,gij->g", leverage, leverage).max())
    if bound < 0.25:
        # With many clusters each has little leverage, and the binomial series ends quickly.
        total = term = vectors
        for order in range(1, 2 + int(np.log(1e-11) / np.log(bound + 1e-300))):
            term = term @ leverage * ((power + order - 1) / order)
            total = total + term
        return total
    shares, axes = np.linalg.eigh(leverage)
    # What a cluster alone determines has no residual to inflate.
    factors = np.where(1 - shares > EXACT, (1 - shares) ** -power, 0.0)
    return (vectors @ axes * factors[:, None]) @ axes.mT


def _equal_clusters(cluster: Integers, most_rows: int) -> Iterator[Integers]:
    """Tables of row numbers, each with a line for each of some clusters of one size."""
    order, sizes = np.argsort(cluster, kind="stable"), np.bincount(cluster)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        table = order[np.add.outer(starts[sizes == size], np.arange(size))]
        yield from np.array_split(table, min(len(table), 1 + table.size // most_rows))
