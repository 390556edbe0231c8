"""One call in a formula: its arguments, their types, and what it learns from the data."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.columns import label
from oddsmith.design.language.bases import Sample
from oddsmith.design.language.operators import numeric
from oddsmith.design.language.values import Value, as_factor
from oddsmith.errors import DataError, FormulaError
from oddsmith.formula import Call, Name, Node


class Context(Protocol):
    """What a function needs of the evaluator."""

    source: Source
    learning: bool
    counts: Floats | None
    memory: Any

    def evaluate(self, node: Node) -> Value: ...
    def sample(self, call: Invocation, x: Floats) -> Sample: ...
    def column(self, name: str, as_labels: bool = False) -> Column: ...


class Invocation:
    """One call in a formula: binds its arguments, checks their types and remembers its state."""

    def __init__(self, node: Call, context: Context) -> None:
        self.node, self.context = node, context

    def run(self, function: Callable[..., Value]) -> Value:
        bound = self.bind(function)
        for name, node in list(bound.arguments.items())[1:]:
            bound.arguments[name] = self.argument(name, node)
        return function(*bound.args, **bound.kwargs)

    def bind(self, function: Callable[..., Value]) -> inspect.BoundArguments:
        """The arguments by name, not yet evaluated."""
        positional = [value for key, value in self.node.arguments if key is None]
        named = [(k.lower().replace(".", "_"), value) for k, value in self.node.arguments if k]
        try:
            if len(dict(named)) < len(named):
                raise TypeError("is given an argument twice")
            return _signature(function).bind(self, *positional, **dict(named))
        except TypeError as problem:
            accepted = ", ".join(list(_signature(function).parameters)[1:])
            raise self.error(f"{problem}. Its arguments are: {accepted}.") from None

    def argument(self, name: str, node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(self.context.evaluate, node))
        if isinstance(node, Name):
            if name == "contrast":
                return node.name
            if name == "categories":
                return self.context.column(node.name, as_labels=True)
            if name != "x" and node.name in ("T", "F") and not self.context.source.find(node.name):
                return node.name == "T"
        return self.context.evaluate(node)

    def error(self, message: str) -> FormulaError:
        return self.node.place.error(f"{self.node.function}(): {message}")

    def numbers(self, value: Value) -> Floats:
        """An argument that must be a numeric column."""
        x = numeric(self.node, value)
        if isinstance(x, float):
            raise self.error("the first argument must use a column.")
        return x

    def factor(self, value: Value) -> Factor:
        if not isinstance(value, Numbers | Factor):
            raise self.error("the first argument must be one column.")
        return as_factor(value, self.node.children[0].label)

    def whole(self, value: Value, name: str, least: int, most: int = limits.BASIS_SIZE) -> int:
        if not (isinstance(value, float) and value.is_integer() and least <= value <= most):
            raise self.error(f"{name} must be a whole number from {least} to {most}.")
        return int(value)

    def flag(self, value: Value, name: str) -> bool:
        if not isinstance(value, bool):
            raise self.error(f"{name} must be TRUE or FALSE.")
        return value

    def constants(self, value: Value, name: str) -> list[float]:
        """An argument that must be one or more numbers, in rising order."""
        items = value if isinstance(value, tuple) else (value,)
        numbers = [item for item in items if isinstance(item, float) and item == item]
        if not 0 < len(numbers) == len(items) <= limits.BASIS_SIZE:
            raise self.error(f"{name} must be up to {limits.BASIS_SIZE} numbers, as in c(1, 5).")
        return sorted(numbers)

    def labels(self, value: Value, name: str) -> tuple[str, ...]:
        labels = tuple(map(label, value)) if isinstance(value, tuple) else ()
        if not labels or len(set(labels)) < len(labels):
            raise self.error(f'{name} must be a list with no repeats, as in c("a", "b").')
        return labels

    def learn(self, x: Floats, lesson: Callable[[Sample], Any]) -> Any:
        """What `lesson` makes of the fitted data. It is worked out once, and then recalled."""
        calls, key = self.context.memory.calls, self.node.text
        if key not in calls:
            if not (sample := self.context.sample(self, x)).size:
                raise DataError(f"No rows are left for {key}: all its values are missing.")
            calls[key] = learned = lesson(sample)
            parts = learned.values() if isinstance(learned, dict) else [learned]
            if not all(np.isfinite(part).all() for part in parts):
                raise self.error("the values are too large or too small. Change their units.")
        return calls[key]

    def sample(self, x: Floats) -> Sample:
        """The values that count."""
        counts = self.context.counts
        if counts is None and len(x) and np.isfinite(x.sum()):
            return Sample(x)
        usable = ~np.isnan(x) if counts is None else ~np.isnan(x) & (counts > 0)
        if (infinite := np.isinf(x) & usable).any():
            where = self.context.source.where(int(infinite.argmax()))
            name = self.node.children[0].label
            raise DataError(f"{name!r} is infinite in {where}. Correct or remove that row.")
        return Sample(x[usable], None if counts is None else counts[usable])


@cache
def _signature(function: Callable[..., Value]) -> inspect.Signature:
    return inspect.signature(function)
