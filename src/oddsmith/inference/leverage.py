"""HC2 and HC3 for a model with working weights: residuals are multiplied by (I − H)^-power."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.core.likelihood import Likelihood, RowScores
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.frame.clusters import Clusters
from oddsmith.execution.threads import thread_map
from oddsmith.inference import meat
from oddsmith.inference.clustered import members_of
from oddsmith.solve.information import Inverse

# A leverage this close to 1 is 1: the residual is zero whatever the response.
EXACT = 1e-8
_CLOSE = 1e-3
_VALUES_AT_ONCE = 1 << 20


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
    block = likelihood.solution.problem.blocks.merged()
    score, weights = _score_and_weights(likelihood, block)
    cluster, row, repeats = members_of(likelihood.training, likelihood.excluded_rows, clusters)
    row = np.arange(len(block))[row]
    scale = np.sqrt(weights[row] * repeats)
    residuals = np.where(scale > 0, score[row] * repeats / scale, 0.0)
    lower, whiten = _whitening(likelihood, inverse)
    size = len(lower)

    def whitened(members: Integers) -> Floats:
        product = block.design.take(row[members.ravel()]).times(whiten)
        return product.reshape(*members.shape, size) * scale[members, None]

    def products(members: Integers) -> Floats:
        # ZZᵀ and ZᵀZ give the same result, so the smaller is used.
        if members.shape[1] <= size:
            z = whitened(members)
            totals = _inflated(residuals[members][:, None], z @ z.mT, power) @ z
        else:
            leverage = np.zeros((len(members), size, size))
            totals = np.zeros((len(members), 1, size))
            for chunk in np.array_split(members, 1 + members.size * size // _VALUES_AT_ONCE, 1):
                z = whitened(chunk)
                leverage += z.mT @ z
                totals += residuals[chunk][:, None] @ z
            totals = _inflated(totals, leverage, power)
        return totals[:, 0].T @ totals[:, 0]

    batches = list(_equal_clusters(cluster, max(1, _VALUES_AT_ONCE // size)))
    apply = thread_map if len(row) * size > _VALUES_AT_ONCE else map
    return lower @ sum(apply(products, batches), np.zeros((size, size))) @ lower.T


def of_streamed_clusters(
    likelihood: Likelihood, clusters: Clusters, inverse: Inverse, power: float
) -> tuple[Floats, Floats]:
    """The meat for streamed clusters, from each one's score and information, and `size_sums`."""
    lower, whiten = _whitening(likelihood, inverse)
    size = len(lower)

    def totals(block: Block, members: Matrix) -> list[Floats]:
        (score, weights), z = _score_and_weights(likelihood, block), block.design.times(whiten)
        return [members @ (z * factor[:, None]) for factor in (score, *(weights * z.T))]

    def scores_of(table: Floats) -> Floats:
        table = table.reshape(len(table), -1, size)
        return _inflated(table[:, :1], table[:, 1:], power)[:, 0]

    products, sizes = meat.streamed_products(
        likelihood, clusters, totals, size * (1 + size), scores_of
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
    order, sizes = np.argsort(cluster, kind="stable"), np.bincount(cluster)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        table = order[np.add.outer(starts[sizes == size], np.arange(size))]
        yield from np.array_split(table, min(len(table), 1 + table.size // most_rows))
