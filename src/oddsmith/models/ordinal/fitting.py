"""`om.ordinal` and its result."""

from collections.abc import Iterable
from typing import Any, cast

from oddsmith.data import is_imputed
from oddsmith.data.columns import label
from oddsmith.errors import OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.families import Link
from oddsmith.models.categories.fitting import CategoryFit, fit_categories
from oddsmith.models.fitting import given
from oddsmith.models.ordinal.model import OrdinalModel
from oddsmith.results.table import Table


class OrdinalFit(CategoryFit):
    """A cumulative link model. The thresholds come first, with names such as `low|medium`."""

    @computing()
    def proportional_odds(self, test: str | None = None) -> Table:
        """Test whether the terms have the same coefficients at every threshold.

        Under links other than the logit, the hypothesis is of parallel lines.

        Args:
            test: As for `Fit.test`.

        Returns:
            A row that frees all the terms to differ between thresholds, and one for each term.
        """
        from oddsmith.models.ordinal.proportional_odds import proportionality_table

        return proportionality_table(self._model, test)


def ordinal(
    formula: str,
    data: Any,
    link: str | Link = "logit",
    *,
    order: Iterable[object] | None = None,
    weights: Any = None,
    frequency: Any = None,
    offset: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    subset: Any = None,
    na: str | None = None,
    base: str | None = None,
    survey: Any = None,
    memory: str | float | None = None,
    labels: Any = None,
) -> OrdinalFit:
    """Fit a cumulative link model: link(P(Y ≤ j)) = θⱼ − xβ, so a positive β favours high values.

    Args:
        formula: Such as ``"pain ~ dose + sex"``.
        data: As for `glm`.
        link: ``"logit"`` for proportional odds, ``"probit"`` or ``"cloglog"``.
        order: The categories from lowest to highest. Numbers and ordered columns need none.
        weights: What each row's log-likelihood is multiplied by.
        frequency: How many times each row is repeated, as in a table of counts.
        offset: Added to xβ as it is.
        cov: As for `glm`. HC2 and HC3 need clusters.
        cluster: Labels of the rows that belong together, for a clustered covariance.
        subset: The rows to use, as for `glm`.
        na: What to do with a row that lacks a predictor, as for `glm`.
        base: How the predictors' reference levels are chosen, as for `glm`.
        survey: The design of a complex sample, as an `om.Survey`.
        memory: As for `glm`.
        labels: As for `glm`.

    Returns:
        A `Fit` that also has `categories` and `proportional_odds`.
    """
    levels = () if order is None else _levels(order)
    arguments = given(
        weights=weights,
        frequency=frequency,
        offset=offset,
        cluster=cluster,
        subset=subset,
        na=na,
        base=base,
        survey=survey,
    )
    if is_imputed(data):
        from oddsmith.models.pooled.fitting import fit_pooled

        options = given(link=link, order=levels or None, cov=cov, labels=labels)
        return cast(OrdinalFit, fit_pooled(formula, data, ordinal, **options, **arguments))
    model = fit_categories(
        OrdinalModel, formula, data, levels, link, cov, memory, labels, arguments
    )
    return OrdinalFit(model)


def _levels(order: Any) -> tuple[str, ...]:
    is_ordered = isinstance(order, Iterable) and not isinstance(order, str | set | frozenset)
    levels = tuple(map(label, order)) if is_ordered else ()
    if len(set(levels)) < max(len(levels), 2):
        raise OddsmithError(
            "The order must list each category once, from lowest to highest, as in "
            "order=['low', 'medium', 'high'] or --order low,medium,high."
        )
    return levels
