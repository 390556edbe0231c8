"""`Fit.check`: which tests to run, what counts as a failure, and what to say about it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.core.model import FittedModel
from oddsmith.diagnostics import cautions, count_tests, goodness_of_fit
from oddsmith.diagnostics.check_table import Check, Finding
from oddsmith.diagnostics.influence import worst_row
from oddsmith.diagnostics.residuals import Residuals
from oddsmith.diagnostics.score_tests import ScoreTests, variance_trend
from oddsmith.errors import Advice, NotApplicableError, listing
from oddsmith.execution.progress import progress
from oddsmith.inference.named_tests import Test
from oddsmith.results import text
from oddsmith.validation.calibration import Groups
from oddsmith.validation.reading import outcomes_of

# The most kinds of test that can apply to one model.
_MOST_KINDS = 8
_ZERO_MODELS = Advice(
    'Try zero_inflation="~ 1", or hurdle="~ 1" to model all the zeros apart from the other '
    "counts. Either formula can have terms.",
    zero_inflation="~ 1",
    hurdle="~ 1",
)


class _Result(NamedTuple):
    """A test, and what to say if it fails."""

    test: Test
    message: str
    # What to say instead, if it is a fault that a robust covariance allows for.
    if_robust: str | None = None
    # Whether it holds only if the family's distribution does, which a robust fit does not claim.
    needs_distribution: bool = False


def check(fit: FittedModel, alpha: float) -> Check:
    """Run every test that applies. They share `alpha` equally, as do the terms within one."""
    checks, groups = _Checks(fit, alpha), []
    with progress("Checking", len(kinds := checks.kinds())) as advance:
        for kind in kinds:
            with suppress(NotApplicableError):
                if results := [result for result in kind() if not math.isnan(result.test.p_value)]:
                    groups.append(results)
            advance()
    findings = list(cautions.about_estimates(fit))
    if checks.models_risk:
        findings.append(cautions.about_poisson_risks(fit, checks.fitted))
    findings += _distinct(
        [_judge(checks, result, alpha / len(groups) / len(own)) for own in groups for result in own]
    )
    findings += cautions.about_data(fit, checks.residuals, checks.is_overdispersed)
    title = f"Checks of {' '.join(fit.formula.split())}"
    return Check(findings, title, list(_notes(fit, findings, alpha)), alpha)


def _judge(checks: _Checks, result: _Result, threshold: float) -> Finding:
    test = result.test
    finding = Finding(
        test.kind.name, test.term, test.statistic, test.df, test.p_value, basis=test.kind
    )
    if test.p_value >= threshold:
        return finding
    if result.if_robust and checks.is_robust:
        words = f"{result.if_robust}. The robust covariance allows for that."
        return finding._replace(verdict="caution", message=words)
    if result.needs_distribution and checks.claims_only_mean:
        words = f"{result.message} The estimates and their robust covariance may be sound even so."
        return finding._replace(verdict="caution", message=words)
    return finding._replace(verdict="problem", message=result.message)


def _distinct(findings: list[Finding]) -> list[Finding]:
    """Each test once. In a small table, tests of different names can be the same test.

    With three groups, for one, the link, linearity, Pearson and Hosmer–Lemeshow tests coincide.
    """
    kept: list[Finding] = []
    # Of several names the one that fails is kept, or else the one that users look for.
    for row in sorted(findings, key=lambda f: (f.verdict == "ok", f.check != "overdispersion")):
        if not any(_is_same_test(row, other) for other in kept):
            kept.append(row)
    return [row for row in findings if row in kept]


def _is_same_test(one: Finding, other: Finding) -> bool:
    if one.check == other.check:  # the linearity of different terms
        return False
    numbers = np.array([(abs(row.statistic), row.df) for row in (one, other)], float)
    # A normal score and its square are one test on 1 df.
    if math.isnan(one.df) != math.isnan(other.df):
        numbers = np.array([(s * s, 1.0) if math.isnan(df) else (s, df) for s, df in numbers])
    return np.allclose(numbers[0], numbers[1], rtol=1e-6, atol=1e-10, equal_nan=True)


def _notes(fit: FittedModel, findings: list[Finding], alpha: float) -> Iterator[str]:
    tested = [finding for finding in findings if not math.isnan(finding.p_value)]
    if not tested:
        yield "The model leaves nothing to test it against."
        return
    if not any(finding.verdict == "problem" for finding in findings):
        other = "other " if any(finding.verdict == "caution" for finding in findings) else ""
        yield f"No {other}problem was found. That is no proof, least of all with few data."
    elif fit.nobs >= 50_000:
        yield "With so many rows, even a fault too small to matter is found."
    if any(finding.verdict == "ok" and finding.p_value < alpha for finding in tested):
        yield (
            f"Among {len(tested):,} tests a p-value can be small by chance, so each must be well "
            f"below {alpha:g} to count."
        )
    if any(finding.check == "outlier" for finding in tested):
        yield "The outlier's p-value is a Bonferroni bound, which allows for the number of rows."
    if not fit.covariance.allows_likelihood:
        yield "The tests of the link and of linearity allow for the robust covariance."
    elif "weights" in fit.record.spec.arguments and any(row.verdict != "ok" for row in tested):
        yield Advice(
            "These tests take weights as precisions, so sampling weights can raise false alarms. "
            'With those, use cov="HC1".',
            cov="HC1",
        )


class _Checks:
    """The tests of one fit. Each method gives the results of one kind of test."""

    def __init__(self, fit: FittedModel, alpha: float) -> None:
        fit.require("working_weights", "Checking a model")
        self.fit, self.alpha, self.family = fit, alpha, fit.family
        self.residuals = Residuals(fit, "Checking a model")
        self.fitted, self.is_robust = self.residuals.fitted, not fit.covariance.allows_likelihood
        has_event = fit.record.outcome.event is not None
        self.models_risk = self.fitted.may_be_survival or self.fitted.models_risk(has_event)
        self.scores = ScoreTests(fit, self.fitted, self._estimates_dispersion())

    def kinds(self) -> list[Callable[[], Iterator[_Result]]]:
        """The tests that can say something. Those that trust the variance need it to be right."""
        of_mean = [self.linearity, self.link, self.exposure]
        if self.models_risk or self.fit.covariance.survey:
            return of_mean
        if self.is_overdispersed:
            excess = self.fitted.pearson_chi2 - self.fitted.df_resid
            is_one_row = np.square(self.fitted.pearson).max() > excess / 2
            return [*[self.outlier] * int(is_one_row), self.overdispersion, self.zeros, *of_mean]
        of_variance = [self.overdispersion, self.zeros, self.variance]
        of_fit = [] if self.claims_only_mean else [self.patterns, self.calibration]
        return [*of_mean, *of_fit, *of_variance, self.outlier]

    @cached_property
    def claims_only_mean(self) -> bool:
        """Whether the fit is robust, unless to single trials, whose mean fixes the rest."""
        is_plain = self.fitted.is_binary and not self.fitted.is_weighted
        return self.is_robust and bool(self.fit.covariance.n_clusters or not is_plain)

    @cached_property
    def _overdispersion(self) -> Test | None:
        with suppress(NotApplicableError):
            is_moot = self.models_risk or self.fit.covariance.survey
            return None if is_moot else count_tests.overdispersion(self.fitted)
        return None

    @property
    def is_overdispersed(self) -> bool:
        test = self._overdispersion
        return test is not None and test.p_value < self.alpha / _MOST_KINDS

    def _estimates_dispersion(self) -> bool:
        """Whether the tests of the mean must estimate the dispersion."""
        if self.fitted.may_be_survival and not self.family.estimates_dispersion:
            return False  # early events make Pearson's statistic huge under a correct model
        if self.family.estimates_dispersion or self.is_overdispersed or self.models_risk:
            return not self.fitted.is_binary or self.fitted.is_weighted
        return self.family.counts and not self.fitted.has_whole_counts

    def overdispersion(self) -> Iterator[_Result]:
        if (test := self._overdispersion) is None:
            return
        remedy: str = Advice(
            'family="negative_binomial" or "quasipoisson"', family="negative_binomial"
        )
        if self.family.has_trials:
            remedy = Advice('family="quasibinomial"', family="quasibinomial")
        elif self.family.theta is not None:
            remedy = "leaving theta to be estimated"
        ratio = self.fitted.pearson_chi2 / self.fitted.df_resid
        found = (
            f"The counts vary more than the {self.family.name} family allows (Pearson's statistic "
            f"is {text.number(ratio, 3)} times its degrees of freedom)"
        )
        message = (
            f"{found}, so the standard errors are too small. Look for a missing term; failing "
            "that, try " + remedy + "."
        )
        if "weights" in self.fit.record.spec.arguments and not self.family.has_trials:
            message += Advice(
                " If the weights count repeated rows, give them as frequency= instead.",
                frequency=None,
            )
        yield _Result(test, message, if_robust=found)

    def linearity(self) -> Iterator[_Result]:
        for test in self.scores.linearity():
            message = (
                f"The effect of {test.term} is not a straight line on the {self.fit.link.name} "
                f"scale. Try ns({test.term}, 3) in its place, or a transform."
            )
            yield _Result(test, message)

    def link(self) -> Iterator[_Result]:
        name, links = self.fit.link.name, ["log", "identity", "sqrt", "inverse"]
        if self.family.has_trials:
            links = ["logit", "cloglog", "probit"]
        last = f"; then try another link ({listing(other for other in links if other != name)})"
        if self.fit.link.is_log and np.ptp(self.fitted.offset):  # no other link gives rates
            last = ""
        message = (
            f"The response bends away from the {name} link at high or low predictions. Mend any "
            f"curved term first, and look for an interaction{last}."
        )
        yield _Result(self.scores.link(), message)

    def exposure(self) -> Iterator[_Result]:
        message = (
            "The mean count is not in proportion to the exposure. Add the exposure's logarithm "
            "as a predictor, or look for what sets the large exposures apart."
        )
        yield _Result(self.scores.exposure(), message)

    def zeros(self) -> Iterator[_Result]:
        test, observed, expected = count_tests.excess_zeros(self.fitted)
        message = (
            f"The response is zero in {text.count(observed, 'row')}, where the model expects "
            f"{text.number(expected, 3)}. "
        )
        if self.is_overdispersed:
            message += "Overdispersion alone can do this: allow for it, and check again. "
        message += "Some rows may be unable to have any count. "
        if self.family.has_trials:
            message += "Model the zeros apart from the other counts, by logistic regression."
        else:
            message += _ZERO_MODELS
        yield _Result(test, message, needs_distribution=True)

    def variance(self) -> Iterator[_Result]:
        if not self.family.estimates_dispersion or self.fitted.is_binary:
            return
        test = variance_trend(self.fitted)
        side, power = ("high", "higher") if test.statistic > 0 else ("low", "lower")
        families = (
            f", or a family whose variance is a {power} power of the mean (0 for gaussian, 1 for "
            "quasipoisson, 1 to 2 for tweedie, 2 for gamma, 3 for inverse_gaussian)"
        )
        found = (
            f"The response varies more at {side} means than the {self.family.name} family assumes"
        )
        message = Advice(
            f'{found}, so the standard errors may be wrong. Try cov="HC3"'
            f"{'' if self.family.has_trials else families}.",
            cov="HC3",
        )
        yield _Result(test, message, if_robust=found)

    def patterns(self) -> Iterator[_Result]:
        patterns = goodness_of_fit.patterns_of(self.fitted)
        test = goodness_of_fit.quick_test(patterns)
        if test.statistic < 0 and not self.fitted.is_binary:
            quasi = "quasibinomial" if self.family.has_trials else "quasipoisson"
            found = f"The counts lie closer to the fit than the {self.family.name} family expects"
            message: str = Advice(
                f'{found}, so the standard errors may be too large. Try family="{quasi}".',
                family=quasi,
            )
            yield _Result(test, message, if_robust=found)
        else:
            message = (
                f"The counts in the {len(patterns):,} covariate patterns do not match the fit. "
                "Look for a missing interaction or curve, or try another link."
            )
            yield _Result(test, message)

    def calibration(self) -> Iterator[_Result]:
        if not self.family.has_trials or self.family.estimates_dispersion:
            return
        groups = Groups.of(outcomes_of(self.fit, None, {}), 10)  # as in `Fit.hosmer_lemeshow`
        test, is_valid = groups.hosmer_lemeshow()
        if is_valid:
            size, predicted, observed = groups.means
            worst = np.nanargmax(size * (observed - predicted) ** 2 / predicted / (1 - predicted))
            message = Advice(
                f"The probabilities are off: where the model predicts {predicted[worst]:.1%}, "
                f"{observed[worst]:.1%} is observed. See calibration(), and look for a missing "
                "curve or interaction.",
                show="calibration",
            )
            yield _Result(test, message)

    def outlier(self) -> Iterator[_Result]:
        test, row = worst_row(self.residuals)
        message = (
            f"The response in {cautions.row_name(self.residuals.training, row)} is too far from "
            "its prediction to be chance. See whether it was recorded rightly, and whether the "
            "estimates change without it."
        )
        yield _Result(test, message, needs_distribution=True)
