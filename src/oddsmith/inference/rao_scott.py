"""Rao and Scott's likelihood-ratio test for survey data."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from oddsmith.arrays import Floats


def p_value(rise: float, design_effects: Floats, df: float) -> float:
    """The chance that Σ effect × χ²₁, over an independent χ² on `df` over `df`, exceeds the `rise`.

    This is the saddlepoint approximation, which stays accurate far into the tail, to the chance
    that a sum with one negative term exceeds 0.
    """
    if not 0 < rise < math.inf:
        return float(rise <= 0)
    weights = np.append(design_effects, -rise / df) / design_effects.max()
    counts = np.append(np.ones(len(design_effects)), df)

    def slope(t: float) -> float:
        return float(counts @ (weights / (1 - 2 * t * weights)))

    ends = (1 - 1e-12) / (2 * weights[-1]), (1 - 1e-12) / 2
    t = brentq(slope, *ends, xtol=1e-14, maxiter=500)
    relative = weights / (1 - 2 * t * weights)
    variance = 2 * counts @ relative**2
    if abs(v := t * math.sqrt(variance)) < 1e-4:  # at the mean, the formula below is 0 / 0
        return float(ndtr(-v - 8 * counts @ relative**3 / (6 * variance**1.5)))
    w = math.copysign(math.sqrt(counts @ np.log1p(-2 * t * weights)), t)
    return float(ndtr(-w - math.log(v / w) / w))
