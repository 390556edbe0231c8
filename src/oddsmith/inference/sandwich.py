"""Sandwich covariances: HC0 to HC3 for independent rows or for clusters, and CR2 for clusters.

The sums are taken in the solver's final coordinates, where nearly collinear columns have been
replaced and separated rows, whose scores are zero, are gone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block
from oddsmith.design.training import TrainingData
from oddsmith.errors import Advice, OddsmithError
from oddsmith.inference import clustered
from oddsmith.inference.clustered import ClusterSizes
from oddsmith.inference.degrees_of_freedom import BetweenClusters, DegreesOfFreedom
from oddsmith.models.categories.families import Categories
from oddsmith.solve.information import Inverse
from oddsmith.solve.newton import Detail
from oddsmith.solve.solution import Estimates, Solution

# The power of 1 / (1 − leverage) by which each kind inflates a residual.
KINDS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0, "CR2": 0.5}
# Up to this many clusters, or their equivalent where sizes differ, the default is CR2.
FEW_CLUSTERS = 100
_CLOSE = 1e-3
# A robust variance below this share of the model's is rounding.
_NOTHING = 1e-13


class Sandwich(NamedTuple):
    """The estimates with a robust covariance, and how many rows of leverage 1 it had to mend."""

    estimates: Estimates
    kind: str
    exact_rows: int
    n_clusters: int
    # None for independent rows, which keep the model's.
    degrees_of_freedom: DegreesOfFreedom | None


def sandwich(
    training: TrainingData,
    solution: Solution,
    kind: str | None,
    dispersion: float,
    observations: Callable[[Block], Floats | float] | None = None,
) -> Sandwich:
    """The robust covariance of this kind or, with None, of the kind that suits the clusters.

    `observations` gives the number of independent 0/1 observations that each row sums up.
    """
    estimates, inverse, clusters = solution.estimates, solution.inverse, training.clusters
    if inverse is None or not inverse.size or solution.boundary_rows is not None:
        # There are no standard errors of any kind.
        count = clustered.count_clusters(training, clusters)
        return Sandwich(estimates, kind or "HC0", 0, count, _between(count))
    if inverse.size > limits.COUPLED_COLUMNS:
        raise OddsmithError(
            Advice(
                f"A robust covariance ties all {inverse.size:,} coefficients together, and the "
                f"limit is {limits.COUPLED_COLUMNS:,}. Merge rare levels, remove terms, or accept "
                'the model\'s own covariance with cov="model".',
                cov="model",
            )
        )
    n, rank = training.encoded.blocks.count(), len(estimates.finite) - len(estimates.aliased)
    if n <= rank and (clusters or observations is None):
        raise OddsmithError(
            "The model has a coefficient for every row, which leaves no residuals for a robust "
            "covariance. Simplify the model."
        )
    if clusters is None:
        return _plain(training, solution, kind or "HC0", dispersion, observations)[0]
    first, count = None, clusters.count
    is_categorical = isinstance(solution.problem.family, Categories)
    if training.streamed is None:
        sizes = ClusterSizes().including(
            np.bincount(clusters.codes, training.frequency).astype(float)
        )
    else:
        # Streamed clusters are measured by the pass that serves if they prove to be many.
        simple = kind if kind and kind != "CR2" and not (is_categorical and KINDS[kind]) else "HC0"
        first, sizes = _plain(training, solution, simple, dispersion)
        count = first.n_clusters
    kind = _clustered_kind(kind, count, sizes.effective <= FEW_CLUSTERS, solution)
    if kind == "CR2" or (KINDS[kind] and is_categorical):
        from oddsmith.inference.few_clusters import adjusted_covariance

        root, degrees = adjusted_covariance(training, solution, clusters, count, KINDS[kind])
        estimates = _with_root(estimates, root, dispersion)
        return Sandwich(estimates, kind, 0, count, degrees if kind == "CR2" else _between(count))
    if first and first.kind == kind:
        return first
    return _plain(training, solution, kind, dispersion)[0]


def _clustered_kind(kind: str | None, count: int, are_few: bool, solution: Solution) -> str:
    """HC2 is CR2 without its degrees of freedom, which it is given where they matter."""
    size = len(solution.position)
    is_categorical = isinstance(solution.problem.family, Categories)
    fits = count <= limits.CR2_CLUSTERS and count * size**2 <= limits.CR2_VALUES
    if kind in (None, "HC2") and are_few and fits:
        return "CR2"
    if kind is None:
        # The jackknife also covers well, and keeps no matrix for each cluster.
        return "HC3" if are_few and not is_categorical else "HC0"
    if not fits and (kind == "CR2" or (is_categorical and KINDS[kind])):
        raise OddsmithError(
            Advice(
                f"{kind} keeps a {size:,} by {size:,} matrix for each of {count:,} clusters, and "
                f"the limits are {limits.CR2_CLUSTERS:,} clusters and {limits.CR2_VALUES:,} "
                f'values. Use cov="{"HC1" if is_categorical else "HC3"}".',
                cov=None,
            )
        )
    return kind


def _between(n_clusters: int) -> DegreesOfFreedom | None:
    return BetweenClusters(n_clusters - 1) if n_clusters else None


def _plain(
    training: TrainingData,
    solution: Solution,
    kind: str,
    dispersion: float,
    observations: Callable[[Block], Floats | float] | None = None,
) -> tuple[Sandwich, ClusterSizes]:
    """HC0 to HC3, with the small-sample factors of R's `vcovHC` and `vcovCL`.

    The sizes are those of streamed clusters, which the same pass finds.
    """
    estimates, inverse, clusters = solution.estimates, solution.inverse, training.clusters
    assert inverse is not None
    n, rank = training.encoded.blocks.count(), len(estimates.finite) - len(estimates.aliased)
    exact_rows, sizes = 0, ClusterSizes()
    if isinstance(solution.problem.family, Categories):
        from oddsmith.models.categories.scores import score_products

        meat, sizes = score_products(training, solution, kind, clusters)
    elif clusters is None and observations is not None:
        meat = _of_observations(solution, observations)
    elif clusters is None:
        meat, exact_rows, close_rows = _of_rows(solution, inverse, KINDS[kind], dispersion)
        if close_rows:
            inverse = _renewed(solution, inverse)
            meat, exact_rows, _ = _of_rows(solution, inverse, KINDS[kind], dispersion)
    elif training.streamed is not None:
        inverse = _renewed(solution, inverse) if KINDS[kind] else inverse
        budget = training.streamed.source.budget
        meat, sizes = clustered.of_streamed_clusters(solution, inverse, KINDS[kind], budget)
    elif KINDS[kind]:
        inverse = _renewed(solution, inverse)
        meat = clustered.of_adjusted_clusters(solution, inverse, training, clusters, KINDS[kind])
    else:
        meat = clustered.of_clusters(solution, training, clusters)
    if (count := sizes.n_clusters) < 2 or solution.separated is not None:
        count = clustered.count_clusters(training, clusters)
    factor = 1.0 if clusters is None or KINDS[kind] else count / (count - 1)
    factor *= (n - (clusters is not None)) / (n - rank) if kind == "HC1" else 1.0
    meat_root = _root_of(meat)
    root = inverse.root.T @ (inverse.root @ meat_root)
    absorbed_at = inverse.information.absorbed_at
    root[absorbed_at] += inverse.absorbed_variance[:, None] * meat_root[absorbed_at]
    estimates = _with_root(estimates, solution.to_model @ root * np.sqrt(factor), dispersion)
    return Sandwich(estimates, kind, exact_rows, count, _between(count)), sizes


def _with_root(estimates: Estimates, root: Floats, dispersion: float) -> Estimates:
    usual = np.square(estimates.root).sum(axis=1) + estimates.diagonal
    root[np.square(root).sum(axis=1) < _NOTHING * dispersion * usual] = 0
    return replace(estimates, root=root, diagonal=np.zeros(len(root)))


def _renewed(solution: Solution, inverse: Inverse) -> Inverse:
    """The solver's inverse is one step old: too rough to tell a leverage of 1 from one near it."""
    sums = solution.problem.evaluate(solution.position, Detail.EXPECTED)
    if sums and sums.information and (renewed := Inverse(sums.information)).trusted:
        return renewed
    return inverse


