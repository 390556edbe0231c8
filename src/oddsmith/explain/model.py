"""`Fit.explain`: a model's three its equation, and how it was found."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from oddsmith.core.model import FittedModel
from oddsmith.errors import OddsmithError
from oddsmith.explain import equations
from oddsmith.explain.coefficients import Reader
from oddsmith.inference.explanations import Procedure
from oddsmith.inference.significance import Method
from oddsmith.inference.tests import columns_named, tester_of
from oddsmith.models.categories.families import Categories
from oddsmith.results import text
from oddsmith.results.explanation import Explanation
from oddsmith.summary import summary
from oddsmith.summary.ratios import conditioning_note

_MOST_READ = 12


def explain(fit: FittedModel, term: str | None) -> Explanation:
    """Every section that applies."""
    sections = {
        "Cautions": summary.notes(fit),
        "Random component": [*fit.description.random_component(), *_sampling(fit)],
        "Linear predictor": equations.linear_predictor(fit),
        "Link": fit.description.link(),
        "Fitted equation": equations.fitted_equation(fit),
        "Coefficients": _coefficients(fit, term),
        "Hypothesis": _hypothesis(fit),
        "Degrees of freedom": _degrees_of_freedom(fit),
        "Iterations": fit.description.estimation(),
    }
    return Explanation(fit.summary().title, sections)


def _sampling(fit: FittedModel) -> Iterator[str]:
    record = fit.record
    if "weights" in record.spec.arguments:
        yield "A row of weight w counts w times as much in the fit."
    if "frequency" in record.spec.arguments:
        yield "A row of frequency k stands for k observations."
    if sample := record.spec.case_control:
        yield (
            f"The rows were sampled on the outcome, which adds {sample.offset:.4g} to their log "
            "odds. That is taken off the intercept, so p is the probability in the population."
        )
    robust = record.robust
    if robust and robust.n_clusters:
        yield f"Rows with the same {robust.cluster} may be related; the clusters are independent."
    else:
        yield "The observations are taken to be independent."
    if robust:
        yield (
            f"The covariance is {robust}. So the model's variance only weights the rows: the "
            "standard errors come from the residuals, and in large samples hold regardless."
        )


def _coefficients(fit: FittedModel, term: str | None) -> Iterator[str]:
    chosen = np.arange(len(fit.names)) if term is None else columns_named(fit, term)
    reader = Reader(fit)
    yield from map(reader.read, chosen[:_MOST_READ].tolist())
    if (ratio := summary.ratio_name(fit.record)) and reader.is_ratio[chosen].any():
        yield from conditioning_note(fit.record, ratio)
    if len(chosen) > _MOST_READ:
        following = fit.names[chosen[_MOST_READ]]
        yield f"There are {len(chosen) - _MOST_READ:,} more. Name one, as in term={following!r}."


def _tested(fit: FittedModel) -> int:
    """The coefficients that the null model lacks."""
    return fit.rank - fit.record.has_constant * len(fit.record.parameters.labels)


def _hypothesis(fit: FittedModel) -> Iterator[str]:
    record, df = fit.record, _tested(fit)
    if df < 1:
        yield "The model has no terms to test."
        return
    several = len(record.parameters.labels) > 1
    kept = "thresholds" if record.parameters.shared else "intercept" + "s" * several
    null = f"but the {kept} is 0, so that no variable matters" if record.has_constant else "is 0"
    yield (
        f"The null hypothesis is that every coefficient {null}. The alternative is that at least "
        "one of them is not 0."
    )
    if record.robust or record.method == "firth":
        try:
            test = fit.test()
        except OddsmithError as error:
            yield f"It cannot be tested here. {error}"
            return
        procedure, row = (
            Procedure.of(fit, tester_of(fit, None, "A test").method),
            test.to_dicts()[0],
        )
    else:
        # The two deviances are known, even of a saved model, so no refit is needed.
        method, rise = Method("lr", fit.df_test), max(fit.null_deviance - fit.deviance, 0.0)
        scaled = rise / fit.dispersion if fit.dispersion > 0 else math.nan
        procedure, row = Procedure.of(fit, method), method.result(scaled, df)
    yield from procedure.statistic()
    yield " ".join([*procedure.working(row, fit.deviance), procedure.conclusion(row)])


def _degrees_of_freedom(fit: FittedModel) -> Iterator[str]:
    count, rank = text.count(fit.nobs, "observation"), text.count(fit.rank, "coefficient")
    if fit.record.outcome.kind == "successes":
        count += " (each is a group of trials)"
    if (each := (fit.df_resid + fit.rank) // fit.nobs) > 1 and isinstance(fit.family, Categories):
        count += f", each with {each} free probabilities,"
    if fit.separation and not isinstance(fit.family, Categories):
        yield (
            f"There are {count} and {rank}. Leaving out the separated rows, and the coefficients "
            f"that only they decide, gives {fit.df_resid:,} residual df."
        )
    else:
        yield f"{count} less {rank} leave {fit.df_resid:,} residual df."
    if (df := _tested(fit)) > 0:
        yield f"The test above has {df:,} df: one for each estimated coefficient that it sets to 0."
