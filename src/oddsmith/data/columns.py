"""The two kinds of column that every source is turned into."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask

# Responses that need no `event`: the second of each pair is the one modelled.
OBVIOUS_PAIRS = (
    ("0", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("fail", "pass"),
    ("failure", "success"),
    ("control", "case"),
    ("negative", "positive"),
    ("absent", "present"),
)


@dataclass(frozen=True, eq=False)
class Numbers:
    """Numbers in float64, NaN where missing. The array may be the caller's: never write to it."""

    values: Floats
    # Dates and times are held as seconds since 1970.
    is_time: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Integers | Mask | slice) -> Numbers:
        return Numbers(self.values[rows], self.is_time)


@dataclass(frozen=True, eq=False)
class Factor:
    """Categories as positions in `levels`, -1 where missing. Levels may be unused."""

    codes: Integers
    levels: tuple[str, ...]
    # What the levels were before they became labels.
    kind: Literal["text", "logical", "number"] = "text"
    # The order of the levels was chosen by the user, not by sorting.
    declared: bool = False
    # The levels are ranks, which compare with `<` and get polynomial contrasts.
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Integers | Mask | slice) -> Factor:
        return replace(self, codes=self.codes[rows])

    def recode(self, levels: Sequence[str]) -> Factor:
        """The same labels as positions in `levels`; a label that is not there becomes missing."""
        levels = tuple(levels)
        if levels == self.levels:
            return self
        position = {level: index for index, level in enumerate(levels)}
        lookup = [position.get(level, -1) for level in self.levels]
        codes = np.array([*lookup, -1], np.min_scalar_type(-len(levels) - 1)).take(self.codes)
        return replace(self, codes=codes, levels=levels)

    def in_case_of(self, known: Sequence[str]) -> Factor:
        """Each level in the letter case of the known level that it matches, if only one does."""
        counts = Counter(level.casefold() for level in known)
        spelling = {level.casefold(): level for level in known if counts[level.casefold()] == 1}
        levels = tuple(spelling.get(level.casefold(), level) for level in self.levels)
        return replace(self, levels=levels).recode(tuple(dict.fromkeys(levels)))

    def sorted(self) -> Factor:
        """Levels in dictionary order, as R sorts them in an English locale."""
        keys = list(map(str.casefold, self.levels))
        if all(map(operator.lt, keys, keys[1:])):
            return self  # which spares an identifier's million levels the sorting
        return self.recode(sorted(set(self.levels), key=lambda s: (s.casefold(), s.swapcase())))


Column: TypeAlias = Numbers | Factor


def label(value: object) -> str:
    """The name of a level. Numbers keep 15 digits, so that 0.1 + 0.2 is the level 0.3."""
    if isinstance(value, float | np.floating):
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 1e17 else f"{number:.15g}"
    return str(value)


def logical(values: Mask, missing: Mask | None = None) -> Factor:
    """Truth values as the factor False, True."""
    codes = values.astype(np.int8)
    if missing is not None:
        codes[missing] = -1
    return Factor(codes, ("False", "True"), "logical", declared=True)
