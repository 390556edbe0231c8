"""Tests of coefficients, terms and linear hypotheses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.errors import Advice, NoSuchNameError, OddsmithError, choose, listing
from oddsmith.families.categories import Categories
from oddsmith.models.core import FitCore
from oddsmith.models.uncertainty.linear import with_sums_of_squares
from oddsmith.parallel import computing, hold_blas_for
from oddsmith.present.table import Table
from oddsmith.present.vector import Vector
from oddsmith.progress import progress

if TYPE_CHECKING:
    from oddsmith.inference.hypotheses import Hypothesis
    from oddsmith.inference.refits import Refits
    from oddsmith.inference.significance import Method, Tester

_TYPES = {
    "1": "each term after those above it",
    "2": "each term after all that do not contain it",
    "3": "each term after all others, averaged over the levels of factors",
}


class HypothesisTests(FitCore):
    """`Fit.test` and `Fit.anova`."""

    @computing()
    def test(self, hypothesis: str | Sequence[str] | None = None, test: str | None = None) -> Table:
        """Test a hypothesis, or with none the whole model against the null model.

        Args:
            hypothesis: A coefficient or a term, to test that it is zero, or equations such as
                ``"race[black] = 2*race[other]"``. Several, in a list or with commas between them,
                are tested jointly.
            test: ``"lr"``, ``"wald"``, ``"score"`` or ``"f"``. The default is F where the
                dispersion is estimated, and else likelihood ratio, or Wald if the covariance is
                robust or the model was loaded from a file.
        """
        from oddsmith.models.explaining.hypotheses import explained_test

        tester = self.tester(test, "A test")
        if hypothesis is None:
            label, stated = "all terms", self._null_model()
            result = tester.between(stated)
        else:
            label, stated = self._read(hypothesis)
            if self.record.recipe.case_control and stated.feels(np.eye(len(self.names), 1)):
                if test is not None and tester.method.statistic != "wald":
                    raise OddsmithError(
                        Advice(
                            "The likelihood knows nothing of the prevalence, on which the "
                            'intercept rests. Use test="wald".',
                            test="wald",
                        )
                    )
                tester = self.tester("wald", "A test")
            result = tester.between(stated.holding(self.record.estimates.aliased))
        row = {"term": label, **self._estimate(stated, hypothesis), **result}
        title = f"{name_of(self, tester.method)} test"
        table = Table.from_dicts([row], title[0].upper() + title[1:], list(test_notes(self, [row])))
        return explained_test(table, self, tester.method, stated)

    @computing()
    def anova(self, type: int = 2, test: str | None = None) -> Table:
        """The analysis of deviance, or of variance for a linear model: a test of each term.

        Args:
            type: 1 adds the terms in order. 2 tests each after all those that do not contain it.
                3 tests each after all others, as if every factor had sum-to-zero contrasts.
            test: As for `Fit.test`.
        """
        from oddsmith.inference.terms import Terms
        from oddsmith.models.explaining.hypotheses import explained_anova

        kind = {"I": "1", "II": "2", "III": "3"}.get(str(type).upper(), str(type))
        meaning = choose("type", kind, _TYPES)
        tester = self.tester(test, "An analysis of deviance")
        parameters, terms, rows = self.record.parameters, Terms(self.record.recipe.schema), []
        with progress("Testing terms", len(terms.effects)) as advance:
            for term in terms.effects:
                compared = terms.comparison(term, int(kind))
                result = tester.between(*(each.in_every(parameters) for each in compared))
                rows.append({"term": terms.schema.term_labels[term], **result})
                advance()
        title = f"Type {kind} {name_of(self, tester.method)} tests: {meaning}"
        columns = ["term", *tester.method.result(math.nan, 0)]
        table = Table.from_dicts(rows, title, list(test_notes(self, rows)), columns)
        pairs = (terms.comparison(term, int(kind)) for term in terms.effects)
        table = with_sums_of_squares(self, table, tester, pairs)
        return explained_anova(table, self, tester.method, int(kind))

    @cached_property
    def _refits(self) -> Refits:
        from oddsmith.inference.refits import Refits

        solution = self.workings("A refit", in_parts=True)[1]
        encoded = solution.problem.coordinates.encoded
        return Refits(encoded, solution, self.record.method == "firth", self.dispersion)

    def refits(self, purpose: str) -> Refits:
        """The model under hypotheses, for the library's own use."""
        encoded = self.workings(purpose, in_parts=True)[0].encoded
        hold_blas_for(encoded.blocks.n_rows, len(encoded.reach))
        return self._refits

    def tester(self, test: str | None, purpose: str) -> Tester:
        """What carries out a kind of test on this fit, for the library's own use."""
        from oddsmith.inference.hypotheses import Aliasing
        from oddsmith.inference.significance import Tester

        record, method = self.record, method_of(self, test)
        n_clusters = record.robust.n_clusters if record.robust else 0
        refits = self.refits(purpose) if self._workings or method.statistic != "wald" else None
        aliasing = refits.aliasing if refits else Aliasing(record.estimates.null, self._magnitude)
        covariance = record.estimates, self.cov_scale, n_clusters, self.degrees_of_freedom
        return Tester(method, aliasing, self.dispersion, *covariance, refits)

    @property
    def _magnitude(self) -> Floats:
        """The size of each column, which without the data its coefficient's error suggests."""
        if self._workings:
            return self._workings[1].problem.coordinates.encoded.magnitude
        return np.nan_to_num(1 / self._se, nan=1.0, posinf=1.0)

    def columns_named(self, name: str) -> Integers:
        """The positions of a coefficient, or of a term's, for the library's own use."""
        parameters = self.record.parameters
        try:
            return np.array([self.coef.position(name)])
        except NoSuchNameError as error:
            with suppress(NoSuchNameError):
                return np.flatnonzero(parameters.terms == term_named(self, name))
            # With several categories, a column has a coefficient for each.
            with suppress(NoSuchNameError):
                column = Vector(parameters.schema.names, parameters.signs).position(name)
                return np.flatnonzero(parameters.columns == column)
            raise error from None

    def _read(self, hypothesis: str | Sequence[str]) -> tuple[str, Hypothesis]:
        from oddsmith.inference.equations import read_hypothesis

        parts = list(hypothesis) if isinstance(hypothesis, list | tuple) else [hypothesis]
        if not all(isinstance(part, str) for part in parts):
            raise OddsmithError("A hypothesis is text such as 'a = 2*b', or a list of such texts.")
        text, schema = ", ".join(map(str, parts)), self.record.recipe.schema

        def lookup(name: str) -> Integers:
            columns = np.setdiff1d(self.columns_named(name), self.record.estimates.aliased)
            if not len(columns):
                raise OddsmithError(
                    f"{name!r} is aliased, so it has no coefficient to test. Remove it from the "
                    "hypothesis, or remove from the model the columns that determine it."
                )
            return columns

        names = list(dict.fromkeys([*self.names, *schema.names, *schema.term_labels]))
        return text, read_hypothesis(text, names, lookup, self._magnitude)

    def _null_model(self) -> Hypothesis:
        from oddsmith.inference.hypotheses import Hypothesis

        columns = self.record.parameters.columns
        others = np.flatnonzero(~np.isin(columns, constant_column(self)))
        return Hypothesis.without(others, len(columns))

    def _estimate(self, stated: Hypothesis, written: object) -> dict[str, float]:
        """The left side less the right, if there is one equation."""
        from oddsmith.inference.significance import spread

        estimates = self.record.estimates
        if len(stated) != 1 or written is None:
            return {}
        if stated.feels(estimates.escapes):
            from scipy.sparse import csr_array

            sign = estimates.signs_of(csr_array(stated.times(estimates.escapes)))[0]
            return {"estimate": sign * math.inf, "std_error": math.nan}
        std_error = math.sqrt(self.cov_scale) * np.linalg.norm(spread(stated, estimates))
        return {"estimate": 0.0 - stated.gaps(estimates.finite)[0], "std_error": float(std_error)}


