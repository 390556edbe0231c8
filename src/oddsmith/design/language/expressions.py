"""Evaluate a formula's expressions on columns. Only the functions in `FUNCTIONS` can be called."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column, Factor, Numbers, Source
from oddsmith.data.columns import USUAL_MISSING, folded, label, logical
from oddsmith.data.order import as_text_if_sorted, is_chosen
from oddsmith.design.language import operators
from oddsmith.design.language.bases import Sample
from oddsmith.design.language.functions import FUNCTIONS
from oddsmith.design.language.invocation import Invocation
from oddsmith.design.language.values import Basis, Times, Value, Variable, as_factor, missing_rows
from oddsmith.errors import DataError, suggest
from oddsmith.formula import Call, Chain, Literal, Name, Node, Unary

_DAY = 86_400.0
_KIND_WORDS = {
    "number": "numbers",
    "days": "dates",
    "seconds": "dates",
    "text": "text",
    "logical": "truth values",
    "category": "categories",
}


@dataclass
class Memory:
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


class Evaluator:
    """Learns from the source, unless it is given the memory of an earlier one."""

    def __init__(self, source: Source, memory: Memory | None = None) -> None:
        self.source = source
        # Whether levels and knots, and whether the columns' types, are yet to be learned.
        self.learning = self.typing = memory is None
        self.memory = Memory() if memory is None else memory
        # How many times each row counts in what is learned; None for once each.
        self.counts: Floats | None = None
        self.columns: dict[str, Column] = {}

    def variable(self, node: Node) -> Variable:
        """The value of an expression that must vary from row to row."""
        value = self.evaluate(node)
        if not isinstance(value, Numbers | Factor | Basis):
            raise node.place.error(f"{node.text} is a constant. A term must use a column.")
        return value

    def evaluate(self, node: Node) -> Value:
        match node:
            case Name(name="pi") if self._is_absent("pi"):
                return math.pi
            case Name():
                return self.column(node.name)
            case Literal():
                return node.value
            case Unary():
                return operators.unary(node, self.evaluate(node.operand))
            case Chain():
                value = self.evaluate(node.first)
                for operator, operand in node.rest:
                    right = self.evaluate(operand)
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
                hint = suggest(node.function, FUNCTIONS, "functions")
                raise node.place.error(f"Unknown function {node.function!r}. {hint}")
        raise node.place.error("'.' means all the other columns, and cannot be used here.")

    def _matched(self, node: Node, operator: str, left: Value, right: Value) -> list[Value]:
        """Operands, with the levels of new data spelled as those that they are compared with."""
        if self.learning:
            if known := operators.levels_compared(node, operator, left, right):
                # Levels that were kept apart from these must not be taken for them later.
                keys = set(map(folded, known))
                levels = [x for v in (left, right) if isinstance(v, Factor) for x in v.levels]
                self.memory.calls[node.text] = [x for x in levels if folded(x) in keys]
        elif self.source.overlooks_case and (known := self.memory.calls.get(node.text, [])):
            return [v.in_case_of(known) if isinstance(v, Factor) else v for v in (left, right)]
        return [left, right]

    def _ranked(self, node: Node, operands: list[Value]) -> list[Value]:
        """Operands with all the ranks that are compared, though these rows may lack some."""
        factors = [v for v in operands if isinstance(v, Factor) and v.ordered]
        key = f"ranks in {node.text}"
        if self.learning and factors and factors[0].declared:
            self.memory.calls[key] = list(factors[0].levels)
        if self.learning or not factors:
            return operands
        if (levels := self.memory.calls.get(key)) is None:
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

    def _is_absent(self, name: str) -> bool:
        return self.source.find(name) is None if self.typing else name not in self.memory.kinds

    def column(self, name: str, as_labels: bool = False) -> Column:
        """A column of the source, of the type that it had when the model was fitted."""
        if name not in self.columns:
            if self.typing:
                column = self.source.labels(name) if as_labels else self.source.column(name)
                column = as_text_if_sorted(column)
                self.memory.kinds.setdefault(name, _kind(column))
                if isinstance(column, Factor) and column.ordered:
                    self.memory.ranks[name] = list(column.levels)
                if isinstance(column, Factor) and (
                    found := set(USUAL_MISSING).intersection(column.levels)
                ):
                    self.memory.not_missing[name] = sorted(found)
            else:
                column = self._as_before(name)
            if isinstance(column, Numbers) and column.is_time:
                unit = _DAY if self.memory.kinds[name] == "days" else 1.0
                column = Times(column.values / unit, True, unit)
            self.columns[name] = column
        return self.columns[name]

    def _as_before(self, name: str) -> Column:
        kind = self.memory.kinds[name]
        levels = self.memory.not_missing.get(name, ())
        column = self.source.text(name, levels) if kind == "text" else self.source.column(name)
        column = _convert(column, kind, name)
        if isinstance(column, Factor) and name in self.memory.ranks:
            column = replace(self.conform(column, self.memory.ranks[name], name), ordered=True)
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
        unseen = np.flatnonzero((recoded.codes < 0) & (factor.codes >= 0))
        if len(unseen := unseen if rows is None else unseen[np.isin(unseen, rows)]):
            row = int(unseen[0])
            level = factor.levels[factor.codes[row]]
            raise DataError(
                f"{name!r} has the level {level!r} in {self.source.where(row)}, which the model "
                f"has not seen. {suggest(level, levels, 'levels')}"
            )
        return recoded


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
