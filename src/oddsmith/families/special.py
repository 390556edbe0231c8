"""Pieces of log-likelihoods, in forms that do not cancel when counts are huge or fits are close."""

import math

import numpy as np

from oddsmith.arrays import Floats

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def ratio_deviance(ratio: Floats) -> Floats:
    """r − 1 − log r. Both parts see the same rounded r, so they cancel cleanly near r = 1."""
    return (ratio - 1) - np.log(ratio)


def log_ratio_deviance(log_ratio: Floats) -> Floats:
    """`ratio_deviance` from log r, for when r itself may underflow."""
    return np.expm1(log_ratio) - log_ratio


def stirling_remainder(x: Floats) -> Floats:
    """log x! − (x log x − x), for x ≥ 0: minus the log-probability of x under Poisson(x)."""
    distinct, index = np.unique(x, return_inverse=True)
    split = np.searchsorted(distinct, 30.0)
    small, large = distinct[:split].tolist(), distinct[split:]
    # `math` serves the few small counts, which spares a small fit the import of SciPy.
    direct = [math.lgamma(k + 1) - k * math.log(k) + k if k else 0.0 for k in small]
    s = large**-2.0
    series = (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))) / large
    return np.concatenate([direct, _HALF_LOG_TWO_PI + 0.5 * np.log(large) + series])[index]


def digamma_minus_log(x: Floats | float) -> Floats:
    """ψ(x) − log x."""
    from scipy.special import digamma

    s = 1 / np.square(x)
    series = -0.5 / x - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))
    return np.where(np.greater(x, 30), series, digamma(x) - np.log(x))
