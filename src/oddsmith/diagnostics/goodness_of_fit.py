"""The deviance and Pearson tests, over covariate patterns or over the rows as given."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block, Blocks
from oddsmith.diagnostics.fitted_rows import FittedRows, NotApplicableError, Test
from oddsmith.diagnostics.moments import counts_are_large, osius_rojek, shape_of
from oddsmith.diagnostics.patterns import pooled
from oddsmith.errors import ConvergenceError
from oddsmith.execution.progress import progress
from oddsmith.families import Binomial
from oddsmith.families.distributions import distribution_of
from oddsmith.inference.distributions import upper_tail
from oddsmith.solve.batch import Batch, batch_spans, suits_batches
from oddsmith.solve.driver import solve
from oddsmith.solve.replicates import fit_replicates

REPLICATES = 999
# Patterns times coefficients, beyond which a bootstrap is run only if it is asked for.
_QUICK = 250_000
_MOST_WRITTEN_OUT = 2_000_000


def patterns_of(fitted: FittedRows, pool: bool = True) -> FittedRows:
    """The covariate patterns, or else the rows, if there is a test to be made on them."""
    what = "A goodness-of-fit test"
    fitted.require_counts(what)
    fitted.require_freedom(what)
    if fitted.problem.family.extra_parameters:
        raise NotApplicableError(
            f"{what} cannot follow an estimate of theta, which absorbs any lack of fit. "
            "Use link_test, linearity_test and zero_test."
        )
    patterns = pooled(fitted) if pool else fitted
    if patterns.df_resid <= 0:
        raise NotApplicableError(
            f"The model has a coefficient for each of its {len(patterns):,} covariate patterns, "
            "so it fits them exactly and there is no lack of fit to test."
        )
    return patterns


def _statistics(patterns: FittedRows) -> Floats:
    return np.array([patterns.total(patterns.deviances), patterns.total(patterns.pearson**2)])


def chi_squared_holds(patterns: FittedRows) -> tuple[bool, bool]:
    """Whether the χ² law holds for the deviance, and for Pearson's statistic."""
    if not counts_are_large(patterns):
        return False, False
    # Each pattern's small error in the deviance's mean adds up when there are many, and a
    # negative binomial count stays skewed however large it is.
    (skew, bow), df = shape_of(patterns), patterns.df_resid
    drift, widening = (
        patterns.total(skew**2 / 6 - bow / 2),
        patterns.total(skew**2 / 2 + bow) / patterns.count,
    )
    return bool(abs(drift) < 0.25 * math.sqrt(2 * df)), bool(widening < 0.2)


def deviance_is_mute(patterns: FittedRows) -> bool:
    """With one trial to a pattern, the deviance only restates the fitted probabilities."""
    return isinstance(patterns.problem.family, Binomial) and bool(patterns.weights.max() < 1.5)


def goodness_of_fit(
    patterns: FittedRows, firth: bool, replicates: int | None, rng: np.random.Generator
) -> list[Test]:
    """The deviance, Pearson and Osius–Rojek tests. `replicates=None` leaves the choice here."""
    observed, df, holds = _statistics(patterns), patterns.df_resid, chi_squared_holds(patterns)
    if replicates is None:
        is_quick = len(patterns) * max(len(patterns.position), 10) <= _QUICK
        replicates = REPLICATES if is_quick and not all(holds) else 0
    elif replicates:
        holds = False, False
    simulated = _bootstrap(patterns, firth, replicates, rng)
    tests = []
    for k, name in enumerate(("deviance", "Pearson")):
        p_value, method = math.nan, "none"
        if holds[k]:
            p_value, method = upper_tail(observed[k], df), "chi-squared"
        elif len(simulated) and not (name == "deviance" and deviance_is_mute(patterns)):
            as_large = np.sum(simulated[:, k] >= observed[k] * (1 - 1e-7) - 1e-9)
            p_value, method = (1 + as_large) / (1 + len(simulated)), "bootstrap"
        tests.append(Test(name, observed[k], df, p_value, method))
    with suppress(NotApplicableError):
        tests.append(osius_rojek(patterns))
    return tests


def textbook_tests(rows: FittedRows) -> list[Test]:
    """The residual deviance and Pearson's statistic against χ², whatever the expected counts."""
    pairs = zip(("deviance", "Pearson"), _statistics(rows), strict=True)
    tests = [Test.by_chi_squared(name, statistic, rows.df_resid) for name, statistic in pairs]
    if deviance_is_mute(rows):
        return [test._replace(p_value=math.nan, method="none") for test in tests]
    return tests


def written_out(rows: FittedRows) -> FittedRows:
    """The same fit with each row repeated by its frequency, so that each can be drawn anew."""
    if rows.count == len(rows):
        return rows
    if rows.count > _MOST_WRITTEN_OUT:
        raise NotApplicableError(
            f"The limit for a bootstrap of repeated rows is {_MOST_WRITTEN_OUT:,} observations. "
            "Leave out replicates, or pool the rows."
        )

    def repeated(block: Block, place: slice) -> Block:
        copies = np.repeat(np.arange(len(block)), rows.frequency[place].astype(np.intp))
        return replace(block.take(copies), weights=rows.weights[place][copies], frequency=None)

    problem = replace(rows.problem, blocks=Blocks(list(rows.each(repeated))))
    return FittedRows(problem, rows.position, rows.last_inverse)


def quick_test(patterns: FittedRows) -> Test:
    """Pearson's statistic with no bootstrap: against χ² if that holds, or else standardised."""
    if not chi_squared_holds(patterns)[1]:
        return osius_rojek(patterns)
    return Test.by_chi_squared("Pearson", _statistics(patterns)[1], patterns.df_resid)


def _bootstrap(
    patterns: FittedRows, firth: bool, replicates: int, rng: np.random.Generator
) -> Floats:
    """Both statistics, from refits to responses drawn from the fitted model."""
    problem, results = patterns.problem, []
    law = distribution_of(problem.family, patterns.mu, weights=patterns.weights)
    assert law is not None

    def refitted(y: Floats) -> FittedRows:
        blocks = Blocks(list(patterns.each(lambda block, rows: replace(block, y=y[rows]))))
        return FittedRows.of(solve(replace(problem, blocks=blocks), patterns.position, firth))

    with progress("Bootstrap", replicates) as advance:
        for span in batch_spans(replicates, len(patterns), len(patterns.position)):
            ys = np.array([law.draw(rng) for _ in range(replicates)[span]])
            found = np.full((len(ys), 2), np.nan)
            if suits_batches(problem):
                batch = replace(Batch.of(problem), y=ys)
                fits = fit_replicates(batch, patterns.position, firth, settle=False)
                pearson = batch.weigh(batch.at(batch.eta(fits.coef)).pearson()).sum(axis=1)
                found = np.column_stack([fits.deviance, pearson])
            for y, pair in zip(ys, found, strict=True):
                with suppress(ConvergenceError):
                    results.append(_statistics(refitted(y)) if np.isnan(pair[0]) else pair)
                advance()
    return np.array(results)
