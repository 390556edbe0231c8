"""Aliased and nearly collinear columns.

The normal equations only raise the suspicion. The suspect column is then orthogonalised against
the others in the data, block by block: a QR factorisation (CholeskyQR, repeated) that is carried
out just for the columns that need it. If nothing but rounding is left the column is aliased, and
otherwise what is left takes its place, and the normal equations can be trusted again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.blocks import Block
from oddsmith.design.matrices import as_array, clean_product, without_residue
from oddsmith.solve.coordinates import ALIASED
from oddsmith.solve.information import Inverse
from oddsmith.solve.problem import Problem

_MOST_ROUNDS = 40


@dataclass(frozen=True)
class Reduced:
    """A problem of full rank, with the same η as before at `position`."""

    problem: Problem
    position: Floats
    # Changes to the centred columns' coefficients that leave every η as it is, one to a column.
    null: Floats


def reduce_rank(problem: Problem, position: Floats) -> Reduced:
    """Drop the aliased coordinates and replace the nearly collinear ones, ignoring weights."""
    null = [np.zeros((len(problem.coordinates.encoded.reach), 0))]
    for _ in range(_MOST_ROUNDS):
        coordinates = problem.coordinates
        (gram,) = problem.blocks.sum(lambda block: (block.design.gram(np.ones(len(block))),))
        information = coordinates.information(gram)
        idle = coordinates.idle | (information.lengths() == 0)
        if idle.any():
            aliased: Integers = np.flatnonzero(idle)
            null.append(as_array(coordinates.centred[:, aliased]))
            problem, position = _drop(problem, position, aliased)
            information = problem.coordinates.information(gram)
        inverse = Inverse(information)
        if inverse.trusted:
            break
        recipes = inverse.residual_recipes()
        is_aliased = _test_aliased(problem, inverse, recipes)
        aliased, weak = inverse.suspects[is_aliased], inverse.suspects[~is_aliased]
        directions = _tidy(recipes[:, is_aliased], aliased, problem.reach)
        null.append(clean_product(problem.coordinates.centred, directions))
        position = position - directions @ position[aliased]
        if len(weak):
            problem, position = _rebase(problem, position, weak, recipes[:, ~is_aliased])
        problem, position = _drop(problem, position, aliased)
        if not len(weak):
            break
    return Reduced(problem, position, np.hstack(null))


def steady(problem: Problem, position: Floats, inverse: Inverse) -> tuple[Problem, Floats]:
    """Replace the columns that very unequal weights have made nearly collinear."""
    recipes, lengths = inverse.residual_recipes(), inverse.information.lengths()
    # Round recipes cancel exactly on the heavy rows, where rounding would outweigh the light ones.
    grain = 2.0 ** np.floor(np.log2(lengths[inverse.suspects] / lengths[:, None]) - 26)
    recipes = np.where(np.isfinite(grain) & (grain > 0), np.round(recipes / grain) * grain, recipes)
    if not np.isfinite(recipes).all() or np.count_nonzero(recipes) <= len(inverse.suspects):
        return problem, position
    return _rebase(problem, position, inverse.suspects, recipes)


def _rebase(
    problem: Problem, position: Floats, replaced: Integers, recipes: Floats
) -> tuple[Problem, Floats]:
    """Replace columns by combinations of columns, each worked out once and stored."""
    stored = problem.coordinates.stored @ recipes

    def extend(block: Block) -> Block:
        return replace(block, design=block.design.with_leading(block.design.times(stored).T))

    blocks = problem.blocks.map(extend)
    reaches = blocks.each(lambda block: np.abs(block.design.dense[: len(replaced)]).max(axis=1))
    coordinates = problem.coordinates.rebased(replaced, recipes, np.max(list(reaches), axis=0))
    moved = position - recipes @ position[replaced]
    moved[replaced] = position[replaced]
    return replace(problem, blocks=blocks, coordinates=coordinates), moved


def _drop(problem: Problem, position: Floats, dropped: Integers) -> tuple[Problem, Floats]:
    kept = np.setdiff1d(np.arange(len(position)), dropped)
    return replace(problem, coordinates=problem.coordinates.select(kept)), position[kept]


def _tidy(recipes: Floats, own: Integers, reach: Floats) -> Floats:
    """Recipes with exact zeros for the columns that play no part in them."""
    parts = np.abs(recipes) * reach[:, None]
    tidy = np.where(parts > 1e-9 * parts.max(axis=0, initial=0), recipes, 0.0)
    tidy[own, np.arange(len(own))] = 1
    return tidy


def _test_aliased(problem: Problem, inverse: Inverse, recipes: Floats) -> Mask:
    """Which recipes give a column of zeros. Recipes tested alone are refined in place.

    They are tested in random mixtures, so that hundreds of nested levels cost one test.
    """
    coordinates = problem.coordinates
    scales = coordinates.encoded.magnitude @ np.abs(coordinates.centred @ recipes)
    mixture = np.random.default_rng(0).uniform(1, 2, len(scales)) / scales
    is_aliased = np.zeros(len(scales), bool)
    everything = np.arange(len(scales))
    groups = list(everything[:, None]) if len(scales) <= 3 else [everything]
    while groups:
        group = groups.pop()
        recipe = recipes[:, group] @ mixture[group]
        for _ in range(3):
            largest, correlations = _residual(problem, recipe)
            recipe = recipe - inverse.solve(correlations)
            if largest <= ALIASED * np.sqrt(len(group)):
                is_aliased[group] = True
                break
        if len(group) == 1:
            recipes[:, group[0]] = recipe / mixture[group[0]]
        elif not is_aliased[group[0]]:
            groups += np.array_split(group, 2)
    return is_aliased


def _residual(problem: Problem, recipe: Floats) -> tuple[float, Floats]:
    """The largest entry of the column `X @ recipe`, and its products with all the columns."""
    stored = problem.coordinates.stored @ recipe

    def sums(block: Block) -> tuple[list[float], Floats]:
        column = block.design.times(stored)
        return [np.abs(column).max()], block.design.transpose_times(column)

    largest, products = problem.blocks.sum(sums)
    return max(largest), problem.coordinates.pull(products)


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
        null[:, others] = without_residue(null[:, others] - taken, np.abs(taken))
    return null[:, pivots >= 0], pivots[pivots >= 0]
