"""Tests of coefficients, terms and linear hypotheses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.model import FittedModel
from oddsmith.errors import Advice, NoSuchNameError, OddsmithError, choose, listing
from oddsmith.execution.progress import progress
from oddsmith.execution.threads import computing, hold_blas_for
from oddsmith.inference.sums_of_squares import with_sums_of_squares
from oddsmith.models.categories.families import Categories
from oddsmith.results.table import Table
from oddsmith.results.vector import Vector

if TYPE_CHECKING:
    from oddsmith.inference.hypotheses import Hypothesis
    from oddsmith.inference.refits import Refits
    from oddsmith.inference.significance import Method, Tester

_TYPES = {
    "1": "each term after those above it",
    "2": "each term after all that do not contain it",
    "3": "each term after all others, averaged over the levels of factors",
}


@computing()
def hypothesis_test(
    fit: FittedModel, hypothesis: str | Sequence[str] | None = None, test: str | None = None
) -> Table:
    """Test a hypothesis, or with none the whole model against the null model."""
    from oddsmith.inference.explanations import explained_test

    tester = tester_of(fit, test, "A test")
    if hypothesis is None:
        label, stated = (
            "all terms",
            null_hypothesis(
                fit,
            ),
        )
        result = tester.between(stated)
    else:
        label, stated = _read(fit, hypothesis)
        if fit.record.spec.case_control and stated.feels(np.eye(len(fit.names), 1)):
            if test is not None and tester.method.statistic != "wald":
                raise OddsmithError(
                    Advice(
                        "The likelihood knows nothing of the prevalence, on which the "
                        'intercept rests. Use test="wald".',
                        test="wald",
                    )
                )
            tester = tester_of(fit, "wald", "A test")
        result = tester.between(stated.holding(fit.record.estimates.aliased))
    row = {"term": label, **_estimate(fit, stated, hypothesis), **result}
    title = f"{name_of(fit, tester.method)} test"
    table = Table.from_dicts([row], title[0].upper() + title[1:], list(test_notes(fit, [row])))
    return explained_test(table, fit, tester.method, stated)


@computing()
def anova(fit: FittedModel, type: int = 2, test: str | None = None) -> Table:
    """The analysis of deviance, or of variance for a linear model: a test of each term."""
    from oddsmith.inference.explanations import explained_anova
    from oddsmith.inference.terms import Terms

    kind = {"I": "1", "II": "2", "III": "3"}.get(str(type).upper(), str(type))
    meaning = choose("type", kind, _TYPES)
    tester = tester_of(fit, test, "An analysis of deviance")
    parameters, terms, rows = fit.record.parameters, Terms(fit.record.spec.schema), []
    with progress("Testing terms", len(terms.effects)) as advance:
        for term in terms.effects:
            compared = terms.comparison(term, int(kind))
            result = tester.between(*(each.in_every(parameters) for each in compared))
            rows.append({"term": terms.schema.term_labels[term], **result})
            advance()
    title = f"Type {kind} {name_of(fit, tester.method)} tests: {meaning}"
    columns = ["term", *tester.method.result(math.nan, 0)]
    table = Table.from_dicts(rows, title, list(test_notes(fit, rows)), columns)
    pairs = (terms.comparison(term, int(kind)) for term in terms.effects)
    table = with_sums_of_squares(fit, table, tester, pairs)
    return explained_anova(table, fit, tester.method, int(kind))


def refits_of(fit: FittedModel, purpose: str) -> Refits:
    """The model under hypotheses."""
    encoded = fit.require_data(purpose, chunked=True)[0].encoded
    hold_blas_for(encoded.blocks.n_rows, len(encoded.column_scale))
    from oddsmith.inference.refits import Refits

    if "_refits" not in vars(fit):
        solution = fit.require_data(purpose, chunked=True)[1]
        encoded, firth = solution.problem.coordinates.encoded, fit.record.method == "firth"
        vars(fit)["_refits"] = Refits(encoded, solution, firth, fit.dispersion)
    return vars(fit)["_refits"]


def tester_of(fit: FittedModel, test: str | None, purpose: str) -> Tester:
    """What carries out a kind of test on this fit."""
    from oddsmith.inference.hypotheses import Aliasing
    from oddsmith.inference.significance import Tester

    record, method = fit.record, method_of(fit, test)
    n_clusters = record.robust.n_clusters if record.robust else 0
    refits = refits_of(fit, purpose) if fit.data or method.statistic != "wald" else None
    aliasing = refits.aliasing if refits else Aliasing(record.estimates.null, _magnitude(fit))
    covariance = record.estimates, fit.cov_scale, n_clusters, fit.degrees_of_freedom
    return Tester(method, aliasing, fit.dispersion, *covariance, refits)


def _magnitude(fit: FittedModel) -> Floats:
    """The size of each column, which without the data its coefficient's error suggests."""
    if fit.data:
        return fit.data[1].problem.coordinates.encoded.magnitude
    return np.nan_to_num(1 / fit.std_errors, nan=1.0, posinf=1.0)


