"""`om.loglinear`: hierarchical models of a contingency table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.contingency.reading import table_input
from oddsmith.contingency.table import ContingencyTable
from oddsmith.errors import FormulaError, OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.models.loglinear import comparison, parameters
from oddsmith.models.loglinear import summary as describing
from oddsmith.models.loglinear.explanations import explain_loglinear
from oddsmith.models.loglinear.logit import ImpliedLogit
from oddsmith.models.loglinear.poisson import fit_poisson, rank_on
from oddsmith.models.loglinear.specification import specify
from oddsmith.models.loglinear.structure import Structure
from oddsmith.results.explanation import Explanation
from oddsmith.results.result import Result
from oddsmith.results.summary import Summary
from oddsmith.results.table import Table
from oddsmith.results.vector import Vector
from oddsmith.solve.solution import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@computing()
def loglinear(
    formula: str,
    data: Any,
    *,
    frequency: Any = None,
    axes: Sequence[str] | Mapping[str, Sequence[object]] | None = None,
    levels: Mapping[str, Sequence[object]] | None = None,
    structural: Any = None,
) -> LogLinear:
    """Fit a hierarchical log-linear model to the table of the variables that it names.

    Args:
        formula: ``"n ~ a * b + c"`` for counts in `n`, ``"~ a * b + c"`` for raw rows or an
            array, or a generating class such as ``"[AB][C]"`` or ``"[age, sex][region]"``.
        data: Rows, as for `om.glm`; or an array, an xarray, or a pandas crosstab or series.
        frequency: The counts, if they are not before the ``~``: a column's name or an array.
        axes: For an array, the names of its axes, or a dict from each name to its levels.
        levels: The order of some variables' levels.
        structural: Cells to leave out: a condition such as ``"father == son"``, or a list of
            dicts of levels. A cell whose count is missing is left out too.
    """
    if not isinstance(formula, str):
        raise FormulaError(
            "Give the model first, as text such as 'n ~ a * b + c' or '[AB][C]', and then the data."
        )
    opened = table_input(data, axes)
    counted = opened.count_column if frequency is None else frequency
    stated = specify(formula, opened.source, counted)
    if stated.counts is not None and frequency is not None:
        raise OddsmithError("The counts are named before the '~', so leave out frequency=.")
    table = opened.tabulate(stated.variables, stated.counts or frequency)
    table = table.ordered(levels).without_cells(structural).without_empty_levels()
    return LogLinear(table, Structure.of(table.names, stated.terms))


class LogLinear(Result):
    """A fitted log-linear model. Its arrays have an axis for each variable in `levels`."""

    def __init__(self, counts: ContingencyTable, model: Structure) -> None:
        self.counts, self.model = counts, model
        # An empty margin's cells are fitted as zero, and a saturated model's as they are. Leaving
        # them out spares the solver a search that only the signs of infinite coefficients need.
        self._cells = counts.present
        for margin in model.margins if not counts.min_count > 0 else ():
            self._cells = self._cells & ~counts.in_zero_margin(margin)
        self._is_whole = np.array_equal(self._cells, counts.present)
        rest = replace(counts, values=np.where(self._cells, counts.values, np.nan))
        self._fit = None if model.is_saturated else fit_poisson(rest, model)

    @cached_property
    def poisson(self) -> Fit:
        """The Poisson regression on the cells, which has all the methods of any other fit."""
        return self._fit if self._fit and self._is_whole else fit_poisson(self.counts, self.model)

    def refit(self, model: Structure) -> LogLinear:
        """Another model of the same table, for the library's own use."""
        return self if model == self.model else LogLinear(self.counts, model)

    @property
    def formula(self) -> str:
        """The generating class, followed by any linear-by-linear terms."""
        return str(self.model)

    @property
    def structure(self) -> str:
        """The name of the structure, such as "conditional independence"."""
        return self.model.in_words(not self.counts.present.all())[0]

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """Each variable's levels."""
        return {axis.name: axis.levels for axis in self.counts.axes}

    @property
    def status(self) -> Status:
        """Either "converged", or "separated" if zeros force some fitted counts to zero."""
        if not self._is_whole:
            return "separated"
        return self._fit.status if self._fit else "converged"

    @cached_property
    def rank(self) -> int:
        """The number of parameters, counting those that sampling zeros make infinite."""
        if self._fit and self._is_whole:
            return self._fit.rank
        if self._fit and self.counts.present.all():
            return len(self._fit.names)
        return rank_on(self.counts, self.model, self.counts.present)

    @property
    def nobs(self) -> int:
        """The number of observations: the sum of the counts."""
        return self.counts.total

    @property
    def deviance(self) -> float:
        """The likelihood-ratio statistic, G²."""
        return self._fit.deviance if self._fit and self.df_resid else 0.0

    @property
    def pearson(self) -> float:
        """Pearson's statistic, X²."""
        return float(np.nansum(self.residuals("pearson") ** 2))

    @property
    def df_resid(self) -> int:
        """The cells with a fitted count above zero, less the parameters that they determine."""
        return self._fit.df_resid if self._fit else 0

    @property
    def p_value(self) -> float:
        """That of G², against the saturated model."""
        return comparison.chi_squared(self.deviance, self.df_resid)["p_value"]

    @cached_property
    def loglik(self) -> float:
        """The Poisson log-likelihood."""
        from scipy.special import gammaln, xlogy

        counts = self.counts.values[self._cells]
        return float(
            np.sum(xlogy(counts, counts) - counts - gammaln(counts + 1)) - self.deviance / 2
        )

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.rank - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, for `nobs` observations."""
        return math.log(self.nobs) * self.rank - 2 * self.loglik

    @property
    def coef(self) -> Vector:
        """The coefficients measured from each first level. `parameters()` gives the λs."""
        return self.poisson.coef

    @property
    def se(self) -> Vector:
        """The standard errors of `coef`."""
        return self.poisson.se

    @property
    def observed(self) -> Floats:
        """The counts, NaN in a cell that is left out."""
        return self.counts.values.copy()

    @cached_property
    def fitted(self) -> Floats:
        """The fitted counts, NaN in a cell that is left out."""
        fitted = self.observed
        if self._fit and self.df_resid:
            fitted[self._cells] = self._fit.predict()
        fitted.flags.writeable = False
        return fitted

    @computing()
    def residuals(self, kind: str = "adjusted") -> Floats:
        """The "adjusted", "pearson", "deviance" or "response" residuals.

        An adjusted residual is observed less fitted over its standard error. It is NaN in a cell
        that the model must fit exactly.
        """
        kinds = {"adjusted": "pearson"} | {k: k for k in ("pearson", "deviance", "response")}
        of_fit = choose("kind of residual", kind, kinds)
        found = np.where(self.counts.present & (kind != "adjusted"), 0.0, np.nan)
        if self._fit and self.df_resid:
            cells = self._fit.residuals(of_fit)
            if kind == "adjusted":
                room = 1 - self._fit.influence()["leverage"]
                is_free = (room > 0) & (self.fitted[self._cells] > 0)
                cells = np.where(is_free, cells / np.sqrt(room), np.nan)
            found[self._cells] = cells
        return found

    def table(self) -> Table:
        """Each cell's observed and fitted count, and its Pearson and adjusted residual."""
        return describing.cells(self)

    def goodness_of_fit(self) -> Table:
        """G² and X², with a note on whether the expected counts allow their p-values."""
        return describing.goodness_of_fit(self)

    @computing()
    def parameters(self, level: float = 0.95) -> Table:
        """The λ parameters of every term, which sum to zero over each of its variables."""
        return parameters.lambdas(self, level)

    @computing()
    def odds_ratios(
        self, first: str, second: str, kind: str = "local", level: float = 0.95
    ) -> Table:
        """The fitted odds ratios of two variables, conditional on all the others.

        They are between neighbouring levels, or with `kind="reference"` against the first levels.
        """
        return parameters.odds_ratios(self, first, second, kind, level)

    def anova(self) -> Table:
        """The likelihood-ratio test of each association that no other term contains."""
        return comparison.anova(self)

    def compare_all(self) -> Table:
        """Every hierarchical model of this table that has all the main effects."""
        return comparison.compare_all(self)

    @computing()
    def linear_by_linear(
        self, first: str, second: str, scores: Mapping[str, Any] | None = None
    ) -> LogLinear:
        """This model, with the association of two ordered variables in proportion to scores.

        `scores` has, for either variable, a list in the levels' order or a dict by level. The
        default is the levels themselves if they are numbers, and otherwise 1, 2, 3 and so on.
        """
        pair = parameters.scored(self.counts, first, second, scores)
        rest = self.model.without(dict(pair))
        return self.refit(Structure.of(rest.names, rest.margins, [*rest.linear, pair]))

    @computing()
    def logit(self, response: str, event: object = None) -> ImpliedLogit:
        """The logit model for one variable given the others, checked against this one."""
        return ImpliedLogit(self, response, event)

    def plot(
        self, order: Sequence[str] = (), residuals: str = "adjusted", ax: Axes | None = None
    ) -> Axes:
        """A mosaic of the counts, shaded by residual. `order` names what to split first."""
        from oddsmith.models.loglinear.mosaic import mosaic

        kind = choose("kind of residual", residuals, describing.SHADINGS)
        names = [order] if isinstance(order, str) else order
        splits = list(dict.fromkeys(map(self.counts.index, [*names, *self.counts.names])))
        counts, shades = (a.transpose(splits) for a in (self.observed, self.residuals(residuals)))
        levels = {self.counts.names[k]: self.counts.axes[k].levels for k in splits}
        return mosaic(
            counts, shades, levels, f"{self.structure.capitalize()}: {self.formula}", kind, ax
        )

    def explain(self) -> Explanation:
        """The model's structure and its tests of fit, in words."""
        return explain_loglinear(self)

    def summary(self) -> Summary:
        """What is printed."""
        return describing.summarise(self)

    def to_dict(self) -> dict[str, Any]:
        """All the results, as plain values."""
        return describing.results(self)
