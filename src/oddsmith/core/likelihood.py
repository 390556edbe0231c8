"""The likelihood of a fit. Tests, intervals, sandwiches and selection are written against it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.core.hypothesis import Aliasing, Hypothesis
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.encoded.design_matrix import Design
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.encoded.stacked import StackedDesign, StackedEncoding
from oddsmith.design.training import TrainingData
from oddsmith.families import Family
from oddsmith.solve.driver import solve
from oddsmith.solve.newton import Objective
from oddsmith.solve.parametrisation import Parametrisation
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution

Statistic = Literal["lr", "score", "wald"]
# Given some rows of a block and how often each occurs, their total score and information in the
# stored coefficients.
SubsetSums = Callable[[Integers, Floats], Sequence[Any]]


class RowScores(NamedTuple):
    """The scores of a block's observations: prior weights are included, and frequencies are not.

    An observation's score is its row of each design times its derivative, side by side, in the
    order of the stored coefficients. A parameter such as log θ has a design of one column of ones.
    """

    designs: Sequence[Design]
    # For each design, the derivative of the log-likelihood with respect to its linear predictor.
    derivatives: Sequence[Floats]
    # The expected information in the linear predictor, if the model `has_working_weights`.
    working_weights: Floats | None = None


class Likelihood:
    """A fit's likelihood, on a scale where the deviance is minus twice its logarithm.

    A kind of model subclasses this and writes `row_scores` and `subset_sums`. The other methods
    have defaults in terms of the `Problem` that was solved.

    Attributes:
        training: The data.
        solution: The maximum.
        dispersion: What deviances and information are to be divided by.
        encoded: The design whose columns are the coefficients.
    """

    # Whether the deviance includes a penalty, which restrictions of the model then share.
    is_penalised = False
    # Whether there is one linear predictor and no other parameter, so that rows have leverages.
    has_working_weights = False

    def __init__(self, training: TrainingData, solution: Solution, dispersion: float) -> None:
        self.training, self.solution, self.dispersion = training, solution, dispersion
        self.encoded = solution.problem.parametrisation.encoded

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is given a method for streamed blocks needs none of the rest."""
        if "training" not in vars(self) or self.training.streamed is None:
            return vars(self)
        unused: Any = dict.fromkeys(["estimates", "separated", "boundary_rows", "inverse"])
        return {"solution": replace(self.solution, **unused), "dispersion": self.dispersion}

    @cached_property
    def objective(self) -> Objective:
        """What gives the deviance, score and information at a position, with any penalty."""
        return self.solution.problem

    @property
    def deviance(self) -> float:
        """That of the objective at the estimates."""
        return self.solution.deviance

    def loglik(self, deviance: float, family: Family) -> float:
        """The log-likelihood of a fit to these rows that has this deviance and family."""
        return -deviance / 2

    def why_not(self, statistic: Statistic) -> str | None:
        """Why a kind of test is unavailable, if it is. Profile intervals go with "lr"."""
        return None

    def why_not_nested(self, smaller: Likelihood, statistic: Statistic) -> str | None:
        """Why a smaller model cannot be tested against this one, whatever its columns are."""
        is_same_kind, family = type(smaller) is type(self), smaller.training.family
        if is_same_kind and self.training.family.estimates_theta:
            if family.estimates_theta:
                return None
            if family.name == "poisson":  # the limit θ = ∞
                return None if statistic == "lr" else "theta has only a likelihood-ratio test"
        if is_same_kind and self.training.family.estimates_power and family.name == "tweedie":
            if family.estimates_power:
                return None
            if 1 < family.settings()["power"] < 2:
                return None if statistic == "lr" else "the power has only a likelihood-ratio test"
        families = family, self.training.family
        first, second = ((f.name, f.settings(), f.estimates_theta) for f in families)
        if first != second:
            return "their families differ"
        return None if is_same_kind else "they are different kinds of model"

    def embedded(self, smaller: Likelihood) -> EncodedDesign:
        """The design of a model that may be nested in this one, with the same rows as `encoded`."""
        return smaller.encoded

    @cached_property
    def aliasing(self) -> Aliasing:
        """Which combinations of the coefficients the data determine."""
        return Aliasing(self.solution.estimates.null, self.encoded.magnitude)

    def restricted(self, hypothesis: Hypothesis) -> Problem:
        """The unpenalised likelihood of all the rows, in coordinates that obey a hypothesis.

        A family's own parameter, such as θ, stays at its estimate, as in R.
        """
        encoded, fitted = self.encoded, self.solution.problem
        if len(hypothesis.rows):
            aliased = self.solution.estimates.aliased
            hypothesis = self.aliasing.testable(hypothesis).with_zeros(aliased)
        zeros, rows, values = hypothesis.zeros, hypothesis.rows, hypothesis.values
        size = len(encoded.column_scale)
        # Centring mixes the slopes into an intercept, so its column cannot simply be left out.
        for intercept in np.intersect1d(zeros, encoded.intercepts):
            zeros, rows = zeros[zeros != intercept], np.vstack([rows, np.eye(1, size, intercept)])
            values = np.append(values, 0.0)
        parametrisation = Parametrisation.of(encoded).select(np.setdiff1d(np.arange(size), zeros))
        problem = type(fitted)(
            encoded.blocks, fitted.family.held_fixed(), fitted.link, parametrisation
        )
        return problem.constrained(rows, values)[0] if len(rows) else problem

    def submodel(self, hypothesis: Hypothesis) -> Problem:
        """Like `restricted`, as a model in its own right, which estimates θ again."""
        return replace(self.restricted(hypothesis), family=self.training.family)

    def estimate(self, problem: Problem, start: Floats | None = None) -> Solution:
        """Apply the fit's estimator to a submodel or a resample, with a penalty of its own."""
        return solve(problem, start)

    @cached_property
    def stored_coef(self) -> Floats:
        """The estimates, as coefficients of the stored columns of the solution's blocks."""
        return self.solution.problem.parametrisation.to_stored(self.solution.params)

    def observations(self, block: Block) -> Block:
        """The rows of data behind a block of the solution's problem."""
        return block

    @property
    def excluded_rows(self) -> Mask | None:
        """The training rows that the solution's blocks leave out, as their scores are zero."""
        masks = self.solution.separated, self.solution.boundary_rows
        present = [mask for mask in masks if mask is not None]
        return np.logical_or.reduce(present) if present else None

    @property
    def informative_rows(self) -> Mask | None:
        """If not all, the rows whose clusters count in a sandwich's corrections."""
        return None

    @property
    def sandwich_size(self) -> tuple[int, int]:
        """The numbers of observations and of parameters in the correction of HC1."""
        estimates = self.solution.estimates
        return self.training.encoded.blocks.count(), len(estimates.finite) - len(estimates.aliased)

    def sandwich_kind(self, kind: str | None) -> str | None:
        """The sandwich to use when this kind, or with None the default, is asked for."""
        return kind

    def written_out(self) -> Likelihood:
        """The same, with a parameter for everything that bears on the clusters' leverages."""
        return self

    def row_scores(self, block: Block) -> RowScores:
        """The scores at the estimates, for a block of the solution's problem."""
        raise NotImplementedError

    def pooled_scores(self, block: Block, counts: Floats | float) -> RowScores:
        """Like `row_scores`, where each row pools `counts` independent 0/1 observations.

        The square of each score is the sum of the squares of those observations' scores.
        """
        return self.row_scores(block)

    def subset_sums(self, block: Block) -> SubsetSums:
        """The function that gives a cluster's score and information within a block, for CR2."""
        raise NotImplementedError


class StackedLikelihood(Likelihood):
    """That of a model whose problem has several rows for each observation: see `design.stacked`."""

    def observations(self, block: Block) -> Block:
        return cast(StackedDesign, block.design).rows

    @property
    def excluded_rows(self) -> Mask | None:
        if (separated := self.solution.separated) is None:
            return None
        return cast(StackedEncoding, self.encoded).by_observation(separated).all(axis=1)


def stacked_scores(
    design: StackedDesign, table: Floats, own: RowScores, plain: Iterable[Floats] = ()
) -> RowScores:
    """The model's `own` scores, after those that are no multiple of a row of its designs.

    Those are the scores of any columns that the solver put in front, which come from the `table`
    of the stacked rows' scores, and then the `plain` ones.
    """
    first = [*((design.unflatten(column) * table).sum(axis=0) for column in design.dense), *plain]
    if not first:
        return own
    columns = design.rows.with_columns(np.array(first)).design
    return RowScores([columns, *own.designs], [np.ones(len(columns)), *own.derivatives])
