"""Entry points that take a fit, a formula or a file, whatever the kind of model."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from oddsmith.core.labelling import add_labels
from oddsmith.core.model import FittedModel
from oddsmith.data import is_imputed
from oddsmith.data.frames import check_same_order
from oddsmith.design.display_labels import Labels
from oddsmith.errors import OddsmithError
from oddsmith.families import Family, Link
from oddsmith.fit import Fit
from oddsmith.formula.special_terms import split_formula
from oddsmith.models.fitting import given, open_data
from oddsmith.models.matrix_input import formula_and_data
from oddsmith.models.registry import POOLING, choose_kind, kind_named
from oddsmith.results.table import Table

if TYPE_CHECKING:
    from oddsmith.design.survey.specification import Survey
    from oddsmith.effects.odds_table.layout import OddsTable
    from oddsmith.inference.selection import Selection

_NOT_FOR_KINDS = "formula", "data", "memory", "labels", "options"


def glm(
    formula: str,
    data: Any,
    family: str | Family | None = None,
    link: str | Link | None = None,
    *,
    trials: Any = None,
    weights: Any = None,
    frequency: Any = None,
    offset: Any = None,
    exposure: Any = None,
    event: object = None,
    prevalence: float | None = None,
    method: str | None = None,
    cov: str | None = None,
    cluster: Any = None,
    subset: Any = None,
    na: str | None = None,
    base: str | None = None,
    survey: Survey | None = None,
    memory: str | float | None = None,
    labels: Any = None,
    **options: Any,
) -> Fit:
    """Fit a generalized linear model, or the other kind of model that the keywords ask for.

    Args:
        formula: In R's language, such as ``"died ~ age * sex + log(dose)"``.
        data: A pandas, Polars, Arrow or Dask frame, a dict of columns, or a path or pattern. With
            the result of `om.impute`, the model is fitted to each imputation and pooled.
        family: A name such as ``"poisson"``, or a family object. It may be left out for a
            two-valued or ``cbind`` response, which is binomial.
        link: A name such as ``"probit"``, or a link object. The default is the family's own.
        trials: The number of trials, when the response counts successes.
        weights: R's prior weights. A row of weight zero counts for nothing.
        frequency: How many times each row is repeated.
        offset: Added to the linear predictor as it is.
        exposure: Added to the linear predictor as its logarithm.
        event: The response's value that counts as a success.
        prevalence: For a case-control sample, the share of events in its population, of which
            the intercept, predictions and effects then speak.
        method: ``"ml"`` for maximum likelihood, or ``"firth"`` for mean bias reduction. The
            default is the first, but ``"reml"`` for a Gaussian model with random effects.
        cov: ``"model"``, or a robust covariance: ``"HC0"`` to ``"HC3"``, or ``"CR2"``. The default
            is the model's own, but robust with clusters, and for a 0/1 outcome that has fractional
            weights or a count family.
        cluster: Labels of the rows that belong together, for a clustered covariance. A list of
            columns, such as ``["firm", "year"]``, clusters in two or more ways.
        subset: The rows to use: a condition such as ``"age >= 18"``, or a Boolean array.
        na: ``"drop"`` (the default) leaves out a row that lacks a predictor. ``"indicator"`` keeps
            it: a factor gains the level ``(missing)``, and a number the term ``is.na(x)``.
        base: The reference level of each factor for which the formula names none: the ``"first"``
            (the default) or the ``"most_exposed"``.
        survey: The design of a complex sample, as an `om.Survey`. A `subset` is then a domain.
        memory: The budget, such as ``"500MB"``, beyond which files and queries are read in chunks.
        labels: What tables, plots and the report call variables and levels, as in
            ``{"age": "Age (years)", "sex": ("Sex", {0: "Male", 1: "Female"})}``, or a file with
            the columns variable, level and label. They replace those of a Stata or SPSS file.
        **options: Those of other kinds of model, such as `order` with ``family="ordinal"``.

    Each of `trials` to `exposure` is a column's name, an expression, a number or an array.

    Returns:
        The fit. Print it for a summary.
    """
    keywords = {name: value for name, value in locals().items() if name not in _NOT_FOR_KINDS}
    keywords = given(**keywords | {"method": None if method == "ml" else method}, **options)
    if (
        method == "ml" and "random" in split_formula(formula).special
    ):  # where REML may be the default
        keywords["method"] = method
    chosen = Labels.read(labels)
    if is_imputed(data) or not POOLING.isdisjoint(keywords):
        fit_pooled = resolve_name(kind_named("pooled").function)
        return fit_pooled(formula, data, partial(glm, labels=chosen), memory=memory, **keywords)
    source = open_data(formula, data, memory)
    kind = choose_kind(keywords, split_formula(formula).special)
    if "survey" in keywords:
        from oddsmith.design.survey.specification import checked_survey

        checked_survey(survey, keywords)
    if kind.is_family:
        del keywords["family"]
    fit = resolve_name(kind.function)(formula, source, **keywords)
    add_labels(fit._model.record, chosen, source.names)
    return fit


def glm_arrays(
    X: Any,
    y: Any,
    family: str | Family | None = None,
    link: str | Link | None = None,
    *,
    intercept: bool | None = None,
    names: Sequence[str] | None = None,
    **settings: Any,
) -> Fit:
    """Fit a generalized linear model, or another kind of model, to a matrix of predictors.

    Args:
        X: A NumPy array, a SciPy sparse matrix or a frame, with one row for each observation.
            A sparse matrix is never made dense.
        y: The response, or two columns with the successes and the failures.
        family: As for `om.glm`.
        link: As for `om.glm`.
        intercept: Whether to add one. The default is to, unless the model is a plain generalized
            linear model and `X` has a constant column.
        names: Those of the columns. The default is a frame's own, or else x0, x1 and so on.
        **settings: Any other keywords of `om.glm`, such as `weights` or `penalty`.

    Returns:
        The fit, whose `predict` takes a matrix.
    """
    for role, values in ({"y": y} | settings).items():
        check_same_order(X, values, role)
    asked = {name: value for name, value in settings.items() if name not in ("memory", "method")}
    kind = choose_kind(given(family=family, link=link, **asked))
    if settings.get("na") == "indicator":
        kind = replace(kind, takes_matrix=False)  # each column needs its own indicator
    return glm(*formula_and_data(X, y, kind, intercept, names), family, link, **settings)


def odds_table(
    model: Fit | str | Sequence[Fit | str] | Mapping[str, Fit | str],
    data: Any = None,
    *,
    by: str | Sequence[str] | bool | None = None,
    at: Mapping[str, Any] | None = None,
    labels: Any = None,
    per: float | None = None,
    interval: str | None = None,
    test: str | None = None,
    level: float = 0.95,
    digits: int = 2,
    **settings: Any,
) -> OddsTable:
    """The table for a paper: counts, with odds, risk or rate ratios and their p-values.

    One model gets crude and adjusted ratios. Several models are set side by side.

    Args:
        model: A fit, or else a formula with `data` and any of `om.glm`'s `settings`. A list of
            either gives a column for each, and a dict names those columns. Formulas are all fitted
            to the same rows.
        data: The data for formulas.
        by: The variables that make the strata of an interaction. By default each variable is shown
            within the levels of those that it interacts with. False shows the coefficients.
        at: Chosen values by name: the strata of a variable in an interaction, or the values to
            compare along a curve, as in ``{"age": [40, 20, 60]}``. The first is the reference.
        labels: As for `om.glm`. They are added to a fit's own.
        per: The person-time that the printed rates are for, such as 1000.
        interval: The `method` of `Fit.confint`.
        test: As for `Fit.test`. The default is the test that goes with the interval. Each
            `p_value` tests the ratio in its row, and `term_p_value` is that of `Fit.anova`.
        level: The intervals' coverage.
        digits: The decimals that are printed, unless an interval is too narrow for so few.

    Returns:
        A row for each level of each term. It prints in the layout of a paper.
    """
    from oddsmith.effects.odds_table.ratios import Methods
    from oddsmith.effects.odds_table.table import odds_table
    from oddsmith.models.several import tabulated_models

    if not (isinstance(digits, int) and 0 <= digits <= 15):
        raise OddsmithError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    if per is not None and not (isinstance(per, Real) and 0 < per < math.inf):
        raise OddsmithError(f"per must be a number above 0, such as 1000, not {per!r}.")
    chosen = Labels.read(labels)
    fits = tabulated_models(model, data, settings, glm)
    return odds_table(fits, Methods(interval, test, level), by, at, chosen, per, digits)


def _refittable(
    function: str, purpose: str, model: Any, data: Any, settings: dict[str, Any], fit: Any = glm
) -> FittedModel:
    """A fit whose data can still be read again, or else the result of fitting a formula."""
    from oddsmith.core.unchanged import check_unchanged

    if isinstance(model, Fit) == (data is not None) or (data is None and settings):
        raise OddsmithError(f"Give om.{function} either a fit alone, or a formula with its data.")
    if not isinstance(model, Fit):
        return fit(model, data, **settings)._model
    check_unchanged(model._model, purpose)
    return model._model


def as_fit(model: FittedModel) -> Fit:
    """The public face of a model of any kind."""
    fit_class = kind_named(model.kind).fit_class
    return resolve_name(fit_class)(model) if fit_class else Fit(model)


def load(
    path: str | os.PathLike[str], *, family: Family | None = None, link: Link | None = None
) -> Fit:
    """Open a model written by `save`.

    Args:
        path: The file.
        family: A family of your own, which must be given again because a file holds no code.
        link: A link of your own, likewise.

    Returns:
        The fit, without its data.
    """
    from oddsmith.storage import model_file

    def class_of_kind(name: str) -> type[FittedModel]:
        return resolve_name(kind_named(name).model_class)

    return as_fit(model_file.load(path, class_of_kind, family, link))


def compare(*fits: Fit | Sequence[Fit], test: str | None = None) -> Table:
    """Compare models of the same rows, or log-linear models of the same table.

    Args:
        *fits: Two or more fits, or one list of them.
        test: As for `Fit.test`. It follows the covariance of the larger model of each pair.

    Returns:
        Each model's deviance, AIC and BIC, and its test against the one before if they are nested.
    """
    listed = fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    checked = [fit for fit in listed if isinstance(fit, Fit)]
    if len(checked) < max(len(listed), 2):
        raise OddsmithError("Give two or more fits, as in om.compare(small, large).")
    return checked[0]._compare([fit._model for fit in checked], test)


def select(
    model: Fit | str,
    data: Any = None,
    *,
    direction: str = "both",
    criterion: str | None = None,
    keep: str | Sequence[str] = (),
    start: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    test: str | None = None,
    **settings: Any,
) -> Selection:
    """Choose among a model's terms. An interaction is never kept without its parts.

    Args:
        model: The largest model, whose rows every other is fitted to: a fit, or else a formula.
            A generating class, or a formula with no response, is for `om.loglinear`. A log-linear
            model keeps its main effects.
        data: The data, for a formula.
        direction: ``"backward"``, ``"forward"``, ``"both"``, or ``"all"`` for every subset.
        criterion: ``"aic"``, ``"bic"``, or ``"test"`` to keep what is significant at `alpha`.
            The default is the AIC, or tests if the covariance is robust.
        keep: Terms that stay whatever happens.
        start: The terms to begin with. The default is all, or going forward those of `keep`.
        alpha: The significance level of the tests.
        test: As for `Fit.test`.
        **settings: For a formula, any keywords of `om.glm` or `om.loglinear`.

    Returns:
        The chosen `fit`, its `formula`, and the `path` of the search.
    """
    from oddsmith.inference import selection

    is_table = isinstance(model, str) and model.lstrip().startswith(("[", "~"))
    fit = resolve_name(kind_named("loglinear").function) if is_table else glm
    largest = partial(_refittable, "select", "Selecting terms", model, data, settings, fit)
    chosen = selection.select(largest, direction, criterion, keep, start, alpha, test)
    is_unchanged = isinstance(model, Fit) and chosen.fit is model._model
    return replace(chosen, fit=model if is_unchanged else as_fit(chosen.fit))