def columns_named(fit: FittedModel, name: str) -> Integers:
    """The positions of a coefficient, or of a term's."""
    parameters = fit.record.parameters
    try:
        return np.array([fit.coef.position(name)])
    except NoSuchNameError as error:
        with suppress(NoSuchNameError):
            return np.flatnonzero(parameters.terms == term_named(fit, name))
        # With several categories, a column has a coefficient for each.
        with suppress(NoSuchNameError):
            column = Vector(parameters.schema.names, parameters.signs[0]).position(name)
            return np.flatnonzero(parameters.columns == column)
        raise error from None


def _read(fit: FittedModel, hypothesis: str | Sequence[str]) -> tuple[str, Hypothesis]:
    from oddsmith.inference.hypothesis_parser import read_hypothesis

    parts = list(hypothesis) if isinstance(hypothesis, list | tuple) else [hypothesis]
    if not all(isinstance(part, str) for part in parts):
        raise OddsmithError("A hypothesis is text such as 'a = 2*b', or a list of such texts.")
    text, schema = ", ".join(map(str, parts)), fit.record.spec.schema

    def lookup(name: str) -> Integers:
        columns = np.setdiff1d(columns_named(fit, name), fit.record.estimates.aliased)
        if not len(columns):
            raise OddsmithError(
                f"{name!r} is aliased, so it has no coefficient to test. Remove it from the "
                "hypothesis, or remove from the model the columns that determine it."
            )
        return columns

    names = list(dict.fromkeys([*fit.names, *schema.names, *schema.term_labels]))
    return text, read_hypothesis(text, names, lookup, _magnitude(fit))


def null_hypothesis(fit: FittedModel) -> Hypothesis:
    """That every coefficient but the intercepts is zero."""
    from oddsmith.inference.hypotheses import Hypothesis

    columns = fit.record.parameters.columns
    others = np.flatnonzero(~np.isin(columns, constant_column(fit)))
    return Hypothesis.without(others, len(columns))


def _estimate(fit: FittedModel, stated: Hypothesis, written: object) -> dict[str, float]:
    """The left side less the right, if there is one equation."""
    from oddsmith.inference.significance import spread

    estimates = fit.record.estimates
    if len(stated) != 1 or written is None:
        return {}
    if stated.feels(estimates.recession_directions):
        from scipy.sparse import csr_array

        sign = estimates.signs_of(csr_array(stated.times(estimates.recession_directions)))[0]
        return {"estimate": sign * math.inf, "std_error": math.nan}
    std_error = math.sqrt(fit.cov_scale) * np.linalg.norm(spread(stated, estimates))
    return {"estimate": 0.0 - stated.gaps(estimates.finite)[0], "std_error": float(std_error)}


def term_named(fit: FittedModel, name: object) -> int:
    """The position of a term. The order of an interaction's variables makes no difference."""
    labels = fit.record.spec.schema.term_labels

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


def constant_column(fit: FittedModel) -> list[int]:
    """The position of the intercept, or of a constant column given to `glm_arrays` as one."""
    schema = fit.record.spec.schema
    if schema.intercept or not fit.record.has_constant:
        return [0] * schema.intercept
    encoded = fit.require_data("The null model")[0].encoded

    def is_constant(column: int) -> bool:
        stored = encoded.to_stored @ np.eye(1, len(schema.names), column)[0]
        values = encoded.blocks.join(lambda block: block.design.times(stored))
        return bool(values[0] and (values == values[0]).all())

    return [next(filter(is_constant, range(len(schema.names))))]


def lacks_likelihood(fit: FittedModel) -> str | None:
    """Why the fit's tests and intervals cannot come from its likelihood, if they cannot."""
    if fit.record.robust:
        return (
            f"it relies on the model's own variance, and this fit's is {fit.record.robust}. "
            'Go back to the model\'s with fit.with_cov("model") (in a command, --cov model '
            "and no --cluster)"
        )
    if fit.data is None:
        return "it needs the data, which a saved model does not hold. Fit the model again"
    if fit.record.method == "firth" and fit.link.name != fit.family.canonical_link:
        return (
            f"Firth's estimates under the {fit.link.name} link maximise no likelihood. "
            f"Fit with the {fit.family.canonical_link} link"
        )
    return None


def method_of(fit: FittedModel, test: str | None) -> Method:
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


def name_of(fit: FittedModel, method: Method) -> str:
    """What to call a test in a title."""
    name = {"lr": "likelihood-ratio", "wald": "Wald", "score": "score"}[method.statistic]
    if method.df_resid < math.inf:
        return "F" if method.statistic == "lr" else "Wald F"
    return "penalised " * (fit.record.method == "firth" and method.statistic == "lr") + name


def test_notes(fit: FittedModel, rows: Sequence[dict[str, object]]) -> Iterator[str]:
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
    elif record.separated or record.boundary_rows:
        yield "Some estimates are infinite or on a boundary, so the p-values are only a guide."
