"""What to call a model's mean and link, and how to write its numbers."""

from __future__ import annotations

from typing import NamedTuple

from oddsmith.core.record import Record
from oddsmith.families import Binomial, is_built_in
from oddsmith.models.categories.families import Categories
from oddsmith.results.text import figure, series, signed_sum  # noqa: F401  TRANSITIONAL

# The link and its inverse, with {} for the mean.
_LINKS = {
    "logit": ("log({0} / (1 − {0}))", "1 / (1 + exp(−η))"),
    "probit": ("Φ⁻¹({0})", "Φ(η)"),
    "cloglog": ("log(−log(1 − {0}))", "1 − exp(−exp(η))"),
    "cauchit": ("tan(π({0} − 1/2))", "1/2 + arctan(η)/π"),
    "log": ("log({0})", "exp(η)"),
    "identity": ("{0}", "η"),
    "inverse": ("1/{0}", "1/η"),
    "inverse_squared": ("1/{0}²", "1/√η"),
    "sqrt": ("√{0}", "η²"),
}


class Vocabulary(NamedTuple):
    """For the logit: p, log(p / (1 − p)), 1 / (1 + exp(−η)), the log odds and the odds."""

    symbol: str
    link: str
    # Empty where one linear predictor alone gives no mean.
    inverse: str
    # What the mean, η and exp(η) are. The last is None where it is nothing in particular.
    mean: str
    scale: str
    multiplied: str | None


def vocabulary(record: Record, position: int = 0) -> Vocabulary:
    """The words for a model, or with several categories for the coefficient at this position."""
    if isinstance(record.family, Categories):
        return _of_categories(record, record.family, position)
    outcome, name = record.outcome, record.link.name
    symbol, mean = "μ", f"the mean of {outcome}"
    if outcome.kind == "binary":
        symbol, mean = "p", f"the probability that {outcome}"
    elif isinstance(record.family, Binomial):
        symbol, mean = "p", f"the mean of {outcome}"
        if outcome.kind == "successes":
            mean = f"one trial's probability of what {outcome.name} counts"
    known = name if is_built_in(record.link) else ""
    link, inverse = _LINKS.get(known, ("g({0})", "g⁻¹(η)"))
    link, short = link.format(symbol), "the probability" if symbol == "p" else "the mean"
    scale = {"logit": "the log odds", "identity": short}.get(known, link)
    multiplied = {"logit": "the odds", "log": short, "cloglog": "the cumulative hazard"}.get(known)
    return Vocabulary(symbol, link, inverse, mean, scale, multiplied)


def _of_categories(record: Record, family: Categories, position: int) -> Vocabulary:
    which = int((record.parameters.places == position).any(axis=1).argmax())
    odds = "those odds" if record.link.name == "logit" else None
    if not family.ranked:
        own, reference = family.levels[which + 1], family.levels[0]
        link = f"log(P({own}) / P({reference}))"
        return Vocabulary("", link, "", "", f"the log odds of {own} against {reference}", odds)
    link, inverse = (form.format("p") for form in _LINKS[record.link.name])
    if record.parameters.columns[position]:
        scale = "the log odds of being above any one category" if odds else "η"
        return Vocabulary("the chance of being above any one category", link, "", "", scale, odds)
    symbol = f"P(up to {family.levels[which]})"
    link = _LINKS[record.link.name][0].format(symbol)
    return Vocabulary(symbol, link, inverse, "", link, odds)
