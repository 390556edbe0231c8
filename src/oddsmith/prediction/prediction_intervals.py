"""`predict(interval="prediction")`: the trials or weight of a new observation, and its limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.model import FittedModel
from oddsmith.core.unchanged import check_unchanged
from oddsmith.data import Source
from oddsmith.design.blocks import Block
from oddsmith.design.new_data import read_sizes
from oddsmith.design.variables import require
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import NegativeBinomial
from oddsmith.families.domain import domain_of
from oddsmith.inference.distributions import critical_value
from oddsmith.prediction.new_data import in_place
from oddsmith.prediction.new_observations import NewObservations


def observation_limits(
    fit: FittedModel,
    source: Source | None,
    given: Mapping[str, Any],
    eta: Floats,
    half_width: Floats,
    level: float,
) -> Floats:
    """The lower and upper limits for rows of new data, or with no source for the fitted rows.

    `eta`, the `half_width` of its confidence interval and both limits are single columns.
    """
    family, df = fit.family, fit.df_dispersion
    if not family.has_distribution:
        raise OddsmithError(
            Advice(
                f"This {family.name} family gives only a mean and a variance, so it has no "
                'prediction interval. Use interval="confidence", or a family with a distribution.',
                interval="confidence",
            )
        )
    sizes = _sizes(fit, source, given, len(eta))
    # With clusters, the mean is known on fewer degrees of freedom than the dispersion is.
    std_error = half_width[:, 0] / critical_value(level, df)
    if family.estimates_theta and fit.theta is not None and fit.theta < np.inf and fit.df_resid:
        # 1/θ is a dispersion, which maximum likelihood underestimates and does not know exactly.
        family, df = NegativeBinomial(fit.theta * fit.df_resid / fit.nobs), min(df, fit.df_resid)
    domain, radius = domain_of(family, fit.link), critical_value(level, df)
    observations = NewObservations(family, fit.link, domain, fit.dispersion, radius)
    limits = observations.limits(eta[:, 0], std_error, sizes)[:, :, None]
    # A count family fitted for risk ratios does not know that the outcome stops at 1.
    is_risk = fit.record.outcome.kind == "binary" and family.is_unbounded_count
    return np.minimum(limits, 1) if is_risk else limits


def _sizes(
    fit: FittedModel, source: Source | None, given: Mapping[str, Any], n_rows: int
) -> Floats:
    """The number of trials, or else the prior weight, of each new observation."""
    role, other = ("trials", "weights") if fit.family.has_trials else ("weights", "trials")
    if other in given:
        raise OddsmithError(f"A new {fit.family.name} observation takes {role}=, not {other}=.")
    # As in R, the prior weights of proportions are their numbers of trials.
    wanted = "weights" if fit.record.outcome.kind == "proportion" and role not in given else role
    if source is None and role not in given:
        training = fit.require_data("Predicting the fitted rows")[0]
        sizes = training.encoded.by_row(training.encoded.blocks.join(lambda b: _size(b, wanted)))
        source, sizes = training.source, in_place(sizes, training.kept, n_rows)
    else:
        if source is None and isinstance(given[role], str):
            check_unchanged(fit, "Predicting the fitted rows")
        source = fit.require_data("Predicting")[0].source if source is None else source
        found = read_sizes(fit.record.spec, fit.record.formula, source, [wanted], given)
        sizes = found.get(wanted, np.ones(n_rows) if wanted == role else None)
        if sizes is None:
            raise OddsmithError(
                f"A prediction interval needs the {role} of each new row. Give a number or a "
                f"column's name, as in {role}=1 or --{role} 1."
            )
    if role == "weights":
        return sizes
    rule = Advice(
        "A prediction interval needs a whole number of trials. Give one as trials=.", trials=None
    )
    require(~(np.abs(sizes - sizes.round()) > 1e-6), sizes, role, source.where, rule)
    return sizes.round()


def _size(block: Block, role: str) -> Floats:
    if role == "trials":
        return np.ones(len(block)) if block.trials is None else block.trials
    return block.weighted_responses().each_weight
