"""Fit a model to a response with several categories."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oddsmith.data import as_source
from oddsmith.data.columns import label
from oddsmith.design.training import prepare
from oddsmith.errors import Advice, OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.families import LINKS, Link
from oddsmith.formula import Call
from oddsmith.formula.parser import parse_sides
from oddsmith.inference.covariance import choose_covariance, kind_of
from oddsmith.models.categories.families import Categories, Multinomial, Ordinal
from oddsmith.models.categories.fit import MultinomialFit, OrdinalFit
from oddsmith.models.categories.solving import solved
from oddsmith.models.glm.fitting import check_order, given
from oddsmith.models.multinomial.model import MultinomialModel
from oddsmith.models.ordinal.model import OrdinalModel


def multinomial(
    formula: str,
    data: Any,
    *,
    reference: object = None,
    weights: Any = None,
    frequency: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    memory: str | float | None = None,
) -> MultinomialFit:
    """Fit baseline-category logits: each category's log odds against a reference is xβ.

    Args:
        formula: Such as ``"weather ~ pressure + season"``. The response holds labels.
        data: As for `glm`.
        reference: The category that the others are set against. The default is the first.
        weights: What each row's log-likelihood is multiplied by.
        frequency: How many times each row is repeated, as in a table of counts.
        cov: As for `glm`. HC2 and HC3 need clusters.
        cluster: Labels of the rows that belong together, for a clustered covariance.
        memory: As for `glm`.
    """
    family = Multinomial(() if reference is None else (label(reference),))
    arguments = given(weights=weights, frequency=frequency, cluster=cluster)
    return MultinomialFit(
        MultinomialModel(
            *_fit(formula, data, family, "logit", arguments, cov, memory)
        ).with_statistics()
    )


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
    memory: str | float | None = None,
) -> OrdinalFit:
    """Fit a cumulative link model: link(P(Y ≤ j)) = θⱼ − xβ, so a positive β favours high values.

    Args:
        formula: Such as ``"pain ~ dose + sex"``.
        data: As for `glm`.
        link: ``"logit"`` for proportional odds, ``"probit"`` or ``"cloglog"``.
        order: The categories from lowest to highest. Numbers and ordered columns need none.
        offset: Added to xβ as it is.

    The other arguments are those of `multinomial`.
    """
    levels: tuple[str, ...] = ()
    if order is not None:
        if isinstance(order, Iterable) and not isinstance(order, str | set | frozenset):
            levels = tuple(map(label, order))
        if len(set(levels)) < max(len(levels), 2):
            raise OddsmithError(
                "The order must list each category once, from lowest to highest, as in "
                "order=['low', 'medium', 'high'] or --order low,medium,high."
            )
    arguments = given(weights=weights, frequency=frequency, offset=offset, cluster=cluster)
    return OrdinalFit(
        OrdinalModel(
            *_fit(formula, data, Ordinal(levels), link, arguments, cov, memory)
        ).with_statistics()
    )


@computing()
def _fit(
    formula: str,
    data: Any,
    family: Categories,
    link: object,
    arguments: dict[str, Any],
    cov: str | None,
    memory: str | float | None,
) -> Any:
    check_order(formula, data)
    kind = kind_of(cov, arguments.get("cluster"))
    name = link.name if isinstance(link, Link) else link.lower() if isinstance(link, str) else link
    chosen = choose(f"{family.name} link", name, {name: LINKS[name] for name in family.links})
    response = parse_sides(formula)[0]
    if isinstance(response, Call) and response.function == "cbind":
        raise response.place.error(
            Advice(
                f"The response of om.{family.name} is one column of categories. Give counts with a "
                "row for each category, and name them as frequency=.",
                frequency=None,
            )
        )
    training = prepare(formula, as_source(data, memory), family, None, arguments)
    if family.ranked and not training.spec.schema.intercept:
        raise OddsmithError(
            "An ordinal model's thresholds are its intercepts, and cannot be left out. "
            "Remove the 0 or the -1 from the formula."
        )
    if not family.ranked and training.spec.offsets:
        raise OddsmithError(
            "A multinomial model has a linear predictor for each category, and one offset cannot "
            "say what to add to which. Remove offset(), or use its column as a predictor."
        )
    return solved(formula, training, chosen, choose_covariance(kind, training))
