"""A model's random component and link, in words."""

from __future__ import annotations

from collections.abc import Iterator

from oddsmith.core.model import FittedModel
from oddsmith.explain.vocabulary import figure, series, vocabulary
from oddsmith.families import is_built_in
from oddsmith.models.categories.families import Categories
from oddsmith.results.explanation import Equation

# What is assumed of each response, and its variance at weight 1.
_FAMILIES = {
    "gaussian": ("has a normal distribution", "σ²"),
    "poisson": ("is a count with a Poisson distribution", "{0}"),
    "quasipoisson": ("is given no distribution, only a mean and a variance", "φ{0}"),
    "quasibinomial": ("is given no distribution, only a mean and a variance", "φ{0}(1 − {0})"),
    "negative_binomial": ("is a count with a negative binomial distribution", "{0} + {0}²/θ"),
    "gamma": ("is a positive amount with a gamma distribution", "φ{0}²"),
    "inverse_gaussian": ("is a positive amount with an inverse Gaussian distribution", "φ{0}³"),
    "tweedie": ("has a Tweedie distribution", "φ{0}^{1:g}"),
    "binomial": ("has a binomial distribution", "{0}(1 − {0})"),
}


def distribution(fit: FittedModel) -> Iterator[str]:
    """What is assumed of each response."""
    if isinstance(fit.family, Categories):
        order = ", in that order" * fit.family.ranked
        yield (
            f"In this model, each response is one of {series(fit.family.levels)}{order}. It has a "
            "multinomial distribution with one trial: a probability for each, and they sum to 1."
        )
        return
    record, family, words = fit.record, fit.family, vocabulary(fit.record)
    name = family.name if is_built_in(family) else ""
    law, variance = _FAMILIES.get(name, (f"is from your own family, {family.name}", "V({0})"))
    variance = "φ" * (not name and family.estimates_dispersion) + variance
    variance = variance.format(words.symbol, family.settings().get("power"))
    is_grouped = record.outcome.kind == "successes"
    if name == "binomial" and record.outcome.kind == "binary":
        law = "is yes or no: a binomial count in one trial, or Bernoulli variable"
    elif name == "binomial" and not is_grouped:
        law = "is the share of successes in a binomial count"
    subject, spread = "each response", f"the variance is {variance}"
    if is_grouped:
        subject = f"each count of {record.outcome} trials"
        spread = f"a count in n trials has mean np and variance n·{variance}"
    spread += ", over the row's weight" * ("weights" in record.spec.arguments)
    yield f"In this model, {subject} {law}. If {words.symbol} is {words.mean}, {spread}."
    if family.estimates_dispersion and fit.df_resid:
        symbol = "σ²" if name == "gaussian" else "The dispersion φ"
        source = "the residual sum of squares" if name == "gaussian" else "Pearson's statistic"
        yield f"{symbol} is estimated as {figure(fit.dispersion)}: {source} over its df."
    if fit.theta is not None:
        how = "estimated as" if family.extra_parameters else "fixed at"
        yield f"θ is {how} {figure(fit.theta)}. The larger it is, the closer this is to a Poisson."


def link(fit: FittedModel) -> Iterator[str]:
    """How the mean follows from the linear predictor."""
    if isinstance(fit.family, Categories):
        yield from _link_of_categories(fit, fit.family)
        return
    words, link = vocabulary(fit.record), fit.link
    if words.link == words.symbol:
        yield f"The link is the identity: {words.mean} is η itself."
    else:
        yield f"The {link.name} link{', g,' * (not is_built_in(link))} ties {words.symbol} to η:"
        yield Equation(f"{words.link} = η, so that {words.symbol} = {words.inverse}")
    remarks = {
        "logit": "p / (1 − p) is the odds, so η is the log odds.",
        "probit": "Φ is the standard normal distribution function.",
        "cloglog": "−log(1 − p) is the cumulative hazard, so η is its logarithm.",
    }
    said = [remarks[link.name]] if link.name in remarks else []
    if link.means == (0, 1):
        said.append(f"Whatever η is, {words.symbol} stays between 0 and 1.")
    elif link.name == "log":
        said.append(f"Adding to η multiplies {words.symbol}, which stays above 0.")
    if link.name == fit.family.canonical_link:
        said.append("This is the family's canonical link.")
    if said:
        yield " ".join(said)


def _link_of_categories(fit: FittedModel, family: Categories) -> Iterator[str]:
    first = family.levels[0]
    if not family.ranked:
        yield f"Each category k but {first} has its own η, which is its log odds against {first}:"
        yield Equation(f"log(P(k) / P({first})) = η(k), so that P(k) = exp(η(k)) / (1 + Σ exp(η))")
        return
    yield (
        f"The {fit.link.name} link acts on the probability of each category or a lower one. Each "
        "category but the last has a threshold θ, and they all share η. For the first:"
    )
    yield Equation(f"{vocabulary(fit.record).link} = θ − η")
    yield "So a larger η makes the higher categories more likely."
