"""`explain` for the tests of a model's adequacy, and for tables that hold tests in passing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from oddsmith.explain.vocabulary import figure
from oddsmith.inference.explanations import (
    Procedure,
    Row,
    explain_by_row,
    verdict,
)
from oddsmith.results import text
from oddsmith.results.explanation import Explanation
from oddsmith.results.table import Table

_FITS = "the model gives the right mean and variance for every covariate pattern"
_PATTERNS = "the number of covariate patterns (rows, if not pooled) less the coefficients"
_CELLS = "the number of cells with a fitted count above 0, less the parameters that they determine"
_STRUCTURE = "the table has the model's structure"
_UNRELATED = "the outcome and the exposure are independent within every stratum"
_POOLED = "the squared sum over strata of observed less expected counts, relative to its variance"
_PAIRS = "(outcomes − 1) · (exposures − 1), if every level counts"
_SAME_RATIO = "every stratum has the same odds ratio"
_GAPS = "the sum over strata of (observed − expected)² / variance, at the common odds ratio"
_STRATA = "one less than the number of strata that say anything of it"
# Each test's null hypothesis, its statistic, and its degrees of freedom if it has any.
_TESTS = {
    "deviance": (
        _FITS,
        "twice the log-likelihood that would be gained by fitting each pattern perfectly",
        _PATTERNS,
    ),
    "Pearson": (_FITS, "the sum over patterns of (observed − expected)² / variance", _PATTERNS),
    "Osius-Rojek": (_FITS, "Pearson's statistic less its mean, over its standard deviation", ""),
    "Hosmer-Lemeshow": (
        "the predicted probabilities are right",
        "the sum of (observed − expected)² / expected, over events and non-events in groups of "
        "rising prediction",
        "the number of groups (but for any of certain outcome), less 2 on the fitted data",
    ),
    "link": (
        "the link is right, so that the square of the linear predictor would add nothing",
        "that of the score test for adding the square",
        "the one column that is added",
    ),
    "exposure": (
        "the mean count is in proportion to the exposure",
        "that of the score test for freeing the offset's coefficient from 1",
        "the one column that is added",
    ),
    "linearity": (
        "the effect of {} is a straight line on the link scale",
        "that of the score test for letting it bend as a natural spline",
        "the number of columns that the spline adds",
    ),
    "overdispersion": (
        "the counts vary no more than the family allows",
        "the sum of the squared Pearson residuals",
        "the residual df",
    ),
    "excess zeros": (
        "there are no more zeros than the model expects",
        "the zeros seen less those expected, over the standard deviation of that",
        "",
    ),
    "variance": (
        "the variance changes with the mean as the family says",
        "the trend of the squared Pearson residuals along the predictions, in standard errors",
        "",
    ),
    "outlier": (
        "every row follows the model",
        "the residual of the least likely row, on a standard scale",
        "",
    ),
    "likelihood ratio (G2)": (_STRUCTURE, "2 Σ observed · log(observed / fitted)", _CELLS),
    "Pearson (X2)": (_STRUCTURE, "Σ (observed − fitted)² / fitted", _CELLS),
    "Cochran-Mantel-Haenszel": (_UNRELATED, _POOLED, _PAIRS),
    "Cochran-Mantel-Haenszel, continuity corrected": (
        _UNRELATED,
        f"{_POOLED}, with the sum first moved 1/2 towards 0 if it is that far off",
        _PAIRS,
    ),
    "Breslow-Day": (_SAME_RATIO, _GAPS, _STRATA),
    "Breslow-Day, Tarone's correction": (
        _SAME_RATIO,
        f"{_GAPS}, less an allowance for how that ratio was estimated",
        _STRATA,
    ),
    "likelihood ratio of homogeneity": (
        "the association of the outcome and the exposure is the same in every stratum",
        "the deviance of the log-linear model with no three-way term",
        _CELLS,
    ),
    "information matrix": (
        "the model is right, so that the log-likelihood's curvature and the variance of its slope "
        "are two estimates of one matrix",
        "White's measure of the gap between the two",
        "the number of independent entries that are compared",
    ),
}
_STANDARDISED = "the excess of the squared residuals over their expectation, in standard errors"
# The numbers of `check` that are rules of thumb.
_MEASURES = {
    "influence": "the largest Cook's distance: how far one row moves the estimates",
    "collinearity": "the largest factor by which the other terms inflate one term's variance",
    "events per coefficient": "the count of the rarer outcome over the number of slopes",
}
_SOURCES = {
    "bootstrap": "its values in data simulated from the fitted model",
    "normal": "the normal distribution, or one with its skewness",
    "score": "a distribution with its own mean, variance and skewness",
    "F": "F, whose second df is what the residuals have left",
    "Bonferroni": "what the worst of so many rows would give",
}


def _test(name: str, row: Row) -> Iterator[str]:
    null, statistic, freedom = _TESTS[name]
    yield f"The null hypothesis is that {null.format(row.get('term'))}."
    if "expected" in row:
        yield f"There are {row['observed']:,.0f}, where it expects {figure(row['expected'])}."
    has_df = math.isfinite(row["df"])
    if name == "overdispersion" and not has_df:
        statistic = _STANDARDISED
    if math.isfinite(row["statistic"]):
        said = f"The statistic, {figure(row['statistic'])}, is {statistic}."
        said += f" Its df, {row['df']:,.0f}, is {freedom}." * bool(has_df and freedom)
        method = row.get("method", "none")
        yield said + f" It is set against {_SOURCES.get(method, 'χ²')}." * (method != "none")


def explain_diagnostics(table: Table) -> Explanation:
    """For `goodness_of_fit`, `link_test` and their kin."""
    sections: dict[str, Sequence[str]] = {}
    for row in table.to_dicts():
        name = row.get("test", "linearity")
        end = "There is no p-value." if math.isnan(row["p_value"]) else verdict(row["p_value"])
        sections[_heading(name, row)] = [*_test(name, {"method": "chi-squared", **row}), end]
    return Explanation(table.title or "Tests", {**sections, "Cautions": table.notes})


def explain_misspecification(row: Row, notes: Sequence[str]) -> Explanation:
    """For White's test."""
    name = "information matrix"
    said = [*_test(name, row), verdict(row["p_value"])] if row["df"] else []
    return Explanation("Misspecification", {_heading(name, row): said, "Cautions": notes})


