"""The functions of a formula that summarise a column. Each is learned from the fitted data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith.formula.bases import Sample
from oddsmith.formula.functions.invocation import Invocation
from oddsmith.formula.values import Value


def _learned(call: Invocation, x: Value, na_rm: Value, lesson: Callable[[Sample], Any]) -> Value:
    def checked(sample: Sample) -> Any:
        if not isinstance(na_rm, bool):
            paired = {"min": "pmin", "max": "pmax"}.get(call.node.function)
            advice = f" To compare values within each row, write {paired}(a, b)." if paired else ""
            raise call.error(f"it summarises one column, and takes no other value.{advice}")
        return lesson(sample)

    found = call.learn(call.numbers(x), checked)
    return tuple(map(float, found)) if isinstance(found, list) else float(found)


def _statistic(lesson: Callable[[Sample], Any]) -> Callable[..., Value]:
    return lambda call, x, na_rm=True: _learned(call, x, na_rm, lesson)


def _quantile(
    call: Invocation,
    x: Value,
    probs: Value = (0.0, 0.25, 0.5, 0.75, 1.0),
    na_rm: Value = True,
    names: Value = True,
    type: Value = 7.0,
) -> Value:
    if type != 7:
        raise call.error("only type=7, which is R's default, is offered.")
    return _quantiles(call, x, probs, na_rm, 1)


def _quantiles(call: Invocation, x: Value, given: Value, na_rm: Value, whole: int) -> Value:
    shares = np.array(call.constants(given, "probs", rising=False)) / whole
    if not (shares.min() >= 0 and shares.max() <= 1):
        raise call.error(f"the probabilities must be from 0 to {whole}.")
    pick = slice(None) if isinstance(given, tuple) and len(given) > 1 else 0
    return _learned(call, x, na_rm, lambda sample: sample.quantiles(shares)[pick])


def _numpy_variance(call: Invocation, x: Value, *, ddof: Value = 0.0) -> float:
    lost = call.whole(ddof, "ddof", 0, 1)
    return float(call.learn(call.numbers(x), lambda sample: sample.variance(lost)))


def _interquartile_range(sample: Sample) -> float:
    low, high = sample.quantiles(np.array([0.25, 0.75]))
    return high - low


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "mean": _statistic(Sample.mean),
    "sum": _statistic(lambda sample: float(sample.total(lambda x: x))),
    "sd": _statistic(lambda sample: sample.spread(sample.mean())),
    "var": _statistic(lambda sample: sample.variance(1)),
    "median": _statistic(lambda sample: sample.quantiles(np.array([0.5]))[0]),
    "min": _statistic(lambda sample: sample.range()[0]),
    "max": _statistic(lambda sample: sample.range()[1]),
    "range": _statistic(lambda sample: sample.range()),
    "IQR": _statistic(_interquartile_range),
    "quantile": _quantile,
    "np.percentile": lambda call, x, q: _quantiles(call, x, q, True, 100),
    "np.var": _numpy_variance,
    "np.std": lambda call, x, *, ddof=0.0: math.sqrt(_numpy_variance(call, x, ddof=ddof)),
}
