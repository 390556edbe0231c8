"""`predict(interval="prediction")`: what a new observation is of, and its limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.unchanged import check_unchanged
from oddsmith.data import Source
from oddsmith.design.blocks import Block
from oddsmith.design.outcome import COUNT_FAMILIES
from oddsmith.design.response import require
from oddsmith.design.sizes import read_sizes
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import Binomial, NegativeBinomial
from oddsmith.families.distributions import has_distribution
from oddsmith.inference.distributions import critical_value
from oddsmith.prediction.new_observations import NewObservations
from oddsmith.prediction.predict import in_place

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel


def observation_limits(
    fit: FittedModel,
    source: Source | None,
    given: Mapping[str, Any],
    eta: Floats,
    std_error: Floats,
    level: float,
) -> Floats:
    """The lower and upper limits for rows of new data, or with no source for the fitted rows."""
    family = fit.family
    if not has_distribution(family):
        raise OddsmithError(
            Advice(
                f"This {family.name} family gives only a mean and a variance, so it has no "
                'prediction interval. Use interval="confidence", or a family with a distribution.',
                interval="confidence",
            )
        )
    role, other = ("trials", "weights") if isinstance(family, Binomial) else ("weights", "trials")
    if given[other] is not None:
        raise OddsmithError(f"A new {family.name} observation takes {role}=, not {other}=.")
    # As in R, the prior weights of proportions are their numbers of trials.
    held_as = "weights" if fit.record.outcome.kind == "proportion" else role
    if source is None and given[role] is None:
        training = fit.require_data("Predicting the fitted rows")[0]
        sizes = training.encoded.by_row(training.encoded.blocks.join(lambda b: _size(b, held_as)))
        source, sizes = training.source, in_place(sizes, training.kept, len(eta))
    else:
        if source is None and isinstance(given[role], str):
            check_unchanged(fit, "Predicting the fitted rows")
        source = fit.require_data("Predicting")[0].source if source is None else source
        wanted = held_as if given[role] is None else role
        found = read_sizes(fit.record.spec, fit.formula, source, [wanted], given)
        sizes = found.get(wanted, np.ones(len(eta)) if wanted == role else None)
        if sizes is None:
            raise OddsmithError(
                f"A prediction interval needs the {role} of each new row. Give a number or a "
                f"column's name, as in {role}=1 or --{role} 1."
            )
    if role == "trials":
        rule = Advice(
            "A prediction interval needs a whole number of trials. Give one as trials=.",
            trials=None,
        )
        require(~(np.abs(sizes - sizes.round()) > 1e-6), sizes, role, source.where, rule)
        sizes = sizes.round()
    limits = _spread(fit, level).limits(eta, std_error, sizes)
    # A count family fitted for risk ratios does not know that the outcome stops at 1.
    is_risk = fit.record.outcome.kind == "binary" and family.name in COUNT_FAMILIES
    return np.minimum(limits, 1) if is_risk else limits


def _spread(fit: FittedModel, level: float) -> NewObservations:
    family, df = fit.family, fit.df_dispersion
    if family.estimates_theta and fit.theta is not None and fit.theta < np.inf and fit.df_resid:
        # 1/θ is a dispersion, which maximum likelihood makes too small and does not know exactly.
        family, df = NegativeBinomial(fit.theta * fit.df_resid / fit.nobs), min(df, fit.df_resid)
    return NewObservations(family, fit.link, fit.dispersion, critical_value(level, df))


def _size(block: Block, role: str) -> Floats:
    if role == "trials":
        return np.ones(len(block)) if block.trials is None else block.trials
    return block.weighted_responses().each_weight
