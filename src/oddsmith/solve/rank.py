"""Aliased and nearly collinear columns.

The normal equations only flag a column. It is then orthogonalised against the others in the data,
block by block: a QR factorisation (repeated CholeskyQR) of just the columns that need it. If only
rounding error is left, the column is aliased. Otherwise its residual replaces it, and the normal
equations are well conditioned again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.sparse import as_array, drop_rounding_error
from oddsmith.solve.information import Inverse
from oddsmith.solve.parametrisation import ALIASED
from oddsmith.solve.problem import Problem

_MAX_ROUNDS = 40
_Problem = TypeVar("_Problem", bound=Problem)


@dataclass(frozen=True)
class Reduced:
    """A problem of full rank, with the same η as before at the given parameters."""

    problem: Problem
    params: Floats
    # Changes to the centred columns' coefficients that leave every η as it is, one to a column.
    null: Floats
    # The problem without the aliased columns, but with no column orthogonalised.
    raw: Problem


def reduce_rank(problem: Problem, params: Floats) -> Reduced:
    """Drop the aliased columns and orthogonalise the nearly collinear ones, ignoring weights."""
    null = [np.zeros((len(problem.parametrisation.encoded.column_scale), 0))]
    raw = problem
    for _ in range(_MAX_ROUNDS):
        parametrisation = problem.parametrisation
        (gram,) = problem.blocks.sum(lambda block: (block.design.gram(np.ones(len(block))),))
        information = parametrisation.information(gram)
        is_null = parametrisation.is_degenerate | (information.column_norms() == 0)
        if is_null.any():
            aliased: Integers = np.flatnonzero(is_null)
            null.append(as_array(parametrisation.centred[:, aliased]))
            raw, _ = _drop(raw, params, aliased)
            problem, params = _drop(problem, params, aliased)
            information = problem.parametrisation.information(gram)
        inverse = Inverse(information)
        if inverse.is_well_conditioned:
            break
        combinations = inverse.residual_combinations()
        is_aliased = _test_aliased(problem, inverse, combinations)
        aliased, weak = inverse.collinear[is_aliased], inverse.collinear[~is_aliased]
        null.append(_null_vectors(problem, inverse, combinations[:, is_aliased]))
        params = params - combinations[:, is_aliased] @ params[aliased]
        if len(weak):
            problem, params = _replace_columns(problem, params, weak, combinations[:, ~is_aliased])
        raw, _ = _drop(raw, params, aliased)
        problem, params = _drop(problem, params, aliased)
        if not len(weak):
            break
    return Reduced(problem, params, np.hstack(null), raw)


def orthogonalise(problem: _Problem, params: Floats, inverse: Inverse) -> tuple[_Problem, Floats]:
    """Orthogonalise the columns that very unequal weights have made nearly collinear."""
    combinations = inverse.rounded_combinations()
    if not np.isfinite(combinations).all() or np.count_nonzero(combinations) <= len(
        inverse.collinear
    ):
        return problem, params
    return _replace_columns(problem, params, inverse.collinear, combinations)


def _replace_columns(
    problem: _Problem, params: Floats, replaced: Integers, combinations: Floats
) -> tuple[_Problem, Floats]:
    """Replace columns by combinations of columns, each computed once and stored."""
    blocks = problem.blocks.map(partial(_extended, problem.parametrisation.stored @ combinations))
    scales = blocks.each(lambda block: np.abs(block.design.dense[: len(replaced)]).max(axis=1))
    parametrisation = problem.parametrisation.with_columns_replaced(
        replaced, combinations, np.max(list(scales), axis=0)
    )
    moved = params - combinations @ params[replaced]
    moved[replaced] = params[replaced]
    return replace(problem, blocks=blocks, parametrisation=parametrisation), moved


def _extended(stored: Floats, block: Block) -> Block:
    return replace(block, design=block.design.with_leading(block.design.times(stored).T))


def _drop(problem: Problem, params: Floats, dropped: Integers) -> tuple[Problem, Floats]:
    kept = np.setdiff1d(np.arange(len(params)), dropped)
    return replace(problem, parametrisation=problem.parametrisation.select(kept)), params[kept]


def _null_vectors(problem: Problem, inverse: Inverse, combinations: Floats) -> Floats:
    """Combinations of the centred columns, with exact zeros for those that play no part in them."""
    centred, absorbed_at = problem.parametrisation.centred, inverse.information.absorbed_at
    vectors = centred @ combinations
    # Rounding in the terms that cancel reaches each coefficient as noise in a response would.
    root = centred @ inverse.root.T
    own = (centred * centred)[:, absorbed_at] @ inverse.absorbed_variance
    errors = np.sqrt(np.square(root).sum(axis=1) + own)
    rounding = 1e-15 * problem.parametrisation.noise_scale @ np.abs(combinations)
    is_noise = np.abs(vectors) <= np.outer(errors * np.sqrt(problem.blocks.n_rows), rounding)
    for vector, noisy in zip(vectors.T, is_noise.T, strict=True):
        if vector[zeros := noisy & (errors > 0) & (own == 0)].any():
            # Nearly collinear columns err together, so the others must take up what is removed.
            scaled = root[zeros] / errors[zeros, None]
            vector -= root @ np.linalg.lstsq(scaled, vector[zeros] / errors[zeros])[0]
    return np.where(is_noise, 0.0, vectors)


def _test_aliased(problem: Problem, inverse: Inverse, combinations: Floats) -> Mask:
    """Which combinations give a column of zeros. They are refined in place."""
    parametrisation = problem.parametrisation
    scales = parametrisation.noise_scale @ np.abs(combinations)
    is_aliased = np.zeros(len(scales), bool)
    # Nested or empty levels give whole numbers, and a random projection tests hundreds at once.
    whole = np.flatnonzero((np.abs(combinations - combinations.round()) < 1e-7).all(axis=0))
    if len(whole):
        mixture = np.random.default_rng(0).uniform(1, 2, len(whole)) / scales[whole]
        if (
            _residual(problem, parametrisation.stored @ (combinations[:, whole].round() @ mixture))[
                0
            ]
            <= ALIASED
        ):
            combinations[:, whole], is_aliased[whole] = combinations[:, whole].round(), True
    for index in np.flatnonzero(~is_aliased):
        for _ in range(3):
            largest, correlations = _residual(
                problem, parametrisation.stored @ combinations[:, index]
            )
            combinations[:, index] -= inverse.solve_before(correlations, inverse.collinear[index])
            if largest <= ALIASED * scales[index]:
                is_aliased[index] = True
                break
    return is_aliased


def _residual(problem: Problem, stored: Floats) -> tuple[float, Floats]:
    """The largest entry of the column `X @ stored`, and its products with all the columns."""

    def sums(block: Block) -> tuple[list[float], Floats]:
        column = block.design.times(stored)
        return [np.abs(column).max()], block.design.transpose_times(column)

    largest, products = problem.blocks.sum(sums)
    return max(largest), problem.parametrisation.pullback(products)


def echelon(null: Floats, magnitude: Floats) -> tuple[Floats, Integers]:
    """The same null space with each direction ending in a 1, at a column the others leave at 0.

    Those columns are the ones that R calls aliased: of columns that depend on one another, the
    last. Taking a multiple of each direction from a solution makes their coefficients zero.
    """
    null = null.copy()
    pivots = np.full(null.shape[1], -1)
    for row in np.flatnonzero(null.any(axis=1))[::-1]:
        touching = np.flatnonzero(null[row])
        if not len(free := touching[pivots[touching] < 0]):
            continue
        chosen = free[
            np.argmax(np.abs(null[row, free]) / (magnitude @ np.abs(null[:, free]) + 1e-300))
        ]
        pivots[chosen] = row
        null[:, chosen] /= null[row, chosen]
        others = touching[touching != chosen]
        taken = np.outer(null[:, chosen], null[row, others])
        null[:, others] = drop_rounding_error(null[:, others] - taken, np.abs(taken))
    return null[:, pivots >= 0], pivots[pivots >= 0]
