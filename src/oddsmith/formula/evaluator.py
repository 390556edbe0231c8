"""Evaluate a formula's expressions on columns. Only the functions in `FUNCTIONS` can be called."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.columns import USUAL_MISSING, folded, label, logical
from oddsmith.data.order import as_text_if_sorted, is_chosen
from oddsmith.errors import DataError, suggest
from oddsmith.formula import Call, Chain, Literal, Name, Node, Unary, operators
from oddsmith.formula.bases import Sample
from oddsmith.formula.functions.hints import advice_on_function
from oddsmith.formula.functions.invocation import Invocation
from oddsmith.formula.functions.registry import FUNCTIONS
from oddsmith.formula.values import (
    Basis,
    Times,
    Value,
    Variable,
    as_factor,
    at_precision,
    missing_rows,
    used_levels,
)

_DAY = 86_400.0
# Names that are constants unless the data have such a column.
_CONSTANTS = {
    **dict.fromkeys(["NA", "NA_real_", "NA_integer_", "NA_character_", "NaN", "NULL"], math.nan),
    **dict.fromkeys(["None", "np.nan", "np.NaN", "math.nan", "pd.NA"], math.nan),
    **dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi),
    **dict.fromkeys(["np.inf", "math.inf"], math.inf),
    **dict.fromkeys(["np.e", "math.e"], math.e),
}
_KIND_WORDS = {
    "number": "numbers",
    "days": "dates",
    "seconds": "dates",
    "text": "text",
    "logical": "truth values",
    "category": "categories",
}


@dataclass
class TransformState:
    """What was learned from the fitted data, and is reused on any other. It is plain JSON."""

    # A key of `_KIND_WORDS` for each column that was read.
    kinds: dict[str, str] = field(default_factory=dict)
    # The levels of each ordered column.
    ranks: dict[str, list[str]] = field(default_factory=dict)
    # Centres, knots, breaks and levels, by the text of the expression that needs them.
    calls: dict[str, Any] = field(default_factory=dict)
    # Rounded bounds on each numeric column that a predictor is made from.
    ranges: dict[str, list[float]] = field(default_factory=dict)
    # The levels of each column, such as NA, that a file would otherwise read as missing.
    not_missing: dict[str, list[str]] = field(default_factory=dict)
    # The precision of each numeric column. Format 1 has none, and compared everything in float64.
    bits: dict[str, int] = field(default_factory=dict)

    def categories(self, name: str) -> tuple[str, ...] | None:
        """The only values of a column that the formula can take, if it has such."""
        levels = self.calls.get(f"categories of {name}")
        return None if levels is None else tuple(levels)


class Evaluator:
    """Learns from the source, unless it is given the state of an earlier one."""

    def __init__(self, source: Source, state: TransformState | None = None) -> None:
        self.source = source
        # Whether levels and knots, and whether the columns' types, are yet to be learned.
        self.learning = self.typing = state is None
        self.state = TransformState() if state is None else state
        # How many times each row counts in what is learned; None for once each.
        self.counts: Floats | None = None
        # Each row's trials or exposure, if any, and whether it is the latter. Knots go by them too.
        self.sizes: Callable[[], tuple[Floats | None, bool]] = lambda: (None, False)
        self.columns: dict[str, Column] = {}
        # The rows that calls have made missing on purpose, by the text of the call.
        self.marked_missing: dict[str, Mask] = {}

    def variable(self, node: Node) -> Variable:
        """The value of an expression that must vary from row to row."""
        value = self.column(node.name) if isinstance(node, Name) else self.evaluate(node)
        if not isinstance(value, Numbers | Factor | Basis):
            raise node.place.error(f"{node.text} is a constant. A term must use a column.")
        return value

    def evaluate(self, node: Node) -> Value:
        match node:
            case Name():
                constant = self.constant(node.name)
                return self.column(node.name) if constant is None else constant
            case Literal():
                return node.value
            case Unary():
                return operators.unary(node, self.evaluate(node.operand))
            case Chain():
                value = self.evaluate(node.first)
                for operator, operand in node.rest:
                    right = self._compared_with(value, operand)
                    if self.typing:  # a saved model keeps the meaning that it was fitted with
                        operators.refuse_ambiguous(node, operator, value, right)
                    value, right = self._matched(node, operator, value, right)
                    if operator in ("<", "<=", ">", ">="):
                        value, right = self._ranked(node, [value, right])
                    value = operators.binary(node, operator, value, right)
                return value
            case Call() if node.function in FUNCTIONS:
                return Invocation(node, self).run(FUNCTIONS[node.function])
            case Call(function="cbind" | "offset"):
                place = "be the whole response" if node.function == "cbind" else "be a whole term"
                raise node.place.error(f"{node.function}() must {place}.")
            case Call():
                hint = advice_on_function(node.written)
                raise node.place.error(f"Unknown function {node.written!r}. {hint}")
        raise node.place.error("'.' means all the other columns, and cannot be used here.")

    def constant(self, name: str) -> float | None:
        """The value of a name such as pi or NA, unless it is a column's."""
        return _CONSTANTS[name] if name in _CONSTANTS and self._is_absent(name) else None

    def missing_on_purpose(self, node: Node) -> Mask | None:
        """The rows that some call within an expression has made missing, as with NA."""
        if not self.marked_missing:
            return None
        found = [self.marked_missing.get(node.text), *map(self.missing_on_purpose, node.children)]
        masks = [rows for rows in found if rows is not None]
        return np.logical_or.reduce(masks) if masks else None

    def _compared_with(self, left: Value, node: Node) -> Value:
        """The right operand. R's T and F are truth values only beside other truth values."""
        is_logical = isinstance(left, Factor) and left.kind == "logical"
        if (
            is_logical
            and isinstance(node, Name)
            and node.name in ("T", "F")
            and self._is_absent(node.name)
        ):
            return node.name == "T"
        return self.evaluate(node)

    def _matched(self, node: Node, operator: str, left: Value, right: Value) -> list[Value]:
        """Operands, with the levels of new data spelled as those that they are compared with."""
        if self.learning:
            if known := operators.levels_compared(node, operator, left, right):
                # Levels that were kept apart from these must not be taken for them later.
                keys = set(map(folded, known))
                levels = [x for v in (left, right) if isinstance(v, Factor) for x in v.levels]
                self.state.calls[node.text] = [x for x in levels if folded(x) in keys]
        elif self.source.overlooks_case and (known := self.state.calls.get(node.text, [])):
            return [v.in_case_of(known) if isinstance(v, Factor) else v for v in (left, right)]
        return [left, right]

    def _ranked(self, node: Node, operands: list[Value]) -> list[Value]:
        """Operands with all the ranks that are compared, though these rows may lack some."""
        factors = [v for v in operands if isinstance(v, Factor) and v.ordered]
        key = f"ranks in {node.text}"
        if self.learning and factors and factors[0].declared:
            self.state.calls[key] = list(factors[0].levels)
        if self.learning or not factors:
            return operands
        if (levels := self.state.calls.get(key)) is None:
            if any(map(is_chosen, factors)):
                return operands
            named = [label(v) for v in operands if isinstance(v, str | float)]
            levels = tuple({*named, *(level for factor in factors for level in factor.levels)})
            levels = factors[0].take(slice(0)).in_order(levels).levels
        return [self.conform(v, levels, node.text) if v in factors else v for v in operands]

    def sample(self, call: Invocation, x: Floats) -> Sample:
        """What a call learns from."""
        if not self.learning:
            raise KeyError(call.node.text)
        return call.sample(x)

    def learn_levels(self, key: str, factor: Factor, keeps_unused: bool) -> list[str]:
        """The levels that a call is to number or relabel."""
        if not self.learning:
            raise KeyError(key)
        return list((factor if keeps_unused else _occurring(factor)).levels)

    def note_categories(self, name: str, factor: Factor) -> None:
        """Remember the values of a column that a call takes for categories."""
        if self.learning:
            self.state.calls[f"categories of {name}"] = list(_occurring(factor).levels)

    def _is_absent(self, name: str) -> bool:
        if not self.typing:
            return name not in self.state.kinds
        # A file's columns are found in any letter case, but its Na is sodium and not NA.
        return self.source.find(name) is None if name == "pi" else name not in self.source.names

    def column(self, name: str, as_labels: bool = False) -> Column:
        """A column of the source, of the type that it had when the model was fitted."""
        if name not in self.columns:
            if self.typing:
                column = self.source.labels(name) if as_labels else self.source.column(name)
                column = as_text_if_sorted(column)
                self.state.kinds.setdefault(name, _kind(column))
                if isinstance(column, Numbers):
                    self.state.bits[name] = column.bits
                if isinstance(column, Factor) and column.ordered:
                    self.state.ranks[name] = list(column.levels)
                if isinstance(column, Factor) and (
                    found := set(USUAL_MISSING).intersection(column.levels)
                ):
                    self.state.not_missing[name] = sorted(found)
            else:
                column = self._as_before(name)
            if isinstance(column, Numbers) and column.is_time:
                unit = _DAY if self.state.kinds[name] == "days" else 1.0
                column = Times(column.values / unit, True, unit)
            self.columns[name] = column
        return self.columns[name]

    def _as_before(self, name: str) -> Column:
        kind = self.state.kinds[name]
        levels = self.state.not_missing.get(name, ())
        column = self.source.text(name, levels) if kind == "text" else self.source.column(name)
        column = _convert(column, kind, name)
        if isinstance(column, Numbers):
            fitted = self.state.bits.get(name)
            if (bits := 64 if fitted is None else min(fitted, column.bits)) != column.bits:
                column = replace(column, bits=bits)
        if isinstance(column, Factor) and name in self.state.ranks:
            column = replace(self.conform(column, self.state.ranks[name], name), ordered=True)
        return column

    def conform(
        self, factor: Factor, levels: Sequence[str], name: str, rows: Integers | None = None
    ) -> Factor:
        """The factor with the given levels, which must include all that it uses in `rows`."""
        recoded = factor.recode(levels)
        if recoded is factor:
            return factor
        if self.source.overlooks_case:
            factor = factor.in_case_of(levels)
            recoded = factor.recode(levels)
        if (
            factor.kind == "number"
            and not self.state.bits
            and not set(factor.levels) <= set(levels)
        ):
            factor = factor.renamed(partial(_in_format_1, set(levels)))
            recoded = factor.recode(levels)
        unseen = np.flatnonzero((recoded.codes < 0) & (factor.codes >= 0))
        if len(unseen := unseen if rows is None else unseen[np.isin(unseen, rows)]):
            row = int(unseen[0])
            level = factor.levels[factor.codes[row]]
            raise DataError(
                f"{name!r} has the level {level!r} in {self.source.where(row)}, which the model "
                f"has not seen. {suggest(level, levels, 'levels')}"
            )
        return recoded


