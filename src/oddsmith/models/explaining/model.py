"""`Fit.explain`: a model's three components, its equation, and how it was found."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from oddsmith.design.schema import INTERCEPT
from oddsmith.families import Binomial, is_built_in
from oddsmith.inference.significance import Method
from oddsmith.models import describing
from oddsmith.models.explaining.coefficients import Reader
from oddsmith.models.explaining.hypotheses import Procedure
from oddsmith.models.explaining.iterations import iterations
from oddsmith.models.explaining.vocabulary import figure, series, signed_sum, vocabulary
from oddsmith.models.testing import HypothesisTests
from oddsmith.present import text
from oddsmith.present.explanation import Equation, Explanation

_MOST_WRITTEN = 30
_MOST_READ = 12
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


def explain(fit: HypothesisTests, term: str | None) -> Explanation:
    """Every section that applies."""
    sections = {
        "Cautions": describing.notes(fit),
        "Random component": _random_component(fit),
        "Linear predictor": _linear_predictor(fit),
        "Link": _link(fit),
        "Fitted equation": _fitted_equation(fit),
        "Coefficients": _coefficients(fit, term),
        "Hypothesis": _hypothesis(fit),
        "Degrees of freedom": _degrees_of_freedom(fit),
        "Iterations": iterations(fit),
    }
    return Explanation(fit.summary().title, sections)


def _random_component(fit: HypothesisTests) -> Iterator[str]:
    record, family, words = fit.record, fit.family, vocabulary(fit.record)
    name = family.name if is_built_in(family) else ""
    law, variance = _FAMILIES.get(name, (f"is from your own family, {family.name}", "V({0})"))
    variance = "φ" * (not name and family.estimates_dispersion) + variance
    variance = variance.format(words.symbol, family.settings().get("power"))
    is_grouped = isinstance(family, Binomial) and " out of " in record.outcome
    if name == "binomial" and " = " in record.outcome:
        law = "is yes or no: a binomial count in one trial, or Bernoulli variable"
    subject = "each response"
    if is_grouped:
        subject = f"each count of {record.outcome} trials"
    spread = f"the variance is {variance}"
    if is_grouped:
        spread = f"a count in n trials has mean np and variance n·{variance}"
    yield f"In this model, {subject} {law}. If {words.symbol} is {words.mean}, {spread}."
    if family.estimates_dispersion and fit.df_resid:
        symbol = "σ²" if name == "gaussian" else "The dispersion φ"
        source = "the residual sum of squares" if name == "gaussian" else "Pearson's statistic"
        yield f"{symbol} is estimated as {figure(fit.dispersion)}: {source} over its df."
    if fit.theta is not None:
        how = "estimated as" if family.extra_parameters else "fixed at"
        yield f"θ is {how} {figure(fit.theta)}. The larger it is, the closer this is to a Poisson."
    if "weights" in record.recipe.arguments:
        yield "A row of weight w counts w times as much, as if its variance were divided by w."
    if "frequency" in record.recipe.arguments:
        yield "A row of frequency k stands for k observations."
    robust = record.robust
    if robust and robust.n_clusters:
        yield f"Rows with the same {robust.cluster} may be related; the clusters are independent."
    else:
        yield "The observations are taken to be independent."
    if robust:
        yield (
            f"The covariance is {robust}. So the variance above only weights the rows: the "
            "standard errors come from the residuals, and in large samples hold regardless."
        )


def _terms(fit: HypothesisTests) -> list[str]:
    """What each of the first coefficients multiplies."""
    return ["" if name == INTERCEPT else name for name in fit.names[:_MOST_WRITTEN]]


def _fixed_parts(fit: HypothesisTests) -> list[str]:
    recipe = fit.record.recipe
    parts = list(recipe.offsets)
    if "offset" in recipe.arguments:
        parts.append(recipe.arguments["offset"] or "offset")
    if "exposure" in recipe.arguments:
        parts.append(f"log({recipe.arguments['exposure'] or 'exposure'})")
    return parts


def _completed(fit: HypothesisTests, written: str) -> str:
    unwritten = len(fit.names) - _MOST_WRITTEN
    parts = [written] * bool(fit.names) + [f"… ({unwritten:,} more)"] * (unwritten > 0)
    return " + ".join([*parts, *_fixed_parts(fit)]) or "0"


def _linear_predictor(fit: HypothesisTests) -> Iterator[str]:
    schema = fit.record.recipe.schema
    subscripts = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    numbered = enumerate(_terms(fit), 1 - schema.intercept)
    products = (f"β{str(k).translate(subscripts)}{name and '·'}{name}" for k, name in numbered)
    yield "The variables act through one sum, in which the βs are to be estimated:"
    yield Equation(f"η = {_completed(fit, ' + '.join(products))}")
    said = []
    plain = [p for p in schema.predictors if p.levels and p.contrast == "treatment"]
    if plain:
        label, level = plain[0].label, plain[0].levels[-1]
        said.append(f"A column such as {label}[{level}] is 1 where {label} is {level}, and else 0.")
    if references := schema.references:
        levels = series(f"{level} for {name}" for name, level in references.items())
        said.append(f"Levels are compared with a reference level: {levels}.")
    coded = [p for p in schema.predictors if p.levels and p.contrast != "treatment"]
    said += [f"{p.label} is coded by {p.contrast} contrasts." for p in coded]
    if any(len(term) > 1 for term in schema.terms):
        said.append("A colon marks an interaction: the product of the columns on either side.")
    if fixed := _fixed_parts(fit):
        said.append(f"The offset, {' + '.join(fixed)}, is added with no coefficient to estimate.")
    if said:
        yield " ".join(said)


def _link(fit: HypothesisTests) -> Iterator[str]:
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


def _fitted_equation(fit: HypothesisTests) -> Iterator[str]:
    aliased = set(fit.record.estimates.aliased.tolist())
    pairs = enumerate(zip(fit.coef, _terms(fit), strict=False))
    written = signed_sum((pair for k, pair in pairs if k not in aliased), 6)
    yield Equation(f"{vocabulary(fit.record).link} = {_completed(fit, written)}")
    if fit.separation:
        yield (
            "No equation with finite coefficients fits best. This is the limit that ever better "
            "ones approach" + ", with ? where they do not agree." * ("?" in written)
        ).removesuffix(".") + "."
    if aliased:
        yield f"It leaves out what is aliased: {series(fit.aliased)}."


def _coefficients(fit: HypothesisTests, term: str | None) -> Iterator[str]:
    chosen = np.arange(len(fit.names)) if term is None else fit.columns_named(term)
    yield from map(Reader(fit).read, chosen[:_MOST_READ].tolist())
    if len(chosen) > _MOST_READ:
        following = fit.names[chosen[_MOST_READ]]
        yield f"There are {len(chosen) - _MOST_READ:,} more. Name one, as in term={following!r}."


def _hypothesis(fit: HypothesisTests) -> Iterator[str]:
    record, df = fit.record, fit.rank - fit.record.has_constant
    if df < 1:
        yield "The model has no terms to test."
        return
    null = "but the intercept is 0, so that no variable matters" if record.has_constant else "is 0"
    yield (
        f"The null hypothesis is that every coefficient {null}. The alternative is that at least "
        "one of them is not 0."
    )
    if record.robust or record.method == "firth":
        test = fit.test()
        procedure, row = Procedure.of(fit, fit.tester(None, "A test").method), test.to_dicts()[0]
    else:
        # The two deviances are known, even of a saved model, so no refit is needed.
        method, rise = Method("lr", fit.df_test), max(fit.null_deviance - fit.deviance, 0.0)
        scaled = rise / fit.dispersion if fit.dispersion > 0 else math.nan
        procedure, row = Procedure.of(fit, method), method.result(scaled, df)
    yield from procedure.statistic()
    yield " ".join([*procedure.working(row, fit.deviance), procedure.conclusion(row)])


def _degrees_of_freedom(fit: HypothesisTests) -> Iterator[str]:
    count, rank = text.count(fit.nobs, "observation"), text.count(fit.rank, "coefficient")
    if " out of " in fit.record.outcome:
        count += " (each is a group of trials)"
    if fit.separation:
        yield (
            f"There are {count} and {rank}. Leaving out the separated rows, and the coefficients "
            f"that only they decide, gives {fit.df_resid:,} residual df."
        )
    else:
        yield f"{count} less {rank} leave {fit.df_resid:,} residual df."
    if (df := fit.rank - fit.record.has_constant) > 0:
        yield f"The test above has {df:,} df: one for each estimated coefficient that it sets to 0."
