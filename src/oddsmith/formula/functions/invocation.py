"""One call in a formula: its arguments, their types, and what it learns from the data."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.columns import label
from oddsmith.errors import DataError, FormulaError
from oddsmith.formula import Call, Name, Node
from oddsmith.formula.bases import Sample
from oddsmith.formula.operators import numeric
from oddsmith.formula.values import Value, as_factor

T = TypeVar("T")

# Keywords that Python reserves, that R lets one shorten, or that patsy and NumPy spell otherwise.
_KEYWORDS = {
    "from": "from_",
    "length": "length_out",
    "len": "length_out",
    "prob": "probs",
    "contr": "contrast",
    "include_intercept": "intercept",
}

# Knots and breaks change the fitted curve, so they must not move when rows are pooled. Centres and
# polynomials change only its coefficients.
_QUANTILE_BASED = ("ns", "bs", "quantile", "median", "IQR", "np.percentile")


class Context(Protocol):
    """What a function needs of the evaluator."""

    source: Source
    learning: bool
    typing: bool
    counts: Floats | None
    sizes: Callable[[], tuple[Floats | None, bool]]
    state: Any
    marked_missing: dict[str, Mask]

    def evaluate(self, node: Node) -> Value: ...
    def sample(self, call: Invocation, x: Floats) -> Sample: ...
    def column(self, name: str, as_labels: bool = False) -> Column: ...
    def constant(self, name: str) -> float | None: ...
    def learn_levels(self, key: str, factor: Factor, keeps_unused: bool) -> list[str]: ...
    def note_categories(self, name: str, factor: Factor) -> None: ...
    def conform(
        self, factor: Factor, levels: Sequence[str], name: str, rows: Integers | None = None
    ) -> Factor: ...


class Invocation:
    """One call in a formula: binds its arguments, checks their types and remembers its state."""

    def __init__(self, node: Call, context: Context) -> None:
        self.node, self.context = node, context

    def run(self, function: Callable[..., T]) -> T:
        bound = self.bind(function)
        for name, node in list(bound.arguments.items())[1:]:
            bound.arguments[name] = self.argument(name, node)
        return function(*bound.args, **bound.kwargs)

    @property
    def first(self) -> Node:
        """The argument that the function works on."""
        return next(
            (node for key, node in self.node.arguments if key in (None, "x")), self.node.children[0]
        )

    def bind(self, function: Callable[..., Any]) -> inspect.BoundArguments:
        """The arguments by name, not yet evaluated."""
        positional = [value for key, value in self.node.arguments if key is None]
        named = [(k.lower().replace(".", "_"), value) for k, value in self.node.arguments if k]
        names = (
            _KEYWORDS | {"x": "categories"}
            if "categories" in _signature(function).parameters
            else _KEYWORDS
        )
        named = [(names.get(key, key), value) for key, value in named]
        try:
            if len(dict(named)) < len(named):
                raise TypeError("is given an argument twice")
            bound = _signature(function).bind(self, *positional, **dict(named))
        except TypeError as problem:
            accepted = ", ".join(list(_signature(function).parameters)[1:])
            advice = " To compare, write '=='." * any(
                key in self.context.source.names for key, _ in self.node.arguments
            )
            raise self.error(f"{problem}. Its arguments are: {accepted}.{advice}") from None
        for name, node in list(bound.arguments.items()):
            # NULL and None stand for an argument that is left out, or for nothing to exclude.
            if isinstance(node, Name) and node.name in ("NULL", "None"):
                is_optional = bound.signature.parameters[name].default is None or name == "exclude"
                if is_optional and self.context.constant(node.name) is not None:
                    bound.arguments[name] = None
        return bound

    def argument(self, name: str, node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(self.argument(name if name == "categories" else "x", n) for n in node)
        if node is None or (name == "contrast" and isinstance(node, Call)):
            return node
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

    def factor(self, value: Value, node: Node | None = None) -> Factor:
        """An argument, by default the first, that must be one column."""
        if not isinstance(value, Numbers | Factor):
            raise self.error(f"{node.text if node else 'the first argument'} must be one column.")
        return as_factor(value, (node or self.first).label)

    def parsed(self, text: Factor, read: Callable[[str], float], kind: str, advice: str) -> Numbers:
        """The number that `read` finds in each row's label."""
        values = np.full(len(text.levels) + 1, np.nan)
        for code, level in enumerate(text.levels):
            try:
                values[code] = read(level)
            except (KeyError, ValueError):
                if (rows := text.codes == code).any():
                    where = self.context.source.where(int(rows.argmax()))
                    raise self.error(
                        f"the categories include {level!r}, in {where}, which is no {kind}. "
                        f"{advice}"
                    ) from None
        return Numbers(values.take(text.codes))

    def mark_missing(self, rows: Mask) -> None:
        """Say that these rows are meant to be missing, and are no failure of arithmetic."""
        if rows.any():
            self.context.marked_missing[self.node.text] = rows

    def whole(self, value: Value, name: str, least: int, most: int = limits.BASIS_SIZE) -> int:
        if not (isinstance(value, float) and value.is_integer() and least <= value <= most):
            raise self.error(f"{name} must be a whole number from {least} to {most}.")
        return int(value)

    def flag(self, value: Value, name: str) -> bool:
        if not isinstance(value, bool):
            raise self.error(f"{name} must be TRUE or FALSE.")
        return value

    def constants(self, value: Value, name: str, rising: bool = True) -> list[float]:
        """An argument that must be one or more numbers."""
        items = value if isinstance(value, tuple) else (value,)
        numbers = [item for item in items if isinstance(item, float) and item == item]
        if not 0 < len(numbers) == len(items) <= limits.BASIS_SIZE:
            raise self.error(f"{name} must be up to {limits.BASIS_SIZE} numbers, as in c(1, 5).")
        return sorted(numbers) if rising else numbers

    def labels(self, value: Value, name: str) -> tuple[str, ...]:
        labels = tuple(map(label, value)) if isinstance(value, tuple) else ()
        if not labels or len(set(labels)) < len(labels):
            raise self.error(f'{name} must be a list with no repeats, as in c("a", "b").')
        return labels

    def learn(self, x: Floats, lesson: Callable[[Sample], Any]) -> Any:
        """What `lesson` makes of the fitted data. It is worked out once, and then recalled."""
        calls, key = self.context.state.calls, self.node.text
        if key not in calls:
            if not (sample := self.context.sample(self, x)).size:
                raise DataError(f"No rows are left for {key}: all its values are missing.")
            calls[key] = learned = lesson(sample)
            parts = learned.values() if isinstance(learned, dict) else [learned]
            if not all(np.isfinite(part).all() for part in parts):
                raise self.error("the values are too large or too small. Change their units.")
        return calls[key]

    @property
    def has_learned_levels(self) -> bool:
        return f"levels in {self.node.text}" in self.context.state.calls

    def with_learned_levels(self, factor: Factor, keeps_unused: bool) -> Factor:
        """The factor with the levels that it had in the fitted data, so that positions agree."""
        context, key = self.context, f"levels in {self.node.text}"
        counted = None if context.counts is None else context.counts > 0
        if key not in context.state.calls:
            seen = (
                factor
                if counted is None
                else replace(factor, codes=np.where(counted, factor.codes, np.intp(-1)))
            )
            context.state.calls[key] = context.learn_levels(key, seen, keeps_unused)
        rows = None if counted is None else np.flatnonzero(counted)
        known = context.conform(factor, context.state.calls[key], self.first.label, rows)
        # Only a row that counts for nothing can have lost its level, and any other will do for it.
        codes = np.where(
            (known.codes < 0) & (factor.codes >= 0) & bool(known.levels), 0, known.codes
        )
        self.mark_missing(codes < 0)
        return replace(known, codes=codes)

    def note_categories(self, node: Node, factor: Factor) -> None:
        """Remember that a column can take only these values, if `node` is one."""
        if isinstance(node, Call) and node.function in ("factor", "as.factor", "ordered", "C"):
            node = node.children[0] if len(node.children) == 1 else node
        if isinstance(node, Name) and factor.kind != "logical":
            self.context.note_categories(node.name, factor)

    def sample(self, x: Floats) -> Sample:
        """The values that count."""
        counts, is_continuous = self.context.counts, False
        if self.node.function in _QUANTILE_BASED:
            sizes, is_continuous = self.context.sizes()
            if sizes is not None:
                counts = sizes if counts is None else counts * sizes
        if counts is None and len(x) and np.isfinite(x.sum()):
            return Sample(x)
        usable = ~np.isnan(x) if counts is None else ~np.isnan(x) & (counts > 0)
        if (infinite := np.isinf(x) & usable).any():
            where = self.context.source.where(int(infinite.argmax()))
            name = self.node.children[0].label
            raise DataError(f"{name!r} is infinite in {where}. Correct or remove that row.")
        return Sample(x[usable], None if counts is None else counts[usable], is_continuous)


@lru_cache(maxsize=256)
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)
