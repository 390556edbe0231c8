"""The profile log-likelihood of one coefficient, from its interval out to a value under test."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from oddsmith.arrays import Floats
from oddsmith.errors import ConvergenceError
from oddsmith.inference.profile import Profile
from oddsmith.inference.refits import Refits

# With many rows the signed root of the profile is almost linear, and refits are slow.
_MANY_ROWS = 20_000


@dataclass(frozen=True)
class ProfileCurve:
    """Log-likelihoods are measured from the maximum, so they are 0 or less."""

    values: Floats
    loglik: Floats
    # The quadratic approximation that the Wald test uses.
    wald: Floats
    estimate: float
    limits: Floats
    cutoff: float
    null: float
    # NaN if no fit has the coefficient at `null`.
    at_null: float
    slope: float


def profile_curve(
    refits: Refits, column: int, std_error: float, limits: Floats, critical: float, null: float
) -> ProfileCurve:
    """Refit at some values, and interpolate the signed root of the rise in deviance between."""
    profile = Profile(refits, column, critical)
    estimate = float(refits.solution.estimates.coef[column])

    def root(value: float) -> float:
        with suppress(ConvergenceError):
            return math.copysign(critical * (profile.excess(value) + 1), value - estimate)
        return math.nan

    anchors = np.array([estimate, *limits, null])
    anchors = anchors[np.isfinite(anchors)]
    span = np.ptp(anchors) or 1.0
    # An infinite limit gets room for the profile to level off in.
    margin = max(
        span, 2 * refits.solution.problem.eta_scale / refits.likelihood.encoded.magnitude[column]
    )
    before, after = np.where(np.isinf(limits), 2 * margin, 0.15 * span)
    ends = anchors.min() - before, anchors.max() + after
    count = 7 if refits.likelihood.encoded.blocks.n_rows > _MANY_ROWS else 33
    step = 1e-3 * (ends[1] - ends[0])
    spaced = np.linspace(*ends, count)
    spaced = spaced[np.abs(spaced[:, None] - anchors).min(axis=1) > 2 * step]
    knots = np.unique([*spaced, *anchors])
    roots = np.array([root(knot) for knot in knots])
    found = np.isfinite(roots)
    if found.sum() < 2:
        raise ConvergenceError("The model could not be fitted with the coefficient held fixed.")
    values = np.union1d(np.linspace(*ends, 300), knots)
    smooth = PchipInterpolator(knots[found], roots[found], extrapolate=False)(values)
    below, at_null, above = (-(root(null + side * step) ** 2) / 2 for side in (-1, 0, 1))
    return ProfileCurve(
        values=values,
        loglik=-np.square(smooth) / 2,
        wald=-np.square((values - estimate) / std_error) / 2,
        estimate=estimate,
        limits=limits,
        cutoff=-(critical**2) / 2,
        null=null,
        at_null=at_null if math.isfinite(at_null) else math.nan,
        slope=(above - below) / (2 * step),
    )
