"""`om.loglinear`: hierarchical models of a contingency table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from oddsmith.arrays import Floats
from oddsmith.contingency.reading import table_input
from oddsmith.core.model import forwarded
from oddsmith.errors import FormulaError, OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.models.loglinear import comparison, parameters, summary
from oddsmith.models.loglinear.logit import ImpliedLogit
from oddsmith.models.loglinear.model import LogLinearModel
from oddsmith.models.loglinear.mosaic import mosaic
from oddsmith.models.loglinear.specification import specify
from oddsmith.models.loglinear.structure import Structure
from oddsmith.results.explanation import Explanation
from oddsmith.results.result import Result, Summary
from oddsmith.results.table import Table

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
    subset: Any = None,
) -> LogLinearFit:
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
        subset: The rows to tabulate, as for `om.glm`.

    Returns:
        The fit. Print it for its structure and its tests against the saturated model.
    """
    if not isinstance(formula, str):
        raise FormulaError(
            "Give the model first, as text such as 'n ~ a * b + c' or '[AB][C]', and then the data."
        )
    given = table_input(data, axes)
    counted = given.count_column if frequency is None else frequency
    stated = specify(formula, given.source, counted)
    if stated.counts is not None and frequency is not None:
        raise OddsmithError("The counts are named before the '~', so leave out frequency=.")
    table = given.tabulate(stated.variables, stated.counts or frequency, subset)
    table = table.ordered(levels).without_cells(structural).without_empty_levels()
    return LogLinearFit(LogLinearModel(table, Structure.of(table.names, stated.terms)))


class LogLinearFit(Result, Fit):
    """A fitted log-linear model. Its arrays have an axis for each variable in `levels`.

    `formula` is the generating class, `deviance` is G², and `nobs` is the sum of the counts.
    """

    _model: LogLinearModel

    poisson: Fit = forwarded("_model.poisson", "The Poisson regression with the cells as rows.")
    levels: dict[str, tuple[str, ...]] = forwarded("_model.counts.levels", "Those of each axis.")
    pearson: float = forwarded("_model.pearson", "Pearson's statistic, X².")
    fitted: Floats = forwarded("_model.fitted", "The fitted counts, NaN in a cell left out.")

    @property
    def structure(self) -> str:
        """The name of the structure, such as "conditional independence"."""
        return self._model.in_words()[0]

    @property
    def p_value(self) -> float:
        """That of G², against the saturated model."""
        return comparison.chi_squared(self.deviance, self.df_resid)["p_value"]

    @property
    def observed(self) -> Floats:
        """The counts, NaN in a cell that is left out."""
        return self._model.counts.values.copy()

    def residuals(self, kind: str = "adjusted") -> Floats:  # type: ignore[override]
        """The residuals of the cells.

        Args:
            kind: "adjusted", "pearson", "deviance" or "response". An adjusted residual is observed
                less fitted over its standard error, or NaN in a cell that is fitted exactly.

        Returns:
            An array with an axis for each variable.
        """
        return self._model.residuals(kind)

    def table(self) -> Table:  # type: ignore[override]
        """Each cell's observed and fitted count, and its Pearson and adjusted residual."""
        return summary.cells(self._model)

    def goodness_of_fit(self) -> Table:  # type: ignore[override]
        """G² and X², with a note on whether the expected counts allow their p-values."""
        return summary.goodness_of_fit(self._model)

    @computing()
    def parameters(self, level: float = 0.95) -> Table:
        """Every term's λs, which sum to zero over each variable.

        Returns:
            A row for each λ, with its interval at this `level`.
        """
        return parameters.lambdas(self._model, level)

    @computing()
    def odds_ratios(
        self, first: str, second: str, kind: str = "local", level: float = 0.95
    ) -> Table:
        """The fitted odds ratios of two variables, conditional on all the others.

        Args:
            first: One variable's name.
            second: The other's.
            kind: "local" between neighbouring levels, or "reference" against the first levels.
            level: The coverage of their Wald intervals.

        Returns:
            A row for each odds ratio.
        """
        return parameters.odds_ratios(self._model, first, second, kind, level)

    def anova(self, type: int | None = None, test: str | None = None) -> Table:
        """The likelihood-ratio test of each association that no other term contains.

        With a `type` or a `test`, it is the analysis of deviance of every term, as for any fit.

        Returns:
            A row for each term that is tested.
        """
        if type is None and test is None:
            return comparison.anova(self._model)
        return super().anova(2 if type is None else type, test)

    def _compare(self, models: Sequence[Any], test: str | None) -> Table:
        if test not in (None, "lr") or not all(isinstance(m, LogLinearModel) for m in models):
            return super()._compare(models, test)
        return comparison.compare(models)

    def compare_all(self) -> Table:
        """Every hierarchical model of this table that has all the main effects."""
        return comparison.compare_all(self._model)

    @computing()
    def linear_by_linear(
        self, first: str, second: str, scores: Mapping[str, Any] | None = None
    ) -> LogLinearFit:
        """This model, with the association of two ordered variables in proportion to scores.

        Args:
            first: One variable's name.
            second: The other's.
            scores: For either, a list in the levels' order or a dict by level. The default is the
                levels themselves if they are numbers, and otherwise 1, 2, 3 and so on.

        Returns:
            The new fit.
        """
        pair = parameters.scored(self._model.counts, first, second, scores)
        rest = self._model.structure.without(dict(pair))
        return self._with(Structure.of(rest.names, rest.margins, [*rest.linear, pair]))

    @computing()
    def logit(self, response: str, event: object = None) -> ImpliedLogit:
        """The logit model for the variable `response` given the others, checked against this one.

        `event` is the level to model, if there are two.

        Returns:
            The logit model.
        """
        return ImpliedLogit(self._model, response, event, self._with)

    def _with(self, structure: Structure) -> LogLinearFit:
        model = self._model.with_structure(structure)
        return self if model is self._model else LogLinearFit(model)

    def plot(  # type: ignore[override]
        self,
        order: Sequence[str] = (),
        residuals: str = "adjusted",
        ax: Axes | None = None,
        **options: Any,
    ) -> Axes:
        """Draw a mosaic of the counts on `ax`, or on a new figure.

        Args:
            order: The variables to split by first. In their place, the name of a plot of any fit,
                such as ``"forest"``, draws that with its `options`.
            residuals: The kind that shades the tiles: "adjusted", "pearson" or "deviance".

        Returns:
            The Matplotlib axes.
        """
        from oddsmith.plots.kinds import KINDS

        if isinstance(order, str) and order in ("mosaic", *KINDS) and order not in self.levels:
            options["kind"], order = order, ()
        if (kind := options.pop("kind", "mosaic")) != "mosaic" or options:
            return super().plot(kind, ax, **options)
        model = self._model
        return mosaic(model.counts, model.residuals, model.heading, order, residuals).on(ax)

    def explain(self) -> Explanation:  # type: ignore[override]
        """The model's structure and its tests of fit, in words."""
        return summary.explain(self._model)

    def summary(self) -> Summary:
        """What is printed."""
        return summary.summarise(self._model)

    def to_dict(self) -> dict[str, Any]:
        """All the results, as plain values."""
        names = "formula structure levels status nobs deviance pearson df_resid p_value aic bic"
        return {name: getattr(self, name) for name in names.split()} | summary.results(self._model)