def explain_checks(alpha: float, table: Table) -> Explanation:
    """For `Fit.check`, whose tests share one level."""
    sections = {
        "Level": [
            "Each p-value is the chance of a statistic at least as extreme if its null hypothesis "
            f"is true. The tests share a {100 * alpha:g}% chance of a false alarm, so with several "
            f"a p-value must be well below {alpha:g} to count."
        ]
    }
    for row in table.to_dicts():
        name, said = row["check"], []
        if name in _TESTS:
            outcome = "does not count" if row["verdict"] == "ok" else "counts"
            what = "Bonferroni bound on the p-value" if name == "outlier" else "p-value"
            p_value = f"The {what} is {text.p_value(row['p_value'])}, which {outcome} against it."
            said = [*_test(name, row), p_value]
        elif name in _MEASURES:
            said = [f"This is no test. {figure(row['statistic'])} is {_MEASURES[name]}."]
        sections[_heading(name, row)] = said + [row["message"]] * bool(row["message"])
    return Explanation(table.title, sections)


def _heading(name: str, row: Row) -> str:
    return name[0].upper() + name[1:] + (f": {row['term']}" if row.get("term") else "")


def explain_proportionality(procedure: Procedure, table: Table) -> Explanation:
    """For an ordinal model's `proportional_odds`."""
    hypothesis = (
        "Each row tests the null hypothesis that its terms have the same coefficients at every "
        "threshold, as the model assumes. The alternative lets those terms, and no others, differ."
    )
    return explain_by_row(procedure, hypothesis, table, table.to_dicts())