def _of_rows(
    solution: Solution, inverse: Inverse, power: float, dispersion: float
) -> tuple[Floats, int, int]:
    """The sum of squares of the scores, and how many leverages are 1 or close to it."""
    problem, observe = solution.problem, clustered.one_observation(solution)
    variance_of_eta = problem.coordinates.variance_of_eta(inverse) if power else None

    def sums(block: Block) -> tuple[object, int, int]:
        score, weights = observe(block)
        squares, exact, close = score * score, 0, 0
        if variance_of_eta is not None:
            room = 1 - weights * variance_of_eta(block.design)
            # A row of leverage 1 shows nothing of its own variance, so the model's stands in.
            squares = np.where(
                room > clustered.EXACT, squares / room ** (2 * power), dispersion * weights
            )
            exact, close = int(np.sum(room <= clustered.EXACT)), int(np.sum(room <= _CLOSE))
        squares = squares if block.frequency is None else squares * block.frequency
        return block.design.gram(squares), exact, close

    gram, exact_rows, close_rows = problem.blocks.sum(sums)
    return problem.coordinates.information(gram).whole(), exact_rows, close_rows


def _of_observations(solution: Solution, observations: Callable[[Block], Floats | float]) -> Floats:
    """The sum of squares of the scores, as it would be with a row for each 0/1 observation."""
    problem = solution.problem
    coef = problem.coordinates.to_stored(solution.position)

    def sums(block: Block) -> tuple[object]:
        eta, rows = block.eta(coef), block.weighted_responses()
        point = problem.family.at(problem.link, block.y, eta)
        squares = np.square(point.score)
        if (spread := block.y * (1 - block.y)).any():
            variance = problem.family.variance(problem.link.inverse(eta))
            squares += np.where(spread > 0, spread * point.expected() / variance, 0.0)
        return (block.design.gram(squares * rows.weights * rows.each_weight / observations(block)),)

    return problem.coordinates.information(*problem.blocks.sum(sums)).whole()


def _root_of(matrix: Floats) -> Floats:
    """R with RRᵀ equal to a matrix that may be singular, as it is with few clusters."""
    try:
        return np.linalg.cholesky(matrix).astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        sizes = np.sqrt(np.abs(matrix.diagonal()))
        sizes[sizes == 0] = 1
        values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
        kept = values > 1e-15 * values[-1]
        return sizes[:, None] * vectors[:, kept] * np.sqrt(values[kept])
