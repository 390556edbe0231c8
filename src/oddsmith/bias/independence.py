"""The marginal coefficients: what a smaller model would estimate if nothing were confounded.

Every row is given each value of a term's variables in turn, which makes them independent of all
else. The larger model gives the means of those rows, and the smaller model is fitted to the means.
For a factor alone, that is the usual contrast of standardised means on the link scale.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.bias.influence_functions import influence_directions, score_slope
from oddsmith.bias.term_distribution import TermDistribution
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.encoded.encoding import Encoder, column_extremes
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.encoded.sparse import as_array
from oddsmith.design.streaming.blocks import StreamedBlocks
from oddsmith.errors import ConvergenceError
from oddsmith.execution import MemoryBudget
from oddsmith.execution.local import LocalStream
from oddsmith.families import Family
from oddsmith.inference.sampling import Sampling
from oddsmith.solve.driver import solve
from oddsmith.solve.parametrisation import Parametrisation
from oddsmith.solve.problem import Problem


class Marginal(NamedTuple):
    """One coefficient, and how it depends on the larger fit and on the distribution of the rows."""

    estimate: float
    # In the larger model's coefficients.
    gradient: Floats
    # The change when each row gains a unit of weight in the population.
    by_row: Floats


class Independence:
    """The population in which a term's variables are independent of the other covariates."""

    def __init__(self, sampling: Sampling, distribution: TermDistribution, coef: Floats) -> None:
        """`coef` are the larger model's coefficients."""
        self._sampling, self._distribution = sampling, distribution
        self._layout = layout = Layout(sampling.training.spec.schema, len(sampling.rows))
        self._encoder = Encoder(layout)
        # The rows as they are give the columns their centres.
        self._encoder.block(
            distribution.population.variables, {"y": sampling.mass}, slice(0, layout.n_rows)
        )
        extremes = [
            column_extremes(block) for k in range(len(distribution)) for block in self._rows(k)
        ]
        self._encoded = self._encoder.finish(Blocks([]), np.max(extremes, axis=0))
        self._to_stored = self._encoded.to_stored @ self._encoded.shift(+1)
        self._coef = self._to_stored @ coef

    def _rows(self, index: int) -> Iterator[Block]:
        """All the rows at one of the values, weighted by its share, with no response yet."""
        variables, offset = self._distribution.setting(index)
        mass = self._distribution.mass
        weights = self._sampling.weights * (mass[index] / mass.sum())
        per_row = {"y": np.zeros(len(weights)), "weights": weights, "offset": offset}
        return (self._encoder.block(variables, per_row, rows) for rows in self._layout.slices())

    def _observed(self, index: int) -> Blocks:
        """Those rows with their means, as a study of the same design would find them."""
        sampling, blocks = self._sampling, []
        for block in self._rows(index):
            block.y = mean = sampling.link.inverse(block.eta(self._coef))
            if not np.all(np.isfinite(mean) & sampling.training.family.admits(mean)):
                raise ConvergenceError("Some standardised rows have no valid mean.")
            if sample := sampling.training.spec.case_control:
                cases = mean / sample.case_weight
                drawn = cases + (1 - mean) / sample.control_weight
                block = sample.sampled(replace(block, y=cases / drawn, weights=block.weigh(drawn)))
            blocks.append(block)
        return Blocks(blocks)

    def _blocks(self) -> Blocks:
        """The rows at every value. Where they are too many to hold, each pass makes them again."""
        layout, budget = self._layout, MemoryBudget.of(None)
        indices = range(len(self._distribution))
        if budget.holds(8 * len(indices) * layout.n_rows * (layout.n_dense + 4)):
            return Blocks([b for k in indices for b in self._observed(k).each(lambda b: b)])
        stream: LocalStream[Blocks] = LocalStream(
            lambda: (partial(lambda k: (0, self._observed(k)), k) for k in indices),
            budget,
            None,
            lambda: None,
        )
        return StreamedBlocks(stream, layout.n_dense, budget, [layout.n_rows] * len(indices))

    def marginal(self, family: Family, columns: Integers, wanted: Integers) -> list[Marginal]:
        """The `wanted` coefficients of the model that has only these columns."""
        sampling, distribution, link = self._sampling, self._distribution, self._sampling.link
        encoded = replace(self._encoded, blocks=self._blocks())
        solution = solve(
            Problem(encoded.blocks, family, link, Parametrisation.of(encoded).select(columns))
        )
        if solution.status != "converged" or len(solution.estimates.aliased):
            raise ConvergenceError("The smaller model has no fit to the standardised rows.")
        problem, sample = solution.problem, sampling.training.spec.case_control
        coef = problem.parametrisation.to_stored(solution.params)
        directions = influence_directions(solution, as_array(solution.to_model[wanted]))
        gradient = np.zeros((len(wanted), len(self._coef)))
        by_row = np.zeros((len(wanted), len(sampling.rows)))
        by_group = np.zeros((len(wanted), len(distribution)))
        fitted = problem.blocks.each(lambda block: block)
        for index in range(len(distribution)):
            for rows, own in zip(self._layout.slices(), self._rows(index), strict=True):
                block = next(fitted)
                eta = block.eta(coef)
                score = block.weigh(family.at(link, block.y, eta).score)
                slope = score_slope(family, link, eta) * link.derivative(own.eta(self._coef))
                if sample:
                    risk = link.inverse(eta)
                    slope *= (1 - risk) / sample.case_weight + risk / sample.control_weight
                for k, direction in enumerate(directions):
                    influence = block.design.times(direction)
                    gradient[k] += own.design.transpose_times(own.weigh(influence * slope))
                    by_row[k, rows] += influence * score
                    by_group[k, index] += influence @ score
        # A row brings its other covariates to every value, and its own value to every row.
        by_row += (by_group / distribution.mass)[:, distribution.group] * sampling.mass
        estimates, gradient = solution.estimates.coef[wanted], gradient @ self._to_stored
        return list(map(Marginal, estimates, gradient, by_row / sampling.weights))