def term_named(fit: FitCore, name: object) -> int:
    """The position of a term. The order of an interaction's variables makes no difference."""
    labels = fit.record.recipe.schema.term_labels

    def variables(label: str) -> frozenset[str]:
        return frozenset(part.strip(" `") for part in label.split(":"))

    if (name := str(name)) not in labels:
        name = {variables(label): label for label in labels}.get(variables(name), name)
    try:
        return Vector(labels, np.zeros(len(labels))).position(name)
    except NoSuchNameError:
        raise NoSuchNameError(
            f"The model has no term {name!r}. Its terms are {listing(map(repr, labels), 20)}."
        ) from None


def constant_column(fit: FitCore) -> list[int]:
    """The position of the intercept, or of a constant column given to `glm_arrays` as one."""
    schema = fit.record.recipe.schema
    if schema.intercept or not fit.record.has_constant:
        return [0] * schema.intercept
    encoded = fit.workings("The null model")[0].encoded

    def is_constant(column: int) -> bool:
        stored = encoded.to_stored @ np.eye(1, len(schema.names), column)[0]
        values = encoded.blocks.join(lambda block: block.design.times(stored))
        return bool(values[0] and (values == values[0]).all())

    return [next(filter(is_constant, range(len(schema.names))))]


def lacks_likelihood(fit: FitCore) -> str | None:
    """Why the fit's tests and intervals cannot come from its likelihood, if they cannot."""
    if fit.record.robust:
        return (
            f"it relies on the model's own variance, and this fit's is {fit.record.robust}. "
            'Go back to the model\'s with fit.with_cov("model") (in a command, --cov model '
            "and no --cluster)"
        )
    if fit._workings is None:
        return "it needs the data, which a saved model does not hold. Fit the model again"
    if fit.record.method == "firth" and fit.link.name != fit.family.canonical_link:
        return (
            f"Firth's estimates under the {fit.link.name} link maximise no likelihood. "
            f"Fit with the {fit.family.canonical_link} link"
        )
    return None


