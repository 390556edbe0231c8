"""Sandwich covariances: HC0 to HC3, for independent rows or for clusters.

The sums are taken in the solver's final coordinates, where nearly collinear columns have been
replaced and separated rows, whose scores are zero, are gone.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block
from oddsmith.design.clusters import Clusters
from oddsmith.design.training import Training
from oddsmith.errors import OddsmithError
from oddsmith.families.categories import Categories
from oddsmith.inference import clustered
from oddsmith.solve.information import Inverse
from oddsmith.solve.newton import Detail
from oddsmith.solve.solution import Estimates, Solution

# The power of 1 / (1 − leverage) by which each kind inflates a residual.
KINDS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
_CLOSE = 1e-3
# A robust variance below this share of the model's is rounding.
_NOTHING = 1e-13


class Sandwich(NamedTuple):
    """The estimates with a robust covariance, and how many rows of leverage 1 it had to mend."""

    estimates: Estimates
    exact_rows: int
    n_clusters: int


def sandwich(
    training: Training, solution: Solution, kind: str, clusters: Clusters | None, dispersion: float
) -> Sandwich:
    """The robust covariance, with the small-sample factors of R's `vcovHC` and `vcovCL`."""
    estimates, inverse = solution.estimates, solution.inverse
    if inverse is None or not inverse.size or solution.pinned is not None:
        # There are no standard errors of any kind.
        return Sandwich(estimates, 0, clustered.count_clusters(training, clusters))
    if inverse.size > limits.COUPLED_COLUMNS:
        raise OddsmithError(
            f"A robust covariance ties all {inverse.size:,} coefficients together, and the limit "
            f"is {limits.COUPLED_COLUMNS:,}. Merge rare levels, or remove terms."
        )
    n, rank = training.encoded.blocks.count(), len(estimates.finite) - len(estimates.aliased)
    if n <= rank:
        raise OddsmithError(
            "The model has a coefficient for every row, which leaves no residuals for a robust "
            "covariance. Simplify the model."
        )
    exact_rows, count = 0, None
    if isinstance(solution.problem.family, Categories):
        from oddsmith.inference.categories.scores import score_products

        meat, count = score_products(training, solution, kind, clusters)
    elif clusters is None:
        meat, exact_rows, close_rows = _of_rows(solution, inverse, KINDS[kind], dispersion)
        if close_rows:
            inverse = _renewed(solution, inverse)
            meat, exact_rows, _ = _of_rows(solution, inverse, KINDS[kind], dispersion)
    elif training.streamed is not None:
        inverse = _renewed(solution, inverse) if KINDS[kind] else inverse
        budget = training.streamed.source.budget
        meat, count = clustered.of_streamed_clusters(solution, inverse, KINDS[kind], budget)
    elif KINDS[kind]:
        inverse = _renewed(solution, inverse)
        meat = clustered.of_adjusted_clusters(solution, inverse, training, clusters, KINDS[kind])
    else:
        meat = clustered.of_clusters(solution, training, clusters)
    if count is None or count < 2 or solution.separated is not None:
        count = clustered.count_clusters(training, clusters)
    factor = 1.0 if clusters is None or KINDS[kind] else count / (count - 1)
    factor *= (n - (clusters is not None)) / (n - rank) if kind == "HC1" else 1.0
    meat_root = _root_of(meat)
    root = inverse.root.T @ (inverse.root @ meat_root)
    lone_at = inverse.information.lone_at
    root[lone_at] += inverse.lone_variance[:, None] * meat_root[lone_at]
    root = solution.to_model @ root * np.sqrt(factor)
    usual = np.square(estimates.root).sum(axis=1) + estimates.diagonal
    root[np.square(root).sum(axis=1) < _NOTHING * dispersion * usual] = 0
    return Sandwich(replace(estimates, root=root, diagonal=np.zeros(len(root))), exact_rows, count)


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
