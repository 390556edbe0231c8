"""HC2 and HC3 for a model with working weights: residuals are multiplied by (I − H)^-power."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.core.likelihood import Likelihood, RowScores
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.frame.clusters import Clusters, sorted_keys
from oddsmith.execution.threads import thread_map
from oddsmith.inference import meat
from oddsmith.inference.clustered import members_of
from oddsmith.solve.information import Inverse

# A leverage this close to 1 is 1: the residual is zero whatever the response.
EXACT = 1e-8
_CLOSE = 1e-3
_VALUES_AT_ONCE = 1 << 17
_FEW_COLUMNS = 16


def of_rows(likelihood: Likelihood, inverse: Inverse, power: float) -> tuple[Floats, Floats]:
    """The meat for independent rows, and how many leverages are 1 and close to 1."""
    variance_of_eta = likelihood.solution.problem.parametrisation.variance_of_eta(inverse)

    def inflated(block: Block) -> tuple[RowScores, Floats]:
        score, weights = _score_and_weights(likelihood, block)
        rest = 1 - weights * variance_of_eta(block.design)
        # A row of leverage 1 shows nothing of its own variance, so the model's is used.
        modelled = np.sqrt(likelihood.dispersion * weights)
        score = np.where(rest > EXACT, score / rest**power, modelled)
        counts = np.array([np.sum(rest <= EXACT), np.sum(rest <= _CLOSE)], float)
        return RowScores([block.design], [score]), counts

    return meat.of_rows(likelihood, inflated)


def of_clusters(
    likelihood: Likelihood, clusters: Clusters, inverse: Inverse, power: float
) -> Floats:
    """The meat for clusters in memory. Clusters of one size are adjusted together."""
    blocks = likelihood.solution.problem.blocks
    score, weights = np.hstack(list(blocks.each(lambda b: _score_and_weights(likelihood, b))))
    cluster, row, repeats = members_of(likelihood.training, likelihood.excluded_rows, clusters)
    scale = np.sqrt(weights[row] * repeats)
    residuals = np.where(scale > 0, score[row] * repeats / scale, 0.0)
    lower, whiten = _whitening(likelihood, inverse)
    size, rows_at = len(lower), _whitened_rows(blocks, whiten)

    def whitened(members: Integers) -> Floats:
        z = rows_at((members if isinstance(row, slice) else row[members]).ravel())
        z = z.reshape(*members.shape, size)
        z *= scale[members, None]
        return z

    def products(members: Integers) -> Floats:
        # ZZᵀ and ZᵀZ give the same result, so the smaller is used.
        if members.shape[1] <= size:
            z = whitened(members)
            totals = _inflated(residuals[members][:, None], z @ z.mT, power) @ z
        else:
            leverage = np.zeros((len(members), size, size))
            totals = np.zeros((len(members), 1, size))
            for chunk in np.array_split(
                members, 1 + members.size * size // (8 * _VALUES_AT_ONCE), 1
            ):
                z = whitened(chunk)
                leverage += z.mT @ z
                totals += residuals[chunk][:, None] @ z
            totals = _inflated(totals, leverage, power)
        return totals[:, 0].T @ totals[:, 0]

    # A batch has many more rows than columns, or adding up its products would take the time.
    batches = list(_equal_clusters(cluster, max(16 * size, _VALUES_AT_ONCE // size)))
    apply = thread_map if len(cluster) * size > _VALUES_AT_ONCE else map
    return lower @ sum(apply(products, batches), np.zeros((size, size))) @ lower.T


def _whitened_rows(blocks: Blocks, whiten: Floats) -> Callable[[Integers], Floats]:
    """The function that gives some rows of the design times a matrix."""
    if whiten.shape[1] > 2 * blocks.n_dense + _FEW_COLUMNS:
        design = blocks.merged().design  # its codes take far less memory than the product would
        return lambda rows: design.take(rows).times(whiten)
    # A row is then one read from memory, where the design's own layout needs one for each column.
    table = np.empty((blocks.n_rows, whiten.shape[1]))
    pieces = list(blocks.each(lambda block: block.design))
    parts = np.split(table, np.cumsum([len(design) for design in pieces])[:-1])
    list(thread_map(lambda k: np.copyto(parts[k], pieces[k].times(whiten)), range(len(parts))))
    return lambda rows: table.take(rows, axis=0)


def of_streamed_clusters(
    likelihood: Likelihood, clusters: Clusters, inverse: Inverse, power: float
) -> tuple[Floats, Floats]:
    """The meat for streamed clusters, from each one's score and information, and `size_sums`."""
    lower, whiten = _whitening(likelihood, inverse)
    size = len(lower)

    left, right = np.triu_indices(size)
    # Where each entry of a cluster's symmetric information is among its totals.
    places = np.zeros((size, size), np.intp)
    places[left, right] = places[right, left] = size + np.arange(len(left))

    def values_of(block: Block) -> list[Matrix]:
        return [block.design.times(whiten), np.column_stack(_score_and_weights(likelihood, block))]

    def totals(values: Sequence[Matrix], members: Matrix) -> list[Floats]:
        # Only the rows of the clusters that this pass adds up.
        z, (score, weights) = values[0][members.indices], values[1][members.indices].T
        members = type(members)(
            (members.data, np.arange(len(z)), members.indptr), (members.shape[0], len(z))
        )
        products = (z[:, k:] * (weights * z[:, k])[:, None] for k in range(size))
        return [members @ own for own in chain([z * score[:, None]], products)]

    def scores_of(table: Floats) -> Floats:
        return _inflated(table[:, None, :size], table[:, places], power)[:, 0]

    width = size + len(left)
    products, sizes = meat.streamed_products(
        likelihood, clusters, values_of, width, totals, scores_of
    )
    return lower @ products @ lower.T, sizes


