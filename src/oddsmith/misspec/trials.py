"""Power and sample size of a randomised trial, under analyses that adjust for more or less."""

import math
from collections.abc import Mapping

import numpy as np

from oddsmith.inference.distributions import critical_value
from oddsmith.misspec.least_false import LeastFalse
from oddsmith.misspec.rows import TREATMENT
from oddsmith.present.table import Table


def compare(analyses: Mapping[str, LeastFalse], n: int | None, power: float, alpha: float) -> Table:
    """One row for each analysis. The test divides by the model-based standard error."""
    from scipy.special import ndtr, ndtri

    rows = []
    for result in analyses.values():
        at = result.names.index(TREATMENT)
        sds = (math.sqrt(cov[at, at]) for cov in result.limit.covariances)
        rows.append([0.0 if result.limit.is_zero[at] else result.exact[at], *sds])
    effect, reported, real = np.array(rows).T
    bar = critical_value(1 - alpha, math.inf) * reported
    ratio = {"logit": "odds_ratio", "log": "ratio", "cloglog": "hazard_ratio"}
    columns = {"adjusted_for": list(analyses), "estimate": effect}
    if name := ratio.get(result.model.link.name):
        columns[name] = np.exp(effect)
    if n is not None:
        signal = np.abs(effect) * math.sqrt(n)
        columns["std_error"] = reported / math.sqrt(n)
        columns["power"] = ndtr((signal - bar) / real) + ndtr((-signal - bar) / real)
    columns["sample_size"] = 2 * np.ceil(((bar + ndtri(power) * real) / effect) ** 2 / 2)
    note = (
        f"sample_size is over both arms, for {100 * power:g}% power in a two-sided Wald test of "
        f"size {alpha:g}." + (f" std_error and power are at n = {n:,}." if n else "")
    )
    return Table(columns, "The randomised treatment", [note])
