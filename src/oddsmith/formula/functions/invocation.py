"""One call in a formula: its arguments, their types, and its state from the training data."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Mask
from oddsmith.data import Factor, Numbers
from oddsmith.data.columns import label
from oddsmith.errors import DataError, FormulaError
from oddsmith.formula import Call, Name, Node
from oddsmith.formula.environment import Environment
from oddsmith.formula.operators import numeric
from oddsmith.formula.statistics import WeightedValues
from oddsmith.formula.values import Value, as_factor, listed

T = TypeVar("T")
_NO_LEVEL = np.intp(-1)  # typed, so that it also widens unsigned codes

# Keywords that Python reserves, that R lets one shorten, or that patsy and NumPy spell otherwise.
_KEYWORDS = {
    "from": "from_",
    "length": "length_out",
    "len": "length_out",
    "prob": "probs",
    "contr": "contrast",
    "include_intercept": "intercept",
}

# These are also weighted by trials and exposure. Knots and breaks change the fitted curve, so they
# must not move when rows are aggregated. Centres and polynomials change only its coefficients.
_QUANTILE_BASED = ("ns", "bs", "s", "quantile", "median", "IQR", "np.percentile")
# These are weighted by exposure in every family, even where rows cannot be aggregated.
_EXPOSURE_BASED = ("qcut", "lump")


class Invocation:
    """The first argument of every function in `FUNCTIONS`."""

    def __init__(self, node: Call, env: Environment) -> None:
        self.node, self.env = node, env

    def run(self, function: Callable[..., T]) -> T:
        """Evaluate the arguments, and call the function."""
        bound = self.bind(function)
        for name, node in list(bound.arguments.items())[1:]:
            bound.arguments[name] = self.argument(name, node)
        return function(*bound.args, **bound.kwargs)

    @property
    def first(self) -> Node:
        """The argument that the function works on."""
        return self.node.first

    def bind(self, function: Callable[..., Any]) -> inspect.BoundArguments:
        """The arguments by name, not yet evaluated."""
        positional = [value for key, value in self.node.arguments if key is None]
        named = [(k.lower().replace(".", "_"), value) for k, value in self.node.arguments if k]
        signature = _signature(function)
        aliases = _KEYWORDS | ({"x": "categories"} if "categories" in signature.parameters else {})
        named = [(aliases.get(key, key), value) for key, value in named]
        try:
            if len(dict(named)) < len(named):
                raise TypeError("is given an argument twice")
            bound = signature.bind(self, *positional, **dict(named))
        except TypeError as problem:
            accepted = ", ".join(list(signature.parameters)[1:])
            advice = " To compare, write '=='." * any(
                key in self.env.source.names for key, _ in self.node.arguments
            )
            raise self.error(f"{problem}. Its arguments are: {accepted}.{advice}") from None
        for name, node in list(bound.arguments.items()):
            # NULL and None stand for an argument that is left out, or for nothing to exclude.
            if isinstance(node, Name) and node.name in ("NULL", "None"):
                is_optional = signature.parameters[name].default is None or name == "exclude"
                if is_optional and self.env.constant(node.name) is not None:
                    bound.arguments[name] = None
        return bound

    def argument(self, name: str, node: Any) -> Any:
        """Evaluate one argument. `categories` reads a column as labels; `contrast` is a name."""
        if isinstance(node, tuple):
            return tuple(self.argument(name if name == "categories" else "x", n) for n in node)
        if node is self.node.smooth_by:
            return node  # a variable of its own, in the same term
        if node is None or (name == "contrast" and isinstance(node, Call)):
            return node
        if isinstance(node, Name):
            if name == "contrast":
                return node.name
            if name == "categories":
                return self.env.column(node.name, as_labels=True)
            if name != "x" and node.name in ("T", "F") and not self.env.source.find(node.name):
                return node.name == "T"
        return self.env.evaluate(node)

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
                    where = self.env.source.where(int(rows.argmax()))
                    raise self.error(
                        f"the categories include {level!r}, in {where}, which is not a {kind}. "
                        f"{advice}"
                    ) from None
        return Numbers(values.take(text.codes))

    def set_missing(self, rows: Mask) -> None:
        """Record that these rows are NA on purpose, and not from invalid arithmetic."""
        if rows.any():
            self.env.set_missing[self.node.text] = rows

    def integer(self, value: Value, name: str, least: int, most: int = limits.BASIS_SIZE) -> int:
        if not (isinstance(value, float) and value.is_integer() and least <= value <= most):
            raise self.error(f"{name} must be a whole number from {least} to {most}.")
        return int(value)

    def flag(self, value: Value, name: str) -> bool:
        if not isinstance(value, bool):
            raise self.error(f"{name} must be TRUE or FALSE.")
        return value

    def constants(self, value: Value, name: str, sort: bool = True) -> list[float]:
        """An argument that must be one or more numbers."""
        items = listed(value)
        numbers = [item for item in items if isinstance(item, float) and item == item]
        if not 0 < len(numbers) == len(items) <= limits.BASIS_SIZE:
            raise self.error(f"{name} must be up to {limits.BASIS_SIZE} numbers, as in c(1, 5).")
        return sorted(numbers) if sort else numbers

    def labels(self, value: Value, name: str) -> tuple[str, ...]:
        labels = tuple(map(label, value)) if isinstance(value, tuple) else ()
        if not labels or len(set(labels)) < len(labels):
            raise self.error(f'{name} must be a list with no repeats, as in c("a", "b").')
        return labels

    def state(self, x: Floats, estimate: Callable[[WeightedValues], Any]) -> Any:
        """What `estimate` gives for the training data's `x`. New data reuse the result."""
        calls, key = self.env.state.calls, self.node.text
        if self.env.is_training and key not in calls:
            if not (sample := self.sample(x)).size:
                raise DataError(f"No rows are left for {key}: all its values are missing.")
            calls[key] = state = estimate(sample)
            parts = state.values() if isinstance(state, dict) else [state]
            if not all(np.isfinite(part).all() for part in parts):
                raise self.error("the values are too large or too small. Change their units.")
        return calls[key]

    @property
    def has_training_levels(self) -> bool:
        return f"levels in {self.node.text}" in self.env.state.calls

    def with_training_levels(self, factor: Factor, keeps_unused: bool) -> Factor:
        """The factor with its levels in the training data, so that their positions agree."""
        env, key = self.env, f"levels in {self.node.text}"
        has_weight = None if env.frequency is None else env.frequency > 0
        if key not in env.state.calls:
            codes = (
                factor.codes
                if has_weight is None
                else np.where(has_weight, factor.codes, _NO_LEVEL)
            )
            weighted = replace(factor, codes=codes)
            env.state.calls[key] = env.training_levels(key, weighted, keeps_unused)
        rows = None if has_weight is None else np.flatnonzero(has_weight)
        known = env.conform(factor, env.state.calls[key], self.first.label, rows, self.node.text)
        # Only a row of zero weight can have an unknown level here, so any level will do for it.
        is_unknown = (known.codes < 0) & (factor.codes >= 0) & bool(known.levels)
        is_unknown &= env.unseen is None
        codes = np.where(is_unknown, 0, known.codes)
        self.set_missing(codes < 0)
        return replace(known, codes=codes)

    def note_categories(self, node: Node, factor: Factor) -> None:
        """If `node` is a column, record that it can take only these values."""
        if isinstance(node, Call) and node.function in ("factor", "as.factor", "ordered", "C"):
            node = node.children[0] if len(node.children) == 1 else node
        if isinstance(node, Name) and factor.kind != "logical":
            self.env.note_categories(node.name, factor)

    def weights(self) -> tuple[Floats | None, bool]:
        """What each row counts for in this call, or None for 1, and whether that is continuous."""
        counts, name = self.env.frequency, self.node.function
        if name not in _QUANTILE_BASED + _EXPOSURE_BASED:
            return counts, False
        weights, is_continuous = self.env.quantile_weights(name in _EXPOSURE_BASED)
        if weights is not None:
            counts = weights if counts is None else counts * weights
        return counts, is_continuous

    def sample(self, x: Floats) -> WeightedValues:
        """The values of `x` that are not missing and have some weight."""
        counts, is_continuous = self.weights()
        if counts is None and len(x) and np.isfinite(x.sum()):
            return WeightedValues(x)
        usable = ~np.isnan(x) if counts is None else ~np.isnan(x) & (counts > 0)
        if (infinite := np.isinf(x) & usable).any():
            where = self.env.source.where(int(infinite.argmax()))
            name = self.node.children[0].label
            raise DataError(f"{name!r} is infinite in {where}. Correct or remove that row.")
        return WeightedValues(x[usable], None if counts is None else counts[usable], is_continuous)


@lru_cache(maxsize=256)
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)