def _score_and_weights(likelihood: Likelihood, block: Block) -> tuple[Floats, Floats]:
    _, (score,), weights = likelihood.row_scores(block)
    assert weights is not None
    return score, weights


def _whitening(likelihood: Likelihood, inverse: Inverse) -> tuple[Floats, Floats]:
    """The Cholesky factor of the information, and the columns in which that is the identity."""
    lower: Floats = np.linalg.cholesky(inverse.information.whole())  # type: ignore[assignment]
    stored = likelihood.solution.problem.parametrisation.stored
    return lower, np.ascontiguousarray(stored @ np.linalg.inv(lower.T))


def _inflated(vectors: Floats, leverage: Floats, power: float) -> Floats:
    """Each of a stack of row vectors times its own (I − leverage)^-power."""
    bound = np.sqrt(np.einsum("gij,gij->g", leverage, leverage).max())
    if bound >= 0.25:
        return inflated_by_eigenvalues(vectors, *np.linalg.eigh(leverage), power)
    # With many clusters each has little leverage, and the binomial series converges quickly.
    total = term = vectors
    for order in range(1, 2 + int(np.log(1e-11) / np.log(bound + 1e-300))):
        term = term @ leverage * ((power + order - 1) / order)
        total = total + term
    return total


def inflated_by_eigenvalues(vectors: Floats, values: Floats, axes: Floats, power: float) -> Floats:
    """Like `_inflated`, given the eigenvalues and eigenvectors of each leverage matrix."""
    # What a cluster alone determines has no residual to inflate.
    factors = np.where(1 - values > EXACT, 1 - values, np.inf) ** -power
    return (vectors @ axes * factors[:, None]) @ axes.mT


def _equal_clusters(cluster: Integers, most_rows: int) -> Iterator[Integers]:
    """Matrices of row numbers, each with a row for each of some clusters of one size."""
    order, sizes = sorted_keys(cluster)[1], np.bincount(cluster)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        table = order[np.add.outer(starts[sizes == size], np.arange(size))]
        yield from np.array_split(table, min(len(table), 1 + table.size // most_rows))
