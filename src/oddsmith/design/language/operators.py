"""Arithmetic, comparison and logic inside a formula's calls. All arithmetic is in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data import Factor, Numbers
from oddsmith.data.columns import label, logical
from oddsmith.design.language.values import Basis, Times, Value, Variable
from oddsmith.errors import suggest
from oddsmith.formula import Node, Unary

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": lambda base, power: np.asarray(base) ** power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_LONGEST_RANGE = 10_000


def numeric(node: Node, value: Value) -> Floats | float:
    """A value as numbers, with truth as 1 and 0."""
    if isinstance(value, Numbers):
        return value.values
    if isinstance(value, float | bool):
        return float(value)
    if isinstance(value, Factor) and value.kind == "logical":
        return np.array([*(level == "True" for level in value.levels), np.nan])[value.codes]
    if isinstance(value, Basis) and len(value.values) == 1:
        return value.values[0]
    found = {Basis: "several columns", tuple: "a list"}.get(type(value), "text or categories")
    raise node.place.error(f"{node.text} needs numbers, but is given {found}.")


def wrap(result: Any) -> Value:
    """The value for a result of NumPy's."""
    return Numbers(result) if np.ndim(result) else float(result)


def _truth(result: Any, unknown: Any) -> Value:
    return logical(result, unknown) if np.ndim(result) else bool(result)


def unary(node: Unary, value: Value) -> Value:
    """Apply a sign, a negation or parentheses."""
    if node.operator == "(":
        return value
    x = numeric(node, value)
    if node.operator == "!":
        return _truth(x == 0, np.isnan(x))
    return wrap(-x if node.operator == "-" else x)


def binary(node: Node, operator: str, left: Value, right: Value) -> Value:
    """Apply an infix operator."""
    if operator == "%in%":
        return _membership(node, left, right if isinstance(right, tuple) else (right,))
    if operator in _COMPARISONS:
        a, b = _comparable(node, operator, left, right)
        return _truth(_COMPARISONS[operator](a, b), np.isnan(a) | np.isnan(b))
    a, b = numeric(node, left), numeric(node, right)
    if operator in _ARITHMETIC:
        return wrap(_ARITHMETIC[operator](a, b))
    if operator == ":":
        if not (isinstance(a, float) and isinstance(b, float) and abs(b - a) < _LONGEST_RANGE):
            raise node.place.error("Inside a call, ':' makes a range of numbers such as 1:5.")
        return tuple((a + np.sign(b - a) * np.arange(int(abs(b - a) + 1e-10) + 1)).tolist())
    # As in R, a missing operand matters only where the other does not settle the answer.
    settling = operator == "|"
    settled = (np.sign(np.abs(a)) == settling) | (np.sign(np.abs(b)) == settling)
    return _truth(settled == settling, ~settled & (np.isnan(a) | np.isnan(b)))


def levels_compared(node: Node, operator: str, left: Value, right: Value) -> list[str]:
    """The levels that a comparison names, with any that differ from them only in letter case.

    A level that does not occur is refused, since it is most likely a typo.
    """
    factor, other = (left, right) if _is_categorical(left) else (right, left)
    is_comparison = operator in _COMPARISONS or operator == "%in%"
    if not (is_comparison and _is_categorical(factor)) or isinstance(other, Variable):
        return []
    assert isinstance(factor, Factor)
    named, known = list(map(label, other if isinstance(other, tuple) else (other,))), factor.levels
    if absent := set(named).difference(known):
        level = min(absent)
        hint = suggest(level, known, "levels")
        raise node.place.error(f"The column has no level {level!r}. {hint}")
    folded = {level.casefold() for level in named}
    return [level for level in known if level.casefold() in folded]


def _is_categorical(value: Value) -> bool:
    return isinstance(value, Factor) and value.kind != "logical"


def _comparable(node: Node, operator: str, left: Value, right: Value) -> tuple[Any, Any]:
    """Two operands as numbers on one scale."""
    factors = [v for v in (left, right) if isinstance(v, Factor) and _is_categorical(v)]
    if not factors:
        times = [value for value in (left, right) if isinstance(value, Times)]
        if len(times) == 2 or (times and str in (type(left), type(right))):
            return _seconds(node, left), _seconds(node, right)
        return numeric(node, left), numeric(node, right)
    ranked = all(factor.ordered and factor.levels == factors[0].levels for factor in factors)
    if operator not in ("==", "!=") and not ranked:
        raise node.place.error(
            f"'{operator}' needs an order, and these categories have none. "
            'Use == or %in% c("a", "b").'
        )
    levels = list(dict.fromkeys(level for factor in factors for level in factor.levels))

    def position(value: Value) -> Any:
        if isinstance(value, Factor):
            codes = value.recode(levels).codes
            return np.where(codes < 0, np.nan, codes)
        if not isinstance(value, str | float):
            raise node.place.error("Categories can be compared only with a level or each other.")
        return float(levels.index(label(value))) if label(value) in levels else -1.0

    return position(left), position(right)


def _seconds(node: Node, value: Value) -> Any:
    if isinstance(value, Times):
        return value.values * value.seconds_per_unit
    try:
        return (np.datetime64(str(value)) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    except ValueError:
        raise node.place.error(f'{value!r} is not a date such as "2020-03-31".') from None


def _membership(node: Node, value: Value, members: tuple[Value, ...]) -> Value:
    # One pass, however long the list is. Only dates and mistakes are left for the loop.
    if isinstance(value, Numbers) and all(isinstance(member, float) for member in members):
        return _truth(np.isin(value.values, np.array(members)), np.isnan(value.values))
    if isinstance(value, Factor) and _is_categorical(value) and isinstance(members[0], str | float):
        wanted = set(map(label, members))
        among = np.array([*(level in wanted for level in value.levels), False])
        return _truth(among[value.codes], value.codes < 0)
    result: Value = False
    for member in members:
        result = binary(node, "|", result, binary(node, "==", value, member))
    return result
