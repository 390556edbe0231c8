"""`Fit`: the public face of a fitted model. Each method calls one analysis.

Analyses are imported on first use, so that a plain fit waits for neither them nor SciPy.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from oddsmith import arguments
from oddsmith.arrays import Floats, Mask
from oddsmith.core.model import FittedModel, Separation, forwarded
from oddsmith.execution.threads import computing
from oddsmith.families import Family, Link
from oddsmith.inference import sums_of_squares
from oddsmith.results import text
from oddsmith.results.result import Summary
from oddsmith.results.table import Table
from oddsmith.results.vector import Vector
from oddsmith.solve.solution import Status
from oddsmith.summary import coefficient_table, results, summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oddsmith.bias.misspecification import Misspecification
    from oddsmith.bias.sensitivity import Sensitivity
    from oddsmith.diagnostics.check_table import Check
    from oddsmith.results.explanation import Explanation


def _of_model(name: str) -> Any:
    """A read-only attribute that is the model's own, with its documentation."""
    return forwarded(f"_model.{name}", getattr(FittedModel, name).__doc__)


def model_of(value: Any) -> Any:
    """The model behind a `Fit`, or any other value as it is."""
    return value._model if isinstance(value, Fit) else value


class Fit:
    """A fitted model. It cannot be changed; `print` it for a summary."""

    _model: FittedModel

    formula: str = _of_model("formula")
    family: Family = _of_model("family")
    link: Link = _of_model("link")
    status: Status = _of_model("status")
    names: list[str] = _of_model("names")
    coef: Vector = _of_model("coef")
    se: Vector = _of_model("se")
    cov: Floats = _of_model("cov")
    aliased: list[str] = _of_model("aliased")
    separation: Separation | None = _of_model("separation")
    nobs: int = _of_model("nobs")
    sample_size: float = _of_model("sample_size")
    rank: int = _of_model("rank")
    df_resid: float = _of_model("df_resid")
    df_null: int = _of_model("df_null")
    df_test: float = _of_model("df_test")
    df_dispersion: float = _of_model("df_dispersion")
    dispersion: float = _of_model("dispersion")
    theta: float | None = _of_model("theta")
    deviance: float = _of_model("deviance")
    null_deviance: float = _of_model("null_deviance")
    loglik: float = _of_model("loglik")
    aic: float = _of_model("aic")
    bic: float = _of_model("bic")

    def __init__(self, model: FittedModel) -> None:
        vars(self)["_model"] = model

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A fit cannot be changed. Fit the model again instead.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _compare(self, models: Sequence[FittedModel], test: str | None) -> Table:
        """`om.compare`, where this is the first of the models."""
        from oddsmith.inference.comparison import compare

        return compare(models, test)

    def table(self, exponentiate: bool = False, level: float = 0.95) -> Table:
        """The coefficient table, with Wald intervals.

        Args:
            exponentiate: Give the estimates and limits as ratios. Standard errors stay on the link
                scale.
            level: The intervals' coverage.

        Returns:
            For each `term`: `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and
            `conf_high`.
        """
        return coefficient_table(self._model, exponentiate, level)

    def summary(self) -> Summary:
        """The summary, which has `to_text`, `to_markdown`, `to_latex` and `to_html`."""
        return summarise(self._model)

    def to_json(self) -> str:
        """The results as strict JSON. To keep the model itself, use `save`."""
        return text.to_json(results(self._model))

    def predict(
        self,
        new: Any = None,
        scale: str = "response",
        interval: str | None = None,
        *,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        weights: Any = None,
        unseen: str = "error",
    ) -> Any:
        """Predict the mean for each row of data.

        A row with a missing value gives NaN, unless the model was fitted with ``na="indicator"``.

        Args:
            new: The rows. The default is those of the fitted data.
            scale: ``"response"``, or ``"link"`` for the linear predictor. With several categories
                there is also ``"class"``, and if they are ordered ``"cumulative"``. A model of
                excess zeros has ``"count"`` and ``"zero"`` for its parts. ``"terms"`` gives a table
                of what each term adds to the linear predictor.
            interval: ``"confidence"`` for the mean, made on the link scale, or ``"prediction"`` for
                a new observation.
            level: The intervals' coverage.
            offset: In place of the model's own.
            exposure: In place of the model's own; 1 gives rates.
            trials: The trials of a new observation, in place of the model's own.
            weights: The prior weight of a new observation, in place of the model's own.
            unseen: What a new level, or a value outside the breaks of `cut`, gives: an ``"error"``,
                the exposure-weighted ``"average"`` of the levels' effects, the ``"reference"``
                level's, or ``"nan"``. A warning counts those rows. A new group of a random effect
                is no error, and by default gets the population average.

        Returns:
            An array, with a column for each category if there are several. With `interval`, a table
            of the `estimate`, its limits and whether it is `extrapolated`, with a line for each row
            and category.
        """
        from oddsmith.prediction.predict import predict

        overrides = {"offset": offset, "exposure": exposure, "trials": trials, "weights": weights}
        self._model.require_row_order("Predictions", new)
        return predict(self._model, new, scale, interval, level, overrides, unseen)

    def to_sql(
        self,
        dialect: str,
        scale: str = "response",
        *,
        unseen: str | None = None,
        rates: bool = False,
    ) -> str | dict[str, str]:
        """The prediction as one SQL expression in the model's columns.

        It is NULL for a row that has no prediction.

        Args:
            dialect: ``"duckdb"``, ``"postgresql"`` or ``"sqlite"``.
            scale: As for `predict`.
            unseen: For a new level: ``"nan"`` gives NULL, and ``"average"`` and ``"reference"``
                are as for `predict`. By default it is NULL, but a new group of a random effect
                gets the population average.
            rates: Leave out the exposure, to give the rate for one unit of it.

        Returns:
            The expression. With several categories, a dict with one for each of them.
        """
        from oddsmith.prediction.scoring.to_sql import to_sql

        return to_sql(self._model, dialect, scale, unseen, rates)

    def relativities(
        self,
        at: Mapping[str, Any] | None = None,
        relative_to: Mapping[str, Any] | None = None,
        *,
        points: int = 100,
        level: float = 0.95,
    ) -> Table:
        """The model as a tariff: a base rate, times one row of each term.

        Args:
            at: The values at which to give a numeric column's curve, as in ``{"age": [20, 40]}``.
            relative_to: The base of a variable, as in ``{"age": 40, "region": "north"}``. The
                default is a factor's reference level, and a curve's lowest value.
            points: The most steps on a curve that `at` does not name.
            level: The intervals' coverage.

        Returns:
            The base and then each `term` and `level`, with its `exposure`, `relativity`, `conf_low`
            and `conf_high`. A curve has its `value`, and a band its `lower` and `upper` ends. Where
            the link gives no ratios, an `effect` to add takes the place of the relativity.
        """
        from oddsmith.effects.relativities import relativities

        return relativities(self._model, at, relative_to, points, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its data, as JSON that `om.load` opens.

        Args:
            path: The file, which is replaced whole or not at all.
        """
        from oddsmith.storage.model_file import save

        save(self._model, path)

    def without_data(self) -> Self:
        """The fit as `save` and `om.load` would leave it, with none of its rows."""
        return type(self)(self._model.without_data())

    def test(self, hypothesis: str | Sequence[str] | None = None, test: str | None = None) -> Table:
        """Test a hypothesis, or with none the whole model against the null model.

        Args:
            hypothesis: A coefficient or a term, to test that it is zero, or equations such as
                ``"race[black] = 2*race[other]"``. Several, in a list or with commas between them,
                are tested jointly.
            test: ``"lr"``, ``"wald"``, ``"score"`` or ``"f"``. The default is F where the
                dispersion is estimated, and else likelihood ratio, or Wald if the covariance is
                robust or the model was loaded from a file.

        Returns:
            One row, with the `statistic`, `df` and `p_value`.
        """
        from oddsmith.inference.linear_hypothesis import hypothesis_test

        return hypothesis_test(self._model, hypothesis, test)

    def anova(self, type: int = 2, test: str | None = None) -> Table:
        """The analysis of deviance, or of variance for a linear model: a test of each term.

        Args:
            type: 1 adds the terms in order. 2 tests each after all those that do not contain it.
                3 tests each after all others, as if every factor had sum-to-zero contrasts.
            test: As for `Fit.test`.

        Returns:
            For each `term`, its `statistic`, `df` and `p_value`.
        """
        from oddsmith.inference.anova import anova

        return anova(self._model, type, test)

    def confint(
        self,
        method: str | None = None,
        level: float = 0.95,
        *,
        terms: str | Sequence[str] | None = None,
        exponentiate: bool = False,
        replicates: int = 999,
        seed: int = 0,
    ) -> Table:
        """Confidence intervals for the coefficients.

        Args:
            method: ``"profile"``, ``"wald"`` or ``"bootstrap"``. The default is the profile
                likelihood, penalised for a Firth fit, or Wald if the covariance is robust or the
                model was loaded from a file.
            level: The intervals' coverage.
            terms: The coefficients or terms wanted, if not all.
            exponentiate: Give ratios, such as odds ratios.
            replicates: The number of bootstrap resamples.
            seed: The same seed gives the same resamples.

        Returns:
            For each `term`: `estimate`, `conf_low` and `conf_high`.
        """
        from oddsmith.inference.intervals import confint

        return confint(self._model, method, level, terms, exponentiate, replicates, seed)

    def with_cov(self, cov: str | None = None, cluster: Any = None) -> Self:
        """The same fit with another covariance, which every interval and test then uses.

        Args:
            cov: ``"model"``, ``"HC0"`` to ``"HC3"``, or ``"CR2"``. With clusters the default is
                CR2 where they are few, and otherwise HC0.
            cluster: A column's name, ``"a:b"`` or an array: which rows belong together. A clustered
                fit keeps its clusters unless this is False or `cov` is ``"model"``.

        Returns:
            A new fit with the same coefficients.
        """
        from oddsmith.inference.covariance import with_cov

        return type(self)(with_cov(self._model, cov, cluster))

    def effects(
        self,
        variables: Any = None,
        measure: str = "slope",
        *,
        scale: str = "response",
        by: Any = None,
        at: Any = None,
        data: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        level: float = 0.95,
    ) -> Table:
        """Effects on the mean, averaged over rows, with delta-method intervals.

        A variable is changed in every row and in every term that uses it, and all else stays.
        In a model with an exposure, the mean is a rate, and is averaged over the exposure.

        Args:
            variables: A column's name, several, or a dict of the values to set each one to, of
                which the first is the reference. The default is all of the model's.
            measure: ``"slope"`` gives average marginal effects: derivatives, and differences
                between levels. ``"difference"``, ``"ratio"`` and ``"odds_ratio"`` compare average
                means between levels, or after adding 1. ``"prediction"`` gives those means.
            scale: What the effects are on: any `scale` of `predict` but ``"class"``.
            by: Columns within whose groups to average.
            at: Values to hold columns at in every row, as in ``{"age": [30, 50]}``.
            data: The rows to average over, in place of the fitted ones.
            weights: What each row counts for, in place of its prior weight, trials and exposure.
            offset: In place of the model's own.
            exposure: A number is the unit of the rates, such as 1000 for rates per 1,000. A column
                or an array is each row's exposure, in place of the model's own.
            level: The intervals' level.

        Returns:
            For each `term` and `contrast`, the columns of `table`.
        """
        from oddsmith.effects.marginal_effects import effects

        return effects(
            self._model, variables, measure, scale, by, at, data, weights, offset, exposure, level
        )

    def contrast(
        self,
        variable: Any,
        by: Any = None,
        at: Any = None,
        *,
        pairwise: bool = False,
        adjust: str | None = None,
        exponentiate: bool | None = None,
        level: float = 0.95,
    ) -> Table:
        """Conditional odds ratios, or other differences on the link scale, for one variable.

        Args:
            variable: A name, or a dict such as ``{"age": [30, 50]}``, whose first value is the
                reference. By default the levels are compared, or one more unit of a straight
                line, or the quartiles of a curve.
            by: Variables within whose levels, or at whose quartiles, to compare.
            at: Values of variables, as in ``{"age": [30, 50]}``. Any other that interacts with
                the compared one is at its mean, or averaged equally over its levels.
            pairwise: Compare all pairs, and not each value with the first.
            adjust: For multiple comparisons within each stratum: ``"holm"``, ``"bonferroni"``,
                ``"sidak"``, ``"fdr"``, ``"tukey"``, ``"dunnett"`` or ``"scheffe"``.
            exponentiate: Whether to give ratios. The default is to, where the link makes them.
            level: The intervals' coverage.

        Returns:
            For each `contrast` and stratum, the columns of `table`.
        """
        from oddsmith.effects.conditional import contrast_grid, contrast_table

        grid = contrast_grid(self._model, variable, by, at)
        return contrast_table(grid, pairwise, adjust, exponentiate, level)

    def estimate(
        self,
        expression: Any,
        interval: str = "delta",
        *,
        exponentiate: bool = False,
        level: float = 0.95,
    ) -> Table:
        """A function of the coefficients, with its standard error and confidence interval.

        Args:
            expression: Such as ``"-Intercept / dose"``, or a list of them, or a dict by name.
            interval: ``"delta"`` for the delta method, or ``"fieller"`` for a ratio.
            exponentiate: Give the exponentials of the estimate and its limits.
            level: The intervals' coverage.

        Returns:
            For each expression, the columns of `table`.
        """
        from oddsmith.effects.expressions import estimate

        return estimate(self._model, expression, interval, exponentiate, level)

    def extrapolates(self, new: Any) -> Mask:
        """Find the rows in which a numeric column is outside its fitted range.

        Args:
            new: The rows.

        Returns:
            A Boolean for each row.
        """
        from oddsmith.prediction.new_data import extrapolates

        return extrapolates(self._model, new)

    def residuals(self, kind: str | None = None, *, seed: int | None = 0) -> Floats:
        """The residuals.

        Args:
            kind: ``"response"``, ``"pearson"``, ``"deviance"``, ``"standardized"``,
                ``"studentized"`` or ``"quantile"``. By default deviance residuals, or Pearson's
                for a model that has none, such as a hurdle model.
            seed: For quantile residuals of counts, which are randomised.

        Returns:
            One for each row of the data, NaN where the row was not used.
        """
        from oddsmith.diagnostics.residuals import residuals

        self._model.require_row_order("Residuals")
        return residuals(self._model, kind, seed=seed)

    def influence(self, dfbetas: bool | str | Sequence[str] = False) -> Table:
        """How much each row bears on the fit.

        Args:
            dfbetas: True, or some coefficients. Each gets a column such as `dfbetas_age`: how far
                the row raises that coefficient, in standard errors.

        Returns:
            The `leverage` and `cooks_distance` of each `row`, NaN where it was not used.
        """
        from oddsmith.diagnostics.influence import influence

        self._model.require_row_order("Influence")
        return influence(self._model, dfbetas)

    def vif(self) -> Table:
        """Generalised variance inflation factors.

        Returns:
            For each `term`: `gvif`, `df`, and `se_factor`, which is gvif^(1 / 2 df): how many times
            wider the other terms make its intervals.
        """
        from oddsmith.diagnostics.collinearity import vif

        return vif(self._model)

    def goodness_of_fit(
        self, *, pool: bool = True, replicates: int | None = None, seed: int | None = 0
    ) -> Table:
        """The deviance, Pearson and Osius–Rojek tests, over the covariate patterns.

        The first two have a χ² p-value only where the expected counts allow one, and otherwise
        that of a parametric bootstrap.

        Args:
            pool: False gives the textbook tests of the rows as they are: `deviance` and Pearson's
                statistic on `df_resid` degrees of freedom, against χ² unless `replicates` is given.
            replicates: Forces a bootstrap of that size, or with 0 rules one out. By default it has
                999, and is left out where it would be slow.
            seed: The same seed gives the same bootstrap.

        Returns:
            For each `test`, its `statistic`, `df` and `p_value`, and the `method` of that.
        """
        from oddsmith.diagnostics.goodness_of_fit import goodness_of_fit

        return goodness_of_fit(self._model, pool=pool, replicates=replicates, seed=seed)

    def link_test(self) -> Table:
        """Pregibon's test of the link: the score test for adding the square of η.

        Returns:
            One row, as in `goodness_of_fit`.
        """
        from oddsmith.diagnostics.score_tests import link_test

        return link_test(self._model)

    def linearity_test(self) -> Table:
        """For each numeric term, the score test of a straight line against a natural spline.

        Returns:
            For each `term`, its `statistic`, `df` and `p_value`.
        """
        from oddsmith.diagnostics.score_tests import linearity_test

        return linearity_test(self._model)

    def overdispersion_test(self) -> Table:
        """Test whether counts vary more than their family allows.

        Returns:
            One row, with Pearson's χ² / df as the `estimate`, and the `statistic`, `df` and
            `p_value`.
        """
        from oddsmith.diagnostics.count_tests import overdispersion_test

        return overdispersion_test(self._model)

    def zero_test(self) -> Table:
        """Test whether there are more zeros than the model expects.

        Returns:
            One row, with the `observed` and `expected` zeros, and the `statistic`, `df` and
            `p_value`.
        """
        from oddsmith.diagnostics.count_tests import zero_test

        return zero_test(self._model)

    @computing()
    def check(self, alpha: float = 0.05) -> Check:
        """Run every check that applies, and say what is wrong and what to try.

        Args:
            alpha: Bounds the chance that any of the tests finds a problem with a correct model.

        Returns:
            A table with the `verdict` and `message` of each `check`, which also has `ok`,
            `problems` and `cautions`.
        """
        from oddsmith.diagnostics.check import check

        return check(self._model, arguments.number("alpha", alpha, 0, 1))

    def performance(self, new: Any = None, *, level: float = 0.95, **given: Any) -> Table:
        """Pseudo R², and the AUC, Brier score and log loss, or for other families the errors.

        On `new` data it adds the calibration intercept and slope, which are ideally 0 and 1.
        A model with no coefficients always has those, and its R² are against a constant.

        Args:
            new: Data with the response, in place of the fitted rows.
            level: The intervals' coverage.
            **given: For the new rows, any of `trials`, `weights`, `frequency`, `offset`,
                `exposure` and `cluster` in place of the model's own, and the `prevalence` if they
                are a case-control sample. With a matrix, `y` is the response.

        Returns:
            For each `measure`, its `estimate`, and `conf_low` and `conf_high` where it has them.
        """
        from oddsmith.validation.performance import performance

        return performance(self._model, new, level=level, **given)

    def validate(
        self,
        method: str = "bootstrap",
        *,
        replicates: int | None = None,
        folds: int | None = None,
        seed: int = 0,
    ) -> Table:
        """The performance to expect on new data, from refits to resamples of the fitted rows.

        Each refit repeats any `om.select`, tuning, and choice of knots. Clusters are kept whole.

        Args:
            method: ``"bootstrap"`` for Efron's correction for optimism, or ``"cv"`` for
                cross-validation.
            replicates: The number of resamples (200), or of times to cross-validate (5).
            folds: The number of folds (10).
            seed: The same seed gives the same resamples.

        Returns:
            For each `measure`: its `apparent` value, the `optimism`, the `corrected` value and its
            `monte_carlo_error`, and the `replicates` that it rests on.
        """
        from oddsmith.validation.optimism import validate

        return validate(self._model, method, replicates, folds, seed)

    def roc(self, new: Any = None, **given: Any) -> Table:
        """The ROC curve.

        Args:
            new: Data with the response, in place of the fitted rows.
            **given: As for `performance`.

        Returns:
            The `sensitivity` and `specificity` at each `threshold` that matters.
        """
        from oddsmith.validation.discrimination import roc

        return roc(self._model, new, **given)

    def classification(
        self, new: Any = None, *, threshold: float | Sequence[float] = 0.5, **given: Any
    ) -> Table:
        """Classify each row as an event if its probability reaches a threshold.

        Args:
            new: Data with the response, in place of the fitted rows.
            threshold: One probability, or several.
            **given: As for `performance`.

        Returns:
            For each `threshold`, the four counts, such as `true_positive`, and `sensitivity`,
            `specificity`, `ppv`, `npv` and `accuracy`.
        """
        from oddsmith.validation.discrimination import classification

        return classification(self._model, new, threshold=threshold, **given)

    def calibration(
        self, new: Any = None, *, groups: int = 10, level: float = 0.95, **given: Any
    ) -> Table:
        """Compare predictions with outcomes, in groups of rising prediction.

        Args:
            new: Data with the response, in place of the fitted rows.
            groups: How many groups.
            level: The intervals' coverage.
            **given: As for `performance`.

        Returns:
            For each `group`, its `size` and the mean `predicted` and `observed` response, with
            limits. With an exposure they are rates, and the groups have equal exposure.
        """
        from oddsmith.validation.calibration import calibration

        return calibration(self._model, new, groups=groups, level=level, **given)

    def calibration_curve(self, new: Any = None, *, level: float = 0.95, **given: Any) -> Table:
        """The observed mean as a smooth function of the prediction.

        Args:
            new: Data with the response, in place of the fitted rows.
            level: The coverage of the pointwise band.
            **given: As for `performance`.

        Returns:
            For 100 values of `predicted`, the `observed` mean and its limits.
        """
        from oddsmith.validation.calibration_curve import calibration_curve

        return calibration_curve(self._model, new, level, **given)

    def decision_curve(
        self, new: Any = None, against: Any = None, *, threshold: Any = None, **given: Any
    ) -> Table:
        """The net benefit of treating those whose risk reaches a threshold.

        Args:
            new: Data with the response, in place of the fitted rows.
            against: Another fit, or a column or an array of other predictions for the rows.
            threshold: One risk, or several. The default is 99 that suit the outcome's prevalence.
            **given: As for `performance`.

        Returns:
            For each `threshold`, the `net_benefit`, those of `against` and of `treat_all`, and the
            treatments `avoided` for each person.
        """
        from oddsmith.validation.decision_curve import decision_curve

        return decision_curve(self._model, new, model_of(against), threshold, **given)

    def lift(
        self,
        new: Any = None,
        against: Any = None,
        *,
        groups: int = 10,
        level: float = 0.95,
        **given: Any,
    ) -> Table:
        """Outcomes in groups of equal exposure, by rising prediction or its ratio to another.

        Args:
            new: Data with the response, in place of the fitted rows.
            against: Another fit, or a column or an array of other predictions for the rows.
                This gives the double lift.
            groups: How many groups. Ties stay together, so there may be fewer.
            level: The intervals' coverage.
            **given: As for `performance`.

        Returns:
            The columns of `calibration`, with the `lift`, or else with `against` and the `ratio`.
        """
        from oddsmith.validation.lift import lift

        return lift(self._model, new, model_of(against), groups, level, **given)

    def lorenz(self, new: Any = None, against: Any = None, **given: Any) -> Table:
        """The Lorenz curve: the share of the response in the rows with the lowest predictions.

        Args:
            new: Data with the response, in place of the fitted rows.
            against: As for `lift`. The rows are then ranked by the ratio of the two predictions.
            **given: As for `performance`.

        Returns:
            Cumulative shares of the exposure (`size`) or of `against`, and of the `observed` and
            `predicted` totals.
        """
        from oddsmith.validation.lorenz import lorenz

        return lorenz(self._model, new, model_of(against), **given)

    def gini(
        self, new: Any = None, against: Any = None, *, level: float = 0.95, **given: Any
    ) -> Table:
        """The Gini index: twice the area between the diagonal and the `lorenz` curve.

        Args:
            new: Data with the response, in place of the fitted rows.
            against: As for `lorenz`.
            level: The intervals' coverage.
            **given: As for `performance`.

        Returns:
            The `estimate` and limits of `gini`, and for a binary outcome of the `accuracy_ratio`.
        """
        from oddsmith.validation.lorenz import gini

        return gini(self._model, new, model_of(against), level, **given)

    def actual_expected(
        self,
        new: Any = None,
        by: Any = None,
        *,
        groups: int | None = None,
        level: float = 0.95,
        **given: Any,
    ) -> Table:
        """Actual against expected totals, by any column, whether or not the model uses it.

        Args:
            new: Data with the response, in place of the fitted rows.
            by: A column, an expression or an array, or a list of names to cross.
            groups: The number of bands of equal exposure for a numeric column. By default it is
                10, if the column has more than 20 values.
            level: The intervals' coverage.
            **given: As for `performance`.

        Returns:
            For each `group`: its `size`, the `actual` and `expected` totals, their `ratio` with
            limits, and the `observed` and `predicted` means.
        """
        from oddsmith.validation.lift import actual_expected

        return actual_expected(self._model, new, by, groups, level, **given)

    def hosmer_lemeshow(self, new: Any = None, *, groups: int = 10, **given: Any) -> Table:
        """The Hosmer–Lemeshow test of the `calibration` table. New data keep all its df.

        Args:
            new: Data with the response, in place of the fitted rows.
            groups: How many groups.
            **given: As for `performance`.

        Returns:
            One row, as in `goodness_of_fit`.
        """
        from oddsmith.validation.calibration import hosmer_lemeshow

        return hosmer_lemeshow(self._model, new, groups=groups, **given)

    @computing()
    def sensitivity(
        self,
        term: str,
        strength: float | Sequence[float] | None = None,
        correlation: float | Sequence[float] | None = None,
        *,
        confounder: str = "normal",
        exposed_share: float | Sequence[float] | None = None,
        unexposed_share: float | None = None,
        level: float = 0.95,
    ) -> Sensitivity:
        """What a coefficient would be had an unmeasured covariate been included.

        Args:
            term: The coefficient's name.
            strength: The unmeasured covariate's coefficient for one standard deviation, such as
                a log odds ratio. Give one value, or several for a grid. One that a Gaussian fit's
                residuals rule out is refused.
            correlation: Its correlation with the term, given the other covariates; likewise.
            confounder: ``"normal"``, or ``"binary"`` for a covariate of 0 or 1, whose `strength`
                compares the two. The term's column must then be 0 or 1 too.
            exposed_share: For a binary one, the share with it where the term is 1; one or several.
            unexposed_share: That where the term is 0. The default is 0.2.
            level: That of the intervals.

        Returns:
            A result with the `table` of corrected estimates, the `tipping` points and a `plot`.
        """
        from oddsmith.bias.sensitivity import sensitivity

        shares = {"exposed_share": exposed_share, "unexposed_share": unexposed_share}
        return sensitivity(
            self._model, term, strength, confounder, level, correlation=correlation, **shares
        )

    def e_value(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        rare: bool | None = None,
        level: float = 0.95,
    ) -> Table:
        """The least risk ratio, with exposure and with outcome, that could explain a ratio away.

        Args:
            terms: The coefficients or terms wanted, if not all.
            rare: Whether an odds or hazard ratio stands for the risk ratio. By default it does
                if under 15% have the outcome.
            level: That of the intervals.

        Returns:
            For each `term`: the `risk_ratio` with its limits, its `e_value`, and `e_value_limit`
            for the limit that is nearer to 1.
        """
        from oddsmith.bias.e_value import e_value

        return e_value(self._model, terms, rare, level)

    @computing()
    def misspecification(self, replicates: int | None = None, seed: int = 0) -> Misspecification:
        """Model-based and sandwich errors, White's information-matrix test, and Takeuchi's AIC.

        Args:
            replicates: The size of the parametric bootstrap for the test's p-value, or 0 for χ². By
                default it is simulated unless the data are large.
            seed: The same seed gives the same bootstrap.

        Returns:
            A result with the `table` of errors, the test's `statistic` and `p_value`, and `tic`.
        """
        from oddsmith.bias.misspecification import Misspecification

        return Misspecification(self._model, replicates, seed)

    @computing()
    def decompose(
        self,
        other: Fit,
        exponentiate: bool = False,
        *,
        terms: str | Sequence[str] | None = None,
        level: float = 0.95,
    ) -> Table:
        """Split the change in each coefficient between two nested fits of the same data.

        Confounding leads from the crude coefficient to the marginal one, which the smaller model
        would have if the term were independent of the other covariates. Non-collapsibility leads
        from that to the larger model's conditional one.

        Args:
            other: The fit with more terms, or with fewer.
            exponentiate: Give ratios, whose parts multiply.
            terms: The coefficients or terms wanted, if not all.
            level: That of the intervals.

        Returns:
            For each `term`: `unadjusted`, `adjusted` and their `change`; and `confounding`,
            `non_collapsibility` and `marginal`, each with limits such as `marginal_conf_low`.
        """
        from oddsmith.bias.decomposition import decompose

        return decompose(self._model, model_of(other), exponentiate, terms, level)

    @computing()
    def explain(self, term: str | None = None) -> Explanation:
        """The model in words: its three components, its equation, its test and its iterations.

        Args:
            term: The coefficient or term to interpret. The default is the first few.

        Returns:
            Text to print, which also has `to_markdown`, `to_latex` and `to_html`.
        """
        from oddsmith.explain.model import explain

        return explain(self._model, term)

    @computing()
    def iterations(self) -> Table:
        """The deviance, log-likelihood and coefficients at each step that the solver took."""
        return self._model.description.iterations()

    @property
    def r_squared(self) -> float | None:
        """A linear model's R², as R's `lm` has it. None for others, which have `performance`."""
        return sums_of_squares.r_squared(self._model)

    @property
    def adj_r_squared(self) -> float | None:
        """A linear model's R² adjusted for its degrees of freedom, or None for other models."""
        return sums_of_squares.r_squared(self._model, adjusted=True)

    def plot(self, kind: str | None = None, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw a plot.

        The default is the curve for a model of one or two variables, and else the forest.
        A multinomial or ordinal fit has the curve, forest, effects and profile.

        Args:
            kind: One of these, each with its options:

                - ``"curve"``: the mean over the data; `x`, `by`, `at`, `xlim`, `level`
                - ``"forest"``: ratios or coefficients; `terms`, `interval`, `level`
                - ``"contrast"``: ratios along `x`, `against` one value; as for the curve
                - ``"effects"``: those of `effects`, with its arguments
                - ``"residuals"``: against the linear predictor; `x`, `residual`, `seed`
                - ``"quantile"``: against normal quantiles; `residual`, `seed`, `level`
                - ``"binned"``, ``"calibration"``: group means; `new`, `groups`, `level`
                - ``"influence"``: leverage, residuals and Cook's distance
                - ``"roc"``: the ROC curve; `new`, `level`
                - ``"decision"``, ``"lift"``, ``"lorenz"``, ``"actual_expected"``: as their tables
                - ``"profile"``: the likelihood and its three tests; `term`, `null`, `level`
            ax: The axes to draw on. The default is a new figure.
            **options: Those of the kind.

        Returns:
            The Matplotlib axes.
        """
        from oddsmith.plots.kinds import make_plot

        options = {name: model_of(value) for name, value in options.items()}
        return make_plot(self._model, kind, options).on(ax)

    def report(
        self, path: str | os.PathLike[str], *, title: str | None = None, level: float = 0.95
    ) -> None:
        """Write one HTML file with the findings, data, tests, checks, plots and methods.

        It needs no other file and no network, and says what it left out and why.

        Args:
            path: The file.
            title: Its heading.
            level: The intervals' coverage.
        """
        from oddsmith.report.report import write_report

        write_report(self._model, path, title, level)
