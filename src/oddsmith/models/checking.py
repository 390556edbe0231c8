"""`Fit.check`: which tests to run, what counts as a failure, and what to say about it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oddsmith.diagnostics import calibration, curvature, goodness, moments
from oddsmith.diagnostics.collinearity import inflation_factors
from oddsmith.diagnostics.fitted import NotApplicableError, Test
from oddsmith.diagnostics.outcomes import fitted_outcomes
from oddsmith.diagnostics.outliers import worst_row
from oddsmith.diagnostics.residuals import Residuals
from oddsmith.errors import listing
from oddsmith.families import Binomial, NegativeBinomial
from oddsmith.formula import column_names, parse_expression
from oddsmith.models import describing
from oddsmith.present import text
from oddsmith.present.checks import Check, Finding

if TYPE_CHECKING:
    from oddsmith.models.core import FitCore


class _Trial(NamedTuple):
    """A test, and what to say if it fails."""

    test: Test
    message: str
    term: str | None = None


def check(fit: FitCore, alpha: float) -> Check:
    """Run every test that applies. They share `alpha` equally, as do the terms within one."""
    review = _Review(fit)
    spread = _attempt(review.overdispersion)
    # Overdispersion fails every test that trusts the family's variance, whatever else is right.
    review.is_overdispersed = any(trial.test.p_value < alpha / _MOST_KINDS for trial in spread)
    kinds = [review.linearity, review.link, review.zeros, review.variance]
    if not review.is_overdispersed:
        kinds += [review.patterns, review.calibration, review.outlier]
    groups = [group for group in (spread, *map(_attempt, kinds)) if group]
    findings = list(review.estimates())
    for group in groups:
        for test, message, term in group:
            failed = test.p_value < alpha / len(groups) / len(group)
            verdict = ("problem", message) if failed else ("ok", None)
            findings.append(
                Finding(test.name, term, test.statistic, test.df, test.p_value, *verdict)
            )
    findings += review.cautions()
    notes = []
    if not groups:
        notes.append("The model leaves nothing to test it against.")
    elif not any(finding.verdict == "problem" for finding in findings):
        notes.append("No problem was found. Few data can hide a fault, so this is no proof.")
    elif fit.nobs >= 50_000:
        notes.append("With so many rows, even a fault too small to matter is found.")
    if groups and (robust := fit.record.robust):
        notes.append(
            "These tests are of the model itself, and do not use the robust covariance."
            + " They take the rows to be independent, so clusters make their p-values too small."
            * bool(robust.n_clusters)
        )
    return Check(findings, f"Checks of {' '.join(fit.formula.split())}", notes)


def _attempt(kind: Callable[[], Iterator[_Trial]]) -> list[_Trial]:
    with suppress(NotApplicableError):
        return [trial for trial in kind() if not math.isnan(trial.test.p_value)]
    return []


_MOST_KINDS = 7


class _Review:
    def __init__(self, fit: FitCore) -> None:
        self.fit, self.schema, self.family = fit, fit.record.recipe.schema, fit.family
        self.training, self.solution = fit.workings("Checking a model")
        self.residuals = Residuals(self.training.encoded, self.solution, fit.dispersion)
        self.fitted = self.residuals.fitted
        self.is_overdispersed = False

    @cached_property
    def _scaled(self) -> bool:
        """Whether the tests of the mean must estimate the dispersion."""
        is_fractional = self.family.counts and not self.fitted.has_whole_counts
        return self.family.estimates_dispersion or self.is_overdispersed or is_fractional

    def _row(self, used: int) -> str:
        kept = self.training.kept
        return self.training.source.where(used if kept is None else int(kept[used]))

    def overdispersion(self) -> Iterator[_Trial]:
        test = moments.overdispersion(self.fitted)
        remedy = 'family="negative_binomial" or "quasipoisson"'
        if isinstance(self.family, Binomial):
            remedy = 'family="quasibinomial"'
        elif isinstance(self.family, NegativeBinomial):
            remedy = "leaving theta to be estimated"
        message = (
            f"The counts vary more than the {self.family.name} family allows (Pearson's statistic "
            f"is {text.number(test.estimate, 3)} times its degrees of freedom), so the model's "
            f"standard errors are too small. Look for a missing term; failing that, try {remedy}."
        )
        if "weights" in self.fit.record.recipe.arguments and not isinstance(self.family, Binomial):
            message += " If the weights count repeated rows, give them as frequency= instead."
        yield _Trial(test, message)

    def linearity(self) -> Iterator[_Trial]:
        for score in curvature.linearity_scores(self.fitted, self.schema):
            term = score.name
            message = (
                f"The effect of {term} is not a straight line on the {self.fit.link.name} scale. "
                f"Try ns({term}, 3) in its place, or a transform."
            )
            yield _Trial(
                score.test(self.fitted, self._scaled)._replace(name="linearity"), message, term
            )

    def link(self) -> Iterator[_Trial]:
        others = "cloglog, probit or logit" if isinstance(self.family, Binomial) else ""
        others = others or "log, identity, sqrt or inverse"
        others = listing(
            name for name in others.replace(" or", ",").split(", ") if name != self.fit.link.name
        )
        message = (
            f"The response bends away from the {self.fit.link.name} link at high or low "
            "predictions. Mend any curved term first, and look for an interaction; then try "
            f"another link ({others})."
        )
        yield _Trial(curvature.link_score(self.fitted).test(self.fitted, self._scaled), message)

    def zeros(self) -> Iterator[_Trial]:
        test, observed, expected = moments.excess_zeros(self.fitted)
        advice = (
            "Overdispersion alone can do this, so allow for it and check again."
            if self.is_overdispersed
            else "Some rows may be unable to have any count. Model whether the response is zero "
            "by logistic regression, apart from its size."
        )
        found = f"There are {text.count(observed, 'zero')}, where the model expects"
        yield _Trial(test, f"{found} {expected:,.1f}. {advice}")

    def variance(self) -> Iterator[_Trial]:
        if not self.family.estimates_dispersion or self.fitted.is_binary:
            return
        test = curvature.variance_trend(self.fitted)
        pace, power = ("faster", "higher") if test.statistic > 0 else ("more slowly", "lower")
        advice = (
            f"Try a family whose variance is a {power} power of the mean (0 for gaussian, 1 for "
            "quasipoisson, 1 to 2 for tweedie, 2 for gamma, 3 for inverse_gaussian), or "
        )
        message = (
            f"The spread grows with the mean {pace} than the {self.family.name} family assumes, so "
            "the model's standard errors may be wrong. "
            f'{"Use " if isinstance(self.family, Binomial) else advice}cov="HC3".'
        )
        yield _Trial(test, message)

    def patterns(self) -> Iterator[_Trial]:
        patterns = goodness.patterns_of(self.fitted)
        tests = goodness.goodness_of_fit(patterns, False, 0, np.random.default_rng(0))
        message = (
            "Over the covariate patterns, the counts are not as far from the fit as chance would "
            "put them."
            if tests[1].method == "none" and tests[-1].statistic < 0 and not self.fitted.is_binary
            else "The counts in the covariate patterns do not match the fit."
        )
        message += " Look for a missing interaction or curve, or try another link."
        yield _Trial(tests[-1] if tests[1].method == "none" else tests[1], message)

    def calibration(self) -> Iterator[_Trial]:
        if not isinstance(self.family, Binomial):
            return
        outcomes = fitted_outcomes(self.training.encoded, self.solution)
        for count in (10, 5):
            groups = calibration.Groups.of(outcomes, count)
            test, is_valid = calibration.hosmer_lemeshow(groups, is_new=False)
            if is_valid:
                table = calibration.calibration_table(groups, 1.0, 1.0)
                seen, said = table["observed"], table["predicted"]
                worst = np.argmax(table["size"] * (seen - said) ** 2 / (said * (1 - said) + 1e-300))
                message = (
                    f"The probabilities are off: where the model predicts {said[worst]:.1%}, "
                    f"{seen[worst]:.1%} is observed. See calibration(), and look for a missing "
                    "curve or interaction."
                )
                yield _Trial(test, message)
                return

    def outlier(self) -> Iterator[_Trial]:
        test, row = worst_row(self.residuals)
        message = (
            f"The response in {self._row(row)} is too far from its prediction to be chance. See "
            "whether it was recorded rightly, and whether the estimates change without it."
        )
        yield _Trial(test, message)

    def estimates(self) -> Iterator[Finding]:
        """What the fit itself has to say about estimates that do not exist."""
        verdicts = {"Separation": "problem", "Aliased": "caution"}
        verdicts["Boundary"] = "problem" if self.fit.record.pinned else "caution"
        for note in describing.notes(self.fit):
            if (kind := note.partition(":")[0]) in verdicts:
                yield Finding(
                    kind.lower(), None, math.nan, math.nan, math.nan, verdicts[kind], note
                )

    def cautions(self) -> Iterator[Finding]:
        """Weaknesses of the data, which a correct model can have too."""

        def finding(name: str, value: float, words: str | None, term: str | None = None) -> Finding:
            verdict = "caution" if words else "ok"
            return Finding(name, term, value, math.nan, math.nan, verdict, words)

        fitted = self.fitted
        if fitted.df_resid <= 0:
            return
        if not fitted.is_exact and len(fitted.position):
            distances = np.nan_to_num(self.residuals.cooks_distance())
            row = int(distances.argmax())
            distance = distances[row]
            if self.is_overdispersed:
                distance /= max(fitted.total(np.square(fitted.pearson)) / fitted.df_resid, 1)
            words = (
                f"The estimates lean heavily on {self._row(row)}, whose Cook's distance is "
                f"{text.number(distance, 3)}. See influence(), and compare the fit without it."
            )
            # Where a row is a large cell of a table, the estimates are meant to lean on it.
            is_cell = fitted.count < 3 * len(fitted.position)
            yield finding("influence", distance, words if distance > 1 and not is_cell else None)
        if inflated := self._inflations():
            worst = max(inflated, key=inflated.__getitem__)
            words = (
                f"Other terms nearly determine {listing(t for t in inflated if inflated[t] > 10)}, "
                f"which makes standard errors up to {text.number(inflated[worst] ** 0.5, 2)} times "
                "as large. Predictions are unharmed. See vif(); drop or combine such terms."
            )
            yield finding(
                "collinearity", inflated[worst], words if inflated[worst] > 10 else None, worst
            )
        slopes = len(fitted.position) - self.fit.record.has_constant
        if isinstance(self.family, Binomial) and slopes > 0 and fitted.has_whole_counts:
            rarer = min(fitted.total(fitted.weights * y) for y in (fitted.y, 1 - fitted.y))
            words = (
                f"The rarer outcome occurs only {text.count(rarer, 'time')}, for "
                f"{text.count(slopes, 'coefficient')}, so estimates tend to be too large. Use "
                'fewer terms, or method="firth".'
            )
            is_few = rarer < 5 * slopes and self.fit.record.method != "firth"
            yield finding("events per coefficient", rarer / slopes, words if is_few else None)

    def _inflations(self) -> dict[str, float]:
        """GVIF for each degree of freedom, of the terms that share no column with another.

        Powers and interactions of one column are collinear by design, and harmlessly.
        """
        schema = self.schema
        reads = [set(column_names(parse_expression(p.expression))) for p in schema.predictors]
        columns = [set[str]().union(*(reads[i] for i, _ in term)) for term in schema.terms]
        uses = Counter(name for names in columns for name in names)
        if len(schema.terms) < 3 or not schema.intercept:
            return {}
        return {
            schema.term_labels[term]: math.exp(log_gvif / df)
            for term, log_gvif, df in inflation_factors(
                self.fitted, self.solution.estimates, schema
            )
            if not math.isnan(log_gvif) and all(uses[name] == 1 for name in columns[term])
        }
