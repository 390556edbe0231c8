"""Wald statistics and intervals."""

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.inference.distributions import critical_value, two_sided_p


def wald_columns(
    estimate: Floats,
    std_error: Floats,
    df: Floats | float,
    level: float,
    exponentiate: bool = False,
) -> dict[str, Floats]:
    """The columns of a coefficient table. Only the estimate and its limits are exponentiated.

    Degrees of freedom that are given for each estimate have a column.
    """
    statistic = estimate / std_error
    half_width = critical_value(level, df) * std_error
    scale = np.exp if exponentiate else np.array
    return {
        "estimate": scale(estimate),
        "std_error": std_error.copy(),
        "statistic": statistic,
        **({"df": np.where(np.isnan(statistic), np.nan, df)} if np.ndim(df) else {}),
        "p_value": two_sided_p(statistic, df),
        "conf_low": scale(estimate - half_width),
        "conf_high": scale(estimate + half_width),
    }