def _occurring(factor: Factor) -> Factor:
    return used_levels(factor.take(factor.codes >= 0))


def _in_format_1(known: set[str], level: str) -> str:
    """The level as format 1 has it, where a category of float32 6.1 is 6.09999990463257."""
    with suppress(ValueError):
        if level not in known and (longer := label(float(at_precision(float(level), 32)))) in known:
            return longer
    return level


def _kind(column: Column) -> str:
    if isinstance(column, Factor):
        return "category" if column.kind == "number" else column.kind
    if not column.is_time:
        return "number"
    # Plain dates count in days, as in R, even where a library holds them as midnights.
    return "seconds" if np.nansum(column.values % _DAY) else "days"


def _convert(column: Column, kind: str, name: str) -> Column:
    """The column as the kind that the model expects, if that changes no meaning."""
    found = _kind(column)
    if _KIND_WORDS[found] == _KIND_WORDS[kind]:
        return column
    if kind == "category" and found in ("number", "text"):
        return replace(as_factor(column, name), kind="number")
    if kind == "number" and found == "category":
        assert isinstance(column, Factor)
        return Numbers(np.array([*map(float, column.levels), np.nan])[column.codes])
    missing = missing_rows(column)
    if len(column) == 0 or (missing is not None and missing.all()):
        # An empty column has no type of its own.
        if kind in ("number", "days", "seconds"):
            return Numbers(np.full(len(column), np.nan), is_time=kind != "number")
        blank = logical(np.zeros(len(column), bool), np.ones(len(column), bool))
        return blank if kind == "logical" else Factor(blank.codes, ())
    raise DataError(
        f"Column {name!r} held {_KIND_WORDS[kind]} when the model was fitted, but now holds "
        f"{_KIND_WORDS[found]}. Give it the same type as before."
    )
