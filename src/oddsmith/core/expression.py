"""Expression trees for the prediction of one row, which become SQL or score a row in Python.

NumPy's functions build a tree when they are given one. So the code that computes a link or a
formula's function on arrays also gives its expression. A missing value is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from oddsmith.errors import OddsmithError


class NotExpressibleError(OddsmithError):
    """Some computation has no expression tree."""


class Expression(NDArrayOperatorsMixin):
    """A number or a label that depends on a row. A condition is 1 or 0."""

    # To NumPy code it stands for a column.
    ndim = 1
    __hash__ = object.__hash__

    @property
    def children(self) -> Sequence[Operand]:
        return ()

    @cached_property
    def depth(self) -> int:
        return 1 + max((c.depth for c in self.children if isinstance(c, Expression)), default=0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options.keys() - {"out"}:
            self.__array__()
        return _apply(ufunc, [x if isinstance(x, Expression | str) else float(x) for x in inputs])

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if options or function not in _ARRAY_FUNCTIONS:
            self.__array__()
        return _ARRAY_FUNCTIONS[function](*args)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise NotExpressibleError("It is computed by more than arithmetic on each row.")

    __bool__ = __len__ = __getitem__ = __array__

    def astype(self, dtype: Any) -> Any:
        """The nearest float of a narrower type, which SQLite lacks, by Veltkamp's splitting."""
        if not (spare_bits := 52 - np.finfo(dtype).nmant):
            return self
        scaled = self * (2.0**spare_bits + 1)
        return scaled - (scaled - self)


Operand: TypeAlias = Expression | float | str


@dataclass(eq=False)
class ColumnValue(Expression):
    """A column's value. A time is in seconds since 1970."""

    name: str
    kind: Literal["number", "text", "logical", "time"]


@dataclass(eq=False)
class Apply(Expression):
    """A NumPy function. `np.add` may have any number of arguments."""

    function: np.ufunc
    arguments: Sequence[Operand]

    @property
    def children(self) -> Sequence[Operand]:
        return self.arguments


@dataclass(eq=False)
class Lookup(Expression):
    """The result for a value in a table, for any `other` value, or for a missing one."""

    subject: Expression
    table: Mapping[Any, Operand]
    other: Operand
    missing: Operand

    @property
    def results(self) -> list[Operand]:
        return [*self.table.values(), self.other, self.missing]

    @property
    def children(self) -> Sequence[Operand]:
        return [self.subject, *self.results]


@dataclass(eq=False)
class Intervals(Expression):
    """The result for the interval that holds a number, or for a missing one."""

    subject: Expression
    # The upper end of each interval but the last, and whether the interval includes it.
    ends: Sequence[tuple[float, bool]]
    within: Sequence[Operand]
    missing: Operand

    @property
    def results(self) -> list[Operand]:
        return [*self.within, self.missing]

    @property
    def children(self) -> Sequence[Operand]:
        return [self.subject, *self.results]


def is_missing(value: object) -> bool:
    """Whether a value is the constant NaN."""
    return isinstance(value, float) and value != value


def identity_of(value: Operand) -> object:
    """A key that is equal for the same expression, or for equal constants."""
    return (id(value),) if isinstance(value, Expression) else None if is_missing(value) else value


def _apply(function: np.ufunc, arguments: Sequence[Operand]) -> Operand:
    keys = list(map(identity_of, arguments))
    if function is np.add:
        return total(arguments)
    if function is np.positive or _NEUTRAL.get(function, ()) == keys[-1]:
        return arguments[0]
    if function is np.multiply and keys[0] == 1:
        return arguments[1]
    return Apply(function, arguments)


def total(parts: Iterable[Any]) -> Any:
    """A sum."""
    kept = [part for part in parts if identity_of(part) != 0]
    if len(kept) < 2 or not any(isinstance(part, Expression) for part in kept):
        return kept[0] if len(kept) == 1 else float(sum(kept))
    return Apply(np.add, kept)


def lookup(
    subject: Operand, table: Mapping[Any, Any], other: Any = math.nan, missing: Any = math.nan
) -> Any:
    """A `Lookup`, merged with its subject if that itself chooses between constants."""
    if (values := constant_results(subject)) is not None:
        chosen = {k: missing if k is None else table.get(k, other) for k in values}
        return _with_results(subject, lambda value: chosen[identity_of(value)])
    assert isinstance(subject, Expression)
    default = identity_of(other)
    table = {key: value for key, value in table.items() if identity_of(value) != default}
    is_constant = not table and default == identity_of(missing)
    return other if is_constant else Lookup(subject, table, other, missing)


def intervals(
    subject: Expression,
    ends: Sequence[tuple[float, bool]],
    within: Sequence[Any],
    missing: Any = math.nan,
) -> Any:
    """An `Intervals`, with neighbours that have the same result merged."""
    keys = list(map(identity_of, within))
    changes = [k for k in range(len(ends)) if keys[k] != keys[k + 1]]
    if not changes:
        return lookup(subject, {}, within[0], missing)
    results = [*(within[k] for k in changes), within[-1]]
    return Intervals(subject, [ends[k] for k in changes], results, missing)


def constant_results(value: Operand) -> dict[object, Operand] | None:
    """All that an expression can be, by `identity_of`, if it only chooses between constants."""
    if not isinstance(value, Lookup | Intervals):
        return None if isinstance(value, Expression) else {identity_of(value): value}
    found: dict[object, Operand] = {}
    for result in value.results:
        if (own := constant_results(result)) is None:
            return None
        found.update(own)
    return found


def _with_results(value: Operand, replace: Callable[[Operand], Operand]) -> Any:
    if not isinstance(value, Lookup | Intervals):
        return replace(value)
    *results, missing = (_with_results(result, replace) for result in value.results)
    if isinstance(value, Intervals):
        return intervals(value.subject, value.ends, results, missing)
    table = dict(zip(value.table, results, strict=False))
    return lookup(value.subject, table, results[-1], missing)


def choice(condition: Any, if_true: Any, if_false: Any) -> Any:
    """As `np.where`, but missing where the condition is."""
    return lookup(condition, {0.0: if_false}, if_true)


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The polynomial with these coefficients, the constant first, by Horner's rule."""
    result = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = result * x + coefficient
    return result


# The right operands that change nothing.
_NEUTRAL: dict[np.ufunc, object] = {
    np.multiply: 1.0,
    np.divide: 1.0,
    np.power: 1.0,
    np.subtract: 0.0,
}
_ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.ndim: lambda x: 1,
    np.where: choice,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
}
