"""Run the chained equations. Each imputation is the last state of an independent Markov chain."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.execution.progress import progress
from oddsmith.execution.threads import limit_blas_threads, thread_map
from oddsmith.imputation.categorical import BaselineLogits, CumulativeLogits
from oddsmith.imputation.equations import ChainedEquation, ChainedEquations
from oddsmith.imputation.linear import draw_regression, match

# Chains advance together, in arrays of about this many values, which spares small data the cost
# of many small operations.
_BATCH_VALUES = 100_000


class Draws(NamedTuple):
    """One variable's imputations. The first axis is the chain."""

    # For each missing row, an observed row with the imputed value. The method "normal" makes new
    # values, and has those instead.
    imputed: Any
    # The mean of the imputed numbers, or of the categories' codes, after each iteration.
    means: Floats


def run_chains(
    model: ChainedEquations, m: int, iterations: int, n_donors: int, rng: np.random.Generator
) -> dict[str, Draws]:
    """The draws for each incomplete variable. They do not depend on the number of threads."""
    limit_blas_threads()
    n_batches = min(m, -(-m * model.design.size // _BATCH_VALUES))
    sizes = map(len, np.array_split(np.arange(m), n_batches))
    with progress("Imputing", n_batches * iterations) as advance:

        def run(batch: tuple[int, np.random.Generator]) -> list[Draws]:
            return _Chains(model, *batch, n_donors).run(iterations, advance)

        batches = list(thread_map(run, list(zip(sizes, rng.spawn(n_batches), strict=True))))
    return {
        equation.variable.name: Draws(*map(np.concatenate, zip(*parts, strict=True)))
        for equation, *parts in zip(model.equations, *batches, strict=True)
    }


class _Chains:
    """Several chains, each with its own completed design matrix."""

    def __init__(
        self, model: ChainedEquations, count: int, rng: np.random.Generator, n_donors: int
    ) -> None:
        self.equations, self.rng, self.n_donors = model.equations, rng, n_donors
        self.design = np.tile(model.design, (count, 1, 1))
        self.regressions = {}
        for equation in self.equations:
            variable = equation.variable
            start = rng.choice(variable.values, (count, len(variable.missing)))
            self.design[:, equation.own, variable.missing] = variable.encode(start)
            if not variable.is_numeric:
                kind = CumulativeLogits if variable.method == "ordinal" else BaselineLogits
                codes = variable.values.astype(np.intp)
                self.regressions[equation] = kind(codes, equation.precision, count)
        # It is kept up to date, so that a linear regression need only read the missing rows.
        self.gram = self.design @ self.design.mT

    def run(self, iterations: int, advance: Callable[[], None]) -> list[Draws]:
        means = np.empty((len(self.equations), len(self.design), iterations))
        imputed: list[Any] = [None] * len(self.equations)
        for iteration in range(iterations):
            for k, equation in enumerate(self.equations):
                values, imputed[k] = self._update(equation)
                means[k, :, iteration] = values.mean(axis=1)
            advance()
        return list(map(_in_original_units, self.equations, imputed, means))

    def _update(self, equation: ChainedEquation) -> tuple[Any, Any]:
        """Impute a variable again. Gives its new values, and their donors if it has any."""
        variable, own = equation.variable, equation.own
        rows = self.design.take(variable.missing, axis=2)
        missing = rows.take(equation.columns, axis=1)
        if variable.is_numeric:
            values, imputed = self._numbers(equation, rows, missing)
        else:
            observed = self.design.take(variable.observed, axis=2).take(equation.columns, axis=1)
            values = imputed = self.regressions[equation].draw(observed, missing, self.rng)
        self.gram[:, own] -= rows[:, own] @ rows.mT
        self.design[:, own, variable.missing] = rows[:, own] = variable.encode(values)
        self.gram[:, own] += rows[:, own] @ rows.mT
        self.gram[:, :, own] = self.gram[:, own].mT
        return values, imputed

    def _numbers(self, equation: ChainedEquation, rows: Floats, missing: Floats) -> tuple[Any, Any]:
        variable, used = equation.variable, np.append(equation.columns, equation.own.start)
        gram = (self.gram - rows @ rows.mT).take(used, axis=1).take(used, axis=2)
        mode, drawn, sigma = draw_regression(
            gram, len(variable.observed), equation.precision, self.rng
        )
        wanted = (drawn[:, None] @ missing)[:, 0]
        if variable.method == "normal":
            values = wanted + sigma[:, None] * self.rng.standard_normal(wanted.shape)
            return values, values
        coef = np.zeros((len(mode), 1, self.design.shape[1]))
        coef[:, 0, equation.columns] = mode
        fitted = (coef @ self.design)[:, 0].take(variable.observed, axis=1)
        donors = match(fitted, wanted, self.n_donors, self.rng)
        return variable.values.take(donors), donors


def _in_original_units(equation: ChainedEquation, imputed: Any, means: Floats) -> Draws:
    variable = equation.variable
    means = variable.centre + variable.scale * means
    if variable.method == "normal":
        return Draws(variable.centre + variable.scale * imputed, means)
    if not variable.is_numeric:
        examples: Integers = np.unique(variable.values, return_index=True)[1]
        imputed = examples[imputed]
    return Draws(variable.observed[imputed], means)
