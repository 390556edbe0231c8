"""`Fit.check`: which tests to run, what counts as a failure, and what to say about it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oddsmith.diagnostics import cautions, curvature, goodness_of_fit, moments
from oddsmith.diagnostics.check_table import Check, Finding
from oddsmith.diagnostics.explanations import explain_checks
from oddsmith.diagnostics.fitted_rows import NotApplicableError, Test
from oddsmith.diagnostics.outliers import worst_row
from oddsmith.diagnostics.residuals import Residuals
from oddsmith.errors import Advice, listing
from oddsmith.execution.progress import progress
from oddsmith.families import Binomial, NegativeBinomial
from oddsmith.inference.covariance import residual_scale, robust_units
from oddsmith.results import text
from oddsmith.validation import calibration
from oddsmith.validation.outcomes import fitted_outcomes

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

# The most kinds of test that can apply to one model.
_MOST_KINDS = 8


class _Trial(NamedTuple):
    """A test, and what to say if it fails."""

    test: Test
    message: str
    term: str | None = None
    # Where a robust covariance repairs the harm, the finding without its harm and remedy.
    of_variance: str | None = None
    # Whether it holds only if the family's distribution does, which a robust fit does not claim.
    needs_distribution: bool = False


def check(fit: FittedModel, alpha: float) -> Check:
    """Run every test that applies. They share `alpha` equally, as do the terms within one."""
    review, groups = _Review(fit, alpha), []
    with progress("Checking", len(kinds := review.kinds())) as advance:
        for kind in kinds:
            with suppress(NotApplicableError):
                if trials := [trial for trial in kind() if not math.isnan(trial.test.p_value)]:
                    groups.append(trials)
            advance()
    findings = list(cautions.about_estimates(fit))
    if review.models_risk:
        findings += cautions.about_poisson_risks(fit, review.fitted)
    findings += _distinct(
        [_judge(review, trial, alpha / len(groups) / len(own)) for own in groups for trial in own]
    )
    findings += cautions.about_data(fit, review.residuals, review.is_overdispersed)
    title = f"Checks of {' '.join(fit.formula.split())}"
    table = Check(findings, title, list(_notes(fit, findings, alpha)))
    return table.explained_by(partial(explain_checks, alpha))


def _judge(review: _Review, trial: _Trial, threshold: float) -> Finding:
    test = trial.test
    finding = Finding(test.name, trial.term, test.statistic, test.df, test.p_value)
    if test.p_value >= threshold:
        return finding
    if trial.of_variance and review.fit.record.robust:
        words = f"{trial.of_variance}. The robust covariance allows for that."
        return finding._replace(verdict="caution", message=words)
    if trial.needs_distribution and review.claims_only_mean:
        words = f"{trial.message} The estimates and their robust covariance may be sound even so."
        return finding._replace(verdict="caution", message=words)
    return finding._replace(verdict="problem", message=trial.message)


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
    if fit.record.robust:
        yield "The tests of the link and of linearity allow for the robust covariance."
    elif "weights" in fit.record.spec.arguments and any(row.verdict != "ok" for row in tested):
        yield Advice(
            "These tests take weights as precisions, so sampling weights can raise false alarms. "
            'With those, use cov="HC1".',
            cov="HC1",
        )


class _Review:
    def __init__(self, fit: FittedModel, alpha: float) -> None:
        fit.require("working_weights", "Checking a model")
        self.fit, self.alpha, self.family = fit, alpha, fit.family
        self.training, self.solution = fit.require_data("Checking a model")
        self.residuals = Residuals(self.training.encoded, self.solution, residual_scale(fit))
        self.fitted, self.units = self.residuals.fitted, robust_units(fit)

    def kinds(self) -> list[Callable[[], Iterator[_Trial]]]:
        """The tests that can say something. Those that trust the variance need it to be right."""
        of_mean = [self.linearity, self.link, self.exposure]
        if self.models_risk:
            return of_mean
        if self.is_overdispersed:
            squares = np.square(self.fitted.pearson)
            is_one_row = squares.max() > (self.fitted.total(squares) - self.fitted.df_resid) / 2
            return [*[self.outlier] * int(is_one_row), self.overdispersion, self.zeros, *of_mean]
        of_spread = [self.overdispersion, self.zeros, self.variance]
        of_fit = [] if self.claims_only_mean else [self.patterns, self.calibration]
        return [*of_mean, *of_fit, *of_spread, self.outlier]

    @cached_property
    def claims_only_mean(self) -> bool:
        """Whether the fit is robust, unless to independent yes/no rows, whose mean says it all."""
        is_plain = self.fitted.is_binary and not np.any(self.fitted.weights != 1)
        return bool(self.fit.record.robust and (self.training.clusters or not is_plain))

    @cached_property
    def models_risk(self) -> bool:
        """Whether a count family is being used on a yes/no outcome, as for risk ratios."""
        fitted = self.fitted
        if not self.family.counts or isinstance(self.family, Binomial) or not len(fitted):
            return False
        if fitted.may_be_survival:
            return True
        # Rare counts are all 0 or 1 by chance, unless many larger ones were to be expected.
        larger = -np.expm1(-fitted.mu) - fitted.mu * np.exp(-fitted.mu)
        is_binary = not np.any(fitted.y * (1 - fitted.y))
        return is_binary and (self.fit.record.outcome.event is not None or fitted.total(larger) > 6)

    @cached_property
    def _spread(self) -> Test | None:
        with suppress(NotApplicableError):
            return None if self.models_risk else moments.overdispersion(self.fitted)
        return None

    @property
    def is_overdispersed(self) -> bool:
        return self._spread is not None and self._spread.p_value < self.alpha / _MOST_KINDS

    @cached_property
    def _scaled(self) -> bool:
        """Whether the tests of the mean must estimate the dispersion."""
        if self.fitted.may_be_survival and not self.family.estimates_dispersion:
            return False  # early events make Pearson's statistic huge under a correct model
        if self.family.estimates_dispersion or self.is_overdispersed or self.models_risk:
            return not self.fitted.is_binary or bool(np.any(self.fitted.weights != 1))
        return self.family.counts and not self.fitted.has_whole_counts

    def overdispersion(self) -> Iterator[_Trial]:
        if (test := self._spread) is None:
            return
        remedy: str = Advice(
            'family="negative_binomial" or "quasipoisson"', family="negative_binomial"
        )
        if isinstance(self.family, Binomial):
            remedy = Advice('family="quasibinomial"', family="quasibinomial")
        elif isinstance(self.family, NegativeBinomial):
            remedy = "leaving theta to be estimated"
        found = (
            f"The counts vary more than the {self.family.name} family allows (Pearson's statistic "
            f"is {text.number(test.estimate, 3)} times its degrees of freedom)"
        )
        message = (
            f"{found}, so the standard errors are too small. Look for a missing term; failing "
            "that, try " + remedy + "."
        )
        if "weights" in self.fit.record.spec.arguments and not isinstance(self.family, Binomial):
            message += Advice(
                " If the weights count repeated rows, give them as frequency= instead.",
                frequency=None,
            )
        yield _Trial(test, message, of_variance=found)

    def linearity(self) -> Iterator[_Trial]:
        schema = self.fit.record.spec.schema
        for score in curvature.linearity_scores(self.fitted, schema, self.units):
            term, test = score.name, score.test(self.fitted, self._scaled)
            message = (
                f"The effect of {term} is not a straight line on the {self.fit.link.name} scale. "
                f"Try ns({term}, 3) in its place, or a transform."
            )
            yield _Trial(test._replace(name="linearity"), message, term)

    def link(self) -> Iterator[_Trial]:
        score = curvature.link_score(self.fitted, self.units)
        name, links = self.fit.link.name, ["log", "identity", "sqrt", "inverse"]
        if isinstance(self.family, Binomial):
            links = ["logit", "cloglog", "probit"]
        last = f"; then try another link ({listing(other for other in links if other != name)})"
        if name == "log" and np.ptp(self.fitted.offset):  # which no other link makes a rate of
            last = ""
        message = (
            f"The response bends away from the {name} link at high or low predictions. Mend any "
            f"curved term first, and look for an interaction{last}."
        )
        yield _Trial(score.test(self.fitted, self._scaled), message)

    def exposure(self) -> Iterator[_Trial]:
        score = curvature.exposure_score(self.fitted, self.units)
        message = (
            "The mean count is not in proportion to the exposure. Add the exposure's logarithm "
            "as a predictor, or look for what sets the large exposures apart."
        )
        yield _Trial(score.test(self.fitted, self._scaled), message)

    def zeros(self) -> Iterator[_Trial]:
        test, observed, expected = moments.excess_zeros(self.fitted)
        advice = (
            "Overdispersion alone can do this: allow for it, and check again."
            if self.is_overdispersed
            else "Some rows may be unable to have any count. Model whether the response is zero "
            "by logistic regression, apart from its size."
        )
        message = (
            f"The response is zero in {text.count(observed, 'row')}, where the model expects "
            f"{text.number(expected, 3)}. {advice}"
        )
        yield _Trial(test, message, needs_distribution=True)

    def variance(self) -> Iterator[_Trial]:
        if not self.family.estimates_dispersion or self.fitted.is_binary:
            return
        test = curvature.variance_trend(self.fitted)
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
            f"{'' if isinstance(self.family, Binomial) else families}.",
            cov="HC3",
        )
        yield _Trial(test, message, of_variance=found)

    def patterns(self) -> Iterator[_Trial]:
        patterns = goodness_of_fit.patterns_of(self.fitted)
        test = goodness_of_fit.quick_test(patterns)
        if test.statistic < 0 and not self.fitted.is_binary:
            quasi = "quasibinomial" if isinstance(self.family, Binomial) else "quasipoisson"
            found = f"The counts lie closer to the fit than the {self.family.name} family expects"
            message: str = Advice(
                f'{found}, so the standard errors may be too large. Try family="{quasi}".',
                family=quasi,
            )
            yield _Trial(test, message, of_variance=found)
        else:
            message = (
                f"The counts in the {len(patterns):,} covariate patterns do not match the fit. "
                "Look for a missing interaction or curve, or try another link."
            )
            yield _Trial(test, message)

    def calibration(self) -> Iterator[_Trial]:
        if not isinstance(self.family, Binomial) or self.family.estimates_dispersion:
            return
        outcomes = fitted_outcomes(self.training.encoded, self.solution)
        groups = calibration.Groups.of(outcomes, 10)  # as `Fit.hosmer_lemeshow` has by default
        test, is_valid = calibration.hosmer_lemeshow(
            groups, is_new=not self.training.spec.schema.terms
        )
        if is_valid:
            table = calibration.calibration_table(groups, 1.0, 1.0)
            seen, said = table["observed"], table["predicted"]
            worst = np.nanargmax(table["size"] * (seen - said) ** 2 / (said * (1 - said)))
            message = Advice(
                f"The probabilities are off: where the model predicts {said[worst]:.1%}, "
                f"{seen[worst]:.1%} is observed. See calibration(), and look for a missing "
                "curve or interaction.",
                show="calibration",
            )
            yield _Trial(test, message)

    def outlier(self) -> Iterator[_Trial]:
        test, row = worst_row(self.residuals)
        message = (
            f"The response in {cautions.row_name(self.training, row)} is too far from its "
            "prediction to be chance. See whether it was recorded rightly, and whether the "
            "estimates change without it."
        )
        yield _Trial(test, message, needs_distribution=True)
