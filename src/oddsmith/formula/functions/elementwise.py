"""The functions of a formula that act on each row separately."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from oddsmith.formula.functions.invocation import Invocation
from oddsmith.formula.operators import binary, numeric, wrap
from oddsmith.formula.values import Value, at_precision, bits_of

_Operation: TypeAlias = Callable[[Any], Any]

# Each function with its derivative.
SMOOTH: dict[str, tuple[_Operation, _Operation]] = {
    "log": (np.log, lambda x: np.divide(1, x)),
    "log2": (np.log2, lambda x: 1 / (x * math.log(2))),
    "log10": (np.log10, lambda x: 1 / (x * math.log(10))),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "cbrt": (np.cbrt, lambda x: 1 / (3 * np.cbrt(x) ** 2)),
    "np.square": (np.square, lambda x: 2 * x),
    "abs": (np.abs, np.sign),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: 1 / np.cos(x) ** 2),
    "asin": (np.arcsin, lambda x: 1 / np.sqrt(1 - x * x)),
    "acos": (np.arccos, lambda x: -1 / np.sqrt(1 - x * x)),
    "atan": (np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": (np.sinh, np.cosh),
    "cosh": (np.cosh, np.sinh),
    "tanh": (np.tanh, lambda x: 1 / np.cosh(x) ** 2),
    "asinh": (np.arcsinh, lambda x: 1 / np.hypot(1, x)),
    "atanh": (np.arctanh, lambda x: 1 / (1 - x * x)),
    "qlogis": (lambda p: np.log(p) - np.log1p(-p), lambda p: 1 / (p * (1 - p))),
    "plogis": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.5 / (1 + np.cosh(x))),
}
_STEPS: dict[str, _Operation] = {
    "floor": np.floor,
    "ceiling": np.ceil,
    "trunc": np.trunc,
    "sign": np.sign,
}


def _smooth(operation: _Operation) -> Callable[..., Value]:
    return lambda call, x: wrap(operation(numeric(call.node, x)), x)


def _step(operation: _Operation) -> Callable[..., Value]:
    return lambda call, x: wrap(operation(at_precision(numeric(call.node, x), bits_of(x))))


def _pairwise(operation: Callable[[Any, Any], Any]) -> Callable[..., Value]:
    return lambda call, x, y: wrap(operation(numeric(call.node, x), numeric(call.node, y)), x, y)


def _log(call: Invocation, x: Value, base: Value | None = None) -> Value:
    logs = np.log(numeric(call.node, x))
    return wrap(logs if base is None else logs / np.log(numeric(call.node, base)), x)


def _round(call: Invocation, x: Value, digits: Value = 0.0) -> Value:
    values = at_precision(numeric(call.node, x), bits_of(x))
    unit = 10.0 ** call.integer(digits, "digits", -15, 15)
    # As in R, the nearer neighbour wins: 0.15 is stored a little under, and so rounds down.
    low, high = np.floor(values * unit) / unit, np.ceil(values * unit) / unit
    excess = (values - low) - (high - values)
    even = np.rint(values * unit) / unit
    return wrap(np.where(excess < 0, low, np.where(excess > 0, high, even)))


def _numpy_round(call: Invocation, x: Value, decimals: Value = 0.0) -> Value:
    unit = 10.0 ** call.integer(decimals, "decimals", -15, 15)
    return wrap(np.rint(at_precision(numeric(call.node, x) * unit, bits_of(x))) / unit)


def _clip(
    call: Invocation, x: Value, a_min: Value | None = None, a_max: Value | None = None
) -> Value:
    low = -math.inf if a_min is None else numeric(call.node, a_min)
    high = math.inf if a_max is None else numeric(call.node, a_max)
    return wrap(np.clip(numeric(call.node, x), low, high), x)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": lambda call, x: x,
    **{name: _smooth(operation) for name, (operation, _) in SMOOTH.items()},
    "log": _log,  # which also takes a base
    **{name: _step(operation) for name, operation in _STEPS.items()},
    "round": _round,
    "np.round": _numpy_round,
    "pmin": _pairwise(np.minimum),
    "pmax": _pairwise(np.maximum),
    "np.power": lambda call, x, y: binary(call.node, "^", x, y),
    "np.clip": _clip,
}
