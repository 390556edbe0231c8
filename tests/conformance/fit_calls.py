"""A call of each public member of a fit, and the comparison of what two fits answer."""

import json
from functools import cache

import numpy as np
import pytest
from kind_examples import EXAMPLES, fitted, new_rows

import oddsmith as om

# Calls that need arguments, or that are worth making in several ways. Any other member is read, or
# called with none. Each takes the fit and its example.
CALLS = {
    "predict": lambda fit, _: fit.predict(),
    "predict new": lambda fit, _: fit.predict(new_rows()),
    "predict link": lambda fit, _: fit.predict(new_rows(), "link"),
    "predict terms": lambda fit, _: fit.predict(new_rows(), "terms"),
    "predict unseen": lambda fit, _: fit.predict(new_rows(), unseen="average"),
    "predict confidence": lambda fit, _: fit.predict(new_rows(), interval="confidence"),
    "predict prediction": lambda fit, _: fit.predict(new_rows(), interval="prediction"),
    "to_sql": lambda fit, _: len(fit.to_sql("sqlite")) > 0,
    "extrapolates": lambda fit, _: fit.extrapolates(new_rows()),
    "test": lambda fit, _: fit.test(),
    "test wald": lambda fit, _: fit.test("g", "wald"),
    "test lr": lambda fit, _: fit.test("g", "lr"),
    "test score": lambda fit, _: fit.test("g", "score"),
    "anova": lambda fit, _: fit.anova(),
    "anova wald": lambda fit, _: fit.anova(3, "wald"),
    "confint": lambda fit, _: fit.confint(),
    "confint wald": lambda fit, _: fit.confint("wald"),
    "confint bootstrap": lambda fit, _: fit.confint("bootstrap", 0.8, replicates=49),
    "with_cov": lambda fit, _: fit.with_cov("HC0").se,
    "with_cov HC3": lambda fit, _: fit.with_cov("HC3").se,
    "with_cov clusters": lambda fit, _: fit.with_cov("CR2", "site").se,
    "contrast": lambda fit, _: fit.contrast("g", pairwise=True, adjust="tukey"),
    "estimate": lambda fit, _: fit.estimate(f"exp({fit.names[2]}) / {fit.names[1]}"),
    "effects": lambda fit, _: fit.effects(),
    "effects new": lambda fit, _: fit.effects("g", "ratio", data=new_rows()),
    "residuals": lambda fit, _: fit.residuals(),
    "residuals quantile": lambda fit, _: fit.residuals("quantile"),
    "goodness_of_fit": lambda fit, _: fit.goodness_of_fit(),
    "performance new": lambda fit, _: fit.performance(new_rows()),
    "validate": lambda fit, _: fit.validate(replicates=2),
    "validate cv": lambda fit, _: fit.validate("cv", replicates=1, folds=2),
    "lift new": lambda fit, _: fit.lift(new_rows(), against=0.5, groups=3),
    "actual_expected": lambda fit, _: fit.actual_expected(by="x", groups=3),
    "sensitivity": lambda fit, _: fit.sensitivity("g[b]", 0.1, 0.2),
    "sensitivity binary": lambda fit, _: fit.sensitivity(
        "g[b]", 0.1, confounder="binary", exposed_share=0.5
    ).table(),
    "misspecification": lambda fit, _: fit.misspecification(0),
    "decompose": lambda fit, example: fit.decompose(example.fit(formula=example.smaller)),
    "without_data": lambda fit, _: fit.without_data().coef,
    "om.compare": lambda fit, example: om.compare(example.fit(formula=example.smaller), fit),
    "om.select": lambda fit, _: om.select(fit).path,
    "om.select test": lambda fit, _: om.select(fit, criterion="test").path,
    "om.odds_table": lambda fit, _: om.odds_table(fit),
    # The members that only some kinds have.
    "selection_frequencies": lambda fit, _: fit.selection_frequencies(4),
    "odds_ratios": lambda fit, _: fit.odds_ratios("g", "grade"),
    "linear_by_linear": lambda fit, _: fit.linear_by_linear("h", "grade").coef,
    "with_target": lambda fit, _: fit.with_target("population").predict(new_rows()),
    "logit": lambda fit, _: fit.logit("h", "u"),
}
# These write files or draw, and have tests of their own.
TESTED_APART = {"plot", "report", "save"}


class Refusal(str):
    """The reason that a call gave for not answering."""


def public_members(fit):
    return [member for member in dir(fit) if not member.startswith("_")]


def calls_for(fit):
    members = set(public_members(fit)) - TESTED_APART
    listed = {call for call in CALLS if call.split()[0] in members or call.startswith("om.")}
    return sorted(members | listed)


def attempt(function, *arguments, **options):
    """The result, or a `Refusal`. Any other error, or a refusal with no reason, fails the test."""
    try:
        return function(*arguments, **options)
    except om.OddsmithError as error:
        assert not isinstance(error, om.ConvergenceError | om.FormulaError | LookupError), error
        assert len(str(error).split()) >= 6, f"no reason is given: {error}"
        return Refusal(error)


def answer(fit, name, call):
    """What a fit of this example gives for a call, as plain values."""

    def by_default(fit, _):
        return member() if callable(member := getattr(fit, call)) else member

    return plain(attempt(CALLS.get(call, by_default), fit, EXAMPLES[name]))


@cache
def usual_answer(name, call):
    return answer(fitted(name), name, call)


def plain(result):
    """Results as dicts of arrays. Printing each one also shows that it can be printed."""
    printed = repr(result)
    if isinstance(result, om.Fit):
        return {"coef": result.coef.values}
    if isinstance(result, om.Table):
        return {column: np.asarray(result[column]) for column in result}
    if isinstance(result, Refusal):
        return result
    if isinstance(result, str) and result.startswith("{"):
        assert json.loads(result)
    if isinstance(result, int | float) or hasattr(result, "__array__"):
        return {"value": np.asarray(result)} if not hasattr(result, "columns") else printed
    return printed


def assert_same_numbers(found, wanted, call, rtol):
    """Text is not compared, since it may rightly tell how the rows were given."""
    assert type(found) is type(wanted), f"{call}: {found!r:.200} against {wanted!r:.200}"
    if not isinstance(wanted, dict):
        return
    assert list(found) == list(wanted), call
    for column, values in wanted.items():
        if values.dtype.kind in "fiub":
            own = max(rtol, 1e-4) if column == "p_value" else rtol
            np.testing.assert_allclose(found[column], values, own, 1e-8, err_msg=f"{call} {column}")


def for_each(calls, check):
    """Make every check before failing, so that one fault does not hide the others."""
    failures = []
    for call in calls:
        try:
            check(call)
        except Exception as error:
            failures.append(f"{call}: {type(error).__name__}: {' '.join(str(error).split()):.300}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
