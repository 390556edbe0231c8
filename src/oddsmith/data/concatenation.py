"""Sources that are put together from others."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from oddsmith.data.columns import Column, Factor, Numbers
from oddsmith.data.source import Source
from oddsmith.errors import DataError

_KIND_WORDS = {"text": "text", "logical": "truth values", "number": "numbered categories"}


class Seams:
    """Where each of several sources starts when they are laid end to end."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = list(sources)
        self.starts = [0, *accumulate(map(len, sources))]

    def where(self, row: int) -> str:
        index = bisect_right(self.starts, row) - 1
        return self.sources[index].where(row - self.starts[index])


class Stack(Source):
    """The rows of several sources, one after another."""

    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(list(dict.fromkeys(name for s in sources for name in s.names)))
        self._seams = Seams([source for source in sources if len(source)] or sources[:1])
        self.overlooks_case = all(source.overlooks_case for source in sources)

    def __len__(self) -> int:
        return self._seams.starts[-1]

    def where(self, row: int) -> str:
        return self._seams.where(row)

    def text(self, name: str, levels: Sequence[str]) -> Column:
        return self._joined(name, lambda source: source.text(name, levels))

    def labels(self, name: str) -> Column:
        return self._joined(name, lambda source: source.labels(name))

    def _read(self, name: str, as_text: bool) -> Column:
        return self._joined(name, lambda source: source.column(name, as_text))

    def _joined(self, name: str, read: Callable[[Source], Column]) -> Column:
        sources = self._seams.sources
        return stacked(name, list(map(read, sources)), lambda k, row: sources[k].where(row))


def stacked(name: str, columns: Sequence[Column], where: Callable[[int, int], str]) -> Column:
    """Columns end to end. `where` finds a row of one of them, for a message."""
    known = [np.flatnonzero(_is_known(column))[:1] for column in columns]
    # A column with no value has no type of its own.
    typed = [k for k, rows in enumerate(known) if len(rows)] or [0]
    model = columns[typed[0]]
    for k in typed:
        if _held(columns[k]) != _held(model):
            places = (where(j, int(known[j][0])) for j in (typed[0], k))
            raise DataError(
                f"Column {name!r} holds {_held(model)} in {next(places)}, but "
                f"{_held(columns[k])} in {next(places)}. Give it the same type throughout."
            )
    if isinstance(model, Numbers):
        parts = (c.values if isinstance(c, Numbers) else np.full(len(c), np.nan) for c in columns)
        bits = min(c.bits for k in typed if isinstance(c := columns[k], Numbers))
        return replace(model, values=np.concatenate(list(parts)), bits=bits)
    model = with_all_levels(name, [c for k in typed if isinstance(c := columns[k], Factor)])
    codes = (
        c.recode(model.levels).codes if isinstance(c, Factor) else np.full(len(c), -1, np.int8)
        for c in columns
    )
    return replace(model, codes=np.concatenate([_signed(part) for part in codes]))


def _signed(codes: np.ndarray) -> np.ndarray:
    return codes if codes.dtype.kind == "i" else codes.astype(np.int32)


def _is_known(column: Column) -> np.ndarray:
    return column.codes >= 0 if isinstance(column, Factor) else column.values == column.values


def _held(column: Column) -> str:
    if isinstance(column, Factor):
        return _KIND_WORDS[column.kind]
    return "dates" if column.is_time else "numbers"


def with_all_levels(name: str, factors: Sequence[Factor]) -> Factor:
    """A factor of no rows whose levels are in the order that the parts agree on, or else sorted."""
    declared = [factor for factor in factors if factor.declared]
    levels = tuple(dict.fromkeys(level for factor in factors for level in factor.levels))
    widest = max(declared or factors, key=lambda f: (len(f.levels), f.ordered)).take(slice(0))

    def all_follow(whole: Factor, parts: Sequence[Factor]) -> bool:
        place = {level: k for k, level in enumerate(whole.levels)}
        orders = {part.levels for part in parts}
        return all(list(own) == sorted(own, key=place.__getitem__) for own in orders)

    ordered = [factor for factor in declared if factor.ordered]
    is_whole = declared and len(widest.levels) == len(levels)
    if not (is_whole and all_follow(widest, ordered or declared)):
        # Parts that made their own categories have each arranged those that they saw.
        widest = widest.in_order(levels)
    if not all_follow(widest, ordered):
        raise DataError(
            f"The parts of the data do not agree on the order of the levels of {name!r}. "
            "Declare the same levels in all of them."
        )
    return widest
