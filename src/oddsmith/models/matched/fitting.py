"""Fit a conditional logistic regression from a formula with strata()."""

from __future__ import annotations

from typing import Any

from oddsmith.data import Source
from oddsmith.design.prepare import prepare, prepare_again
from oddsmith.errors import OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.families import Binomial, Family, Link, resolve_family, resolve_link
from oddsmith.fit import Fit
from oddsmith.formula import Call, Chain, Node
from oddsmith.formula.special_terms import split_formula
from oddsmith.inference.covariance import choose_covariance, kind_of
from oddsmith.models.matched.model import MatchedModel


@computing()
def fit_matched(
    formula: str,
    source: Source,
    *,
    family: str | Family | None = None,
    link: str | Link | None = None,
    event: object = None,
    cov: str | None = None,
    **arguments: Any,
) -> Fit:
    """What `om.glm` does when the formula has strata()."""
    _check_family(family, link)
    split = split_formula(formula)
    labels = {"strata": _crossing(split.special["strata"])}
    # The sets serve as the clusters of a robust covariance.
    kind = kind_of(cov, arguments.get("cluster", None if cov == "model" else labels))
    training = prepare(
        split.fixed,
        source,
        Binomial(),
        event,
        arguments,
        labels=labels,
        in_memory="Conditional logistic regression",
    )
    if not training.spec.schema.intercept:
        # The sets have intercepts whatever the formula says, so factors need their contrasts.
        training = prepare_again(training, f"{split.fixed} + 1")
    choice = choose_covariance(kind, training)
    if choice.reason:
        choice = choice._replace(kind=None)  # the one that suits the number of sets
    return Fit(MatchedModel.estimate(formula, training, choice))


def _check_family(family: Any, link: Any) -> None:
    chosen = Binomial() if family is None else resolve_family(family)
    chosen_link = resolve_link(link, chosen)
    if type(chosen) is not Binomial or chosen_link.name != "logit":
        raise OddsmithError(
            "strata() asks for conditional logistic regression, which is for the binomial family "
            f"with the logit link, not {chosen.name} with the {chosen_link.name} link. For an "
            "intercept in each stratum, use factor(stratum)."
        )


def _crossing(terms: list[Node]) -> str:
    """The expression a:b for the combinations of all that the strata() terms name."""
    parts: list[Node] = []
    for term in terms:
        assert isinstance(term, Call)
        is_arithmetic = (isinstance(c, Chain) and c.rest[0][0] in "+-*/" for c in term.children)
        if not term.children or any(key for key, _ in term.arguments) or any(is_arithmetic):
            raise term.place.error(
                "strata() takes the columns that name the matched set, with commas between them, "
                "as in strata(set) or strata(centre, pair)."
            )
        parts += term.children
    return ":".join(part.text for part in parts)