def method_of(fit: FitCore, test: str | None) -> Method:
    """The test that a name asks for, or the default, if it suits the fit."""
    from oddsmith.inference.significance import Method

    reason = lacks_likelihood(fit)
    usual = "wald" if reason else "lr"
    if test is None:
        return Method(usual, fit.df_test)
    name = test.lower() if isinstance(test, str) else test
    statistic = choose("test", name, {"lr": "lr", "wald": "wald", "score": "score", "f": usual})
    if name == "f" and fit.df_test == math.inf:
        raise OddsmithError(
            Advice(
                f"An F test is for an estimated dispersion, and the {fit.family.name} family's is "
                f'fixed. Use test="{usual}"',
                test=usual,
            )
            + ("." if isinstance(fit.family, Categories) else ", or a quasi family.")
        )
    if reason and statistic != "wald":
        raise OddsmithError(
            Advice(f'test="{name}" does not apply: {reason}, or use test="wald".', test="wald")
        )
    if statistic == "score" and fit.record.method == "firth":
        raise OddsmithError(
            Advice('A Firth fit has no score test. Use test="lr", which is penalised.', test="lr")
        )
    return Method(statistic, fit.df_test if name == "f" else fit.degrees_of_freedom.of_wald_test)


def name_of(fit: FitCore, method: Method) -> str:
    """What to call a test in a title."""
    name = {"lr": "likelihood-ratio", "wald": "Wald", "score": "score"}[method.statistic]
    if method.df_resid < math.inf:
        return "F" if method.statistic == "lr" else "Wald F"
    return "penalised " * (fit.record.method == "firth" and method.statistic == "lr") + name


def test_notes(fit: FitCore, rows: Sequence[dict[str, object]]) -> Iterator[str]:
    """What a reader must know about a table of tests."""
    record = fit.record
    if record.robust:
        yield f"The covariance is {record.robust}."
        yield from record.robust.cautions()
    if empty := [row["term"] for row in rows if row["df"] == 0]:
        yield f"There is nothing to test for {listing(empty)}: other columns give the same fit."
    if blank := [row["term"] for row in rows if row["df"] and row["p_value"] != row["p_value"]]:
        if not fit.dispersion > 0:
            why = "the fit is exact, which leaves nothing to estimate the dispersion from"
        elif record.robust and fit.status == "converged":
            why = "there are too few clusters or residuals for the robust covariance of so much"
        else:
            why = "an estimate is infinite or on a boundary, where only the likelihood ratio serves"
        yield f"There is no test of {listing(blank)}: {why}."
    elif record.separated or record.pinned:
        yield "Some estimates are infinite or on a boundary, so the p-values are only a guide."
