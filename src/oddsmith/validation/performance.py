"""How much a model explains, and how close its predictions come."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.special import entr

from oddsmith.diagnostics.fitted_rows import NotApplicableError, is_whole
from oddsmith.families import Binomial
from oddsmith.validation.discrimination import Measure, auc
from oddsmith.validation.outcomes import Outcomes


def measures(outcomes: Outcomes, null_deviance: float, z: float) -> Iterator[Measure]:
    """Every measure that the family has."""
    y, mu, rows, family = outcomes.y, outcomes.mu, outcomes.rows, outcomes.family
    size, deviance = np.sum(outcomes.weights * outcomes.exposure), np.float64(outcomes.deviance)
    is_binomial = isinstance(family, Binomial)
    if is_binomial:
        # That of the single trials, so that it makes no difference how they are grouped.
        saturated = -rows.total(entr(y) + entr(1 - y))
    elif family.counts:
        saturated = family.log_likelihood(
            lambda function: [function(rows.weighted_responses())], 0.0
        ).loglik
    else:
        saturated = np.nan
    # Grouping trials takes the same amount from both deviances. A true fraction has no trials.
    are_trials = is_binomial and (
        rows.trials is not None or is_whole(y * rows.weighted_responses().each_weight)
    )
    within_rows = -2 * saturated if are_trials else 0.0
    yield Measure("r2_deviance", 1 - (deviance + within_rows) / (null_deviance + within_rows))
    if family.counts:
        null_loglik, gain = saturated - null_deviance / 2, null_deviance - deviance
        n = size if is_binomial else rows.count()
        cox_snell = -np.expm1(-gain / n)
        yield Measure("r2_mcfadden", -gain / 2 / null_loglik)
        yield Measure("r2_cox_snell", cox_snell)
        yield Measure("r2_nagelkerke", cox_snell / -np.expm1(2 * null_loglik / n))
    if is_binomial:
        weights = outcomes.weights
        means = [(weights * part).dot(mu) / weights.dot(part) for part in (y, 1 - y)]
        yield Measure("r2_tjur", means[0] - means[1])
        with suppress(NotApplicableError):
            yield auc(outcomes, z)
        yield Measure("brier", rows.total(np.square(y - mu) + y * (1 - y)) / size)
        yield Measure("log_loss", (deviance / 2 - saturated) / size)
    else:
        yield Measure("mean_deviance", deviance / size)
        yield Measure("rmse", np.sqrt(rows.total(np.square(y - mu) / outcomes.exposure) / size))
        yield Measure("mae", rows.total(np.abs(y - mu)) / size)
