"""`om.multinomial`."""

from typing import Any, cast

from oddsmith.data import is_imputed
from oddsmith.data.columns import label
from oddsmith.families import Link
from oddsmith.models.categories.fitting import CategoryFit, fit_categories
from oddsmith.models.fitting import given
from oddsmith.models.multinomial.model import MultinomialModel


def multinomial(
    formula: str,
    data: Any,
    *,
    link: str | Link = "logit",
    reference: object = None,
    weights: Any = None,
    frequency: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    subset: Any = None,
    na: str | None = None,
    base: str | None = None,
    survey: Any = None,
    memory: str | float | None = None,
    labels: Any = None,
) -> CategoryFit:
    """Fit baseline-category logits: each category's log odds against a reference is xβ.

    For a penalty, use ``om.glm(formula, data, "multinomial", penalty=...)``.

    Args:
        formula: Such as ``"weather ~ pressure + season"``. The response holds labels.
        data: As for `glm`.
        link: Only ``"logit"``.
        reference: The category that the others are set against. The default is the first.
        weights: What each row's log-likelihood is multiplied by.
        frequency: How many times each row is repeated, as in a table of counts.
        cov: As for `glm`. HC2 and HC3 need clusters.
        cluster: Labels of the rows that belong together, for a clustered covariance.
        subset: The rows to use, as for `glm`.
        na: What to do with a row that lacks a predictor, as for `glm`.
        base: How the predictors' reference levels are chosen, as for `glm`.
        survey: The design of a complex sample, as an `om.Survey`.
        memory: As for `glm`.
        labels: As for `glm`.

    Returns:
        A `Fit` that also has `categories`. A coefficient's name is like `rainy:temp`.
    """
    levels = () if reference is None else (label(reference),)
    arguments = given(
        weights=weights,
        frequency=frequency,
        cluster=cluster,
        subset=subset,
        survey=survey,
        na=na,
        base=base,
    )
    if is_imputed(data):
        from oddsmith.models.pooled.fitting import fit_pooled

        options = given(link=link, reference=reference, cov=cov, labels=labels)
        return cast(CategoryFit, fit_pooled(formula, data, multinomial, **options, **arguments))
    model = fit_categories(
        MultinomialModel, formula, data, levels, link, cov, memory, labels, arguments
    )
    return CategoryFit(model)
