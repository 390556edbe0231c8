"""What the rest of the library asks of any data: named columns, read on demand."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.data.columns import Column, Factor, folded, label
from oddsmith.data.indexes import is_unnamed_index
from oddsmith.errors import DataError, suggest

_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")
# Fewer different numbers than this may well be grades, as in 1, 2, 3, 4+.
_MANY_NUMBERS = 10


class Source(ABC):
    """Named columns of equal length. Only those that a model uses are ever converted."""

    # Whether letter case is taken for an accident of typing, as it is in files.
    overlooks_case = False
    # Whether labels that differ only in that way can never be two levels.
    merges_case = False
    # The columns that were stored as a frame's index. They are used only if they are named.
    index_names: frozenset[str] = frozenset()

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._counts = Counter(self.names)

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def _read(self, name: str, as_text: bool) -> Column:
        """Convert the column with exactly this name."""

    @property
    def variable_names(self) -> list[str]:
        """The columns that `.` in a formula may stand for."""
        return [n for n in self.names if n not in self.index_names and not is_unnamed_index(n)]

    def column(self, name: str, as_text: bool = False) -> Column:
        """The column called `name`.

        `as_text` asks a source that infers types from text to keep the cells as labels.
        """
        return self._read(self.resolve(name), as_text)

    def text(self, name: str, levels: Sequence[str]) -> Column:
        """The column as text, in which `levels` are labels even if they look missing."""
        return self.column(name, as_text=True)

    def expect(self, names: Iterable[str]) -> None:  # noqa: B027
        """Say which columns are about to be read, so that they may be converted together."""

    def watch(self, used: Collection[str]) -> None:  # noqa: B027
        """Say that a model was fitted to these columns, so that no other may change unnoticed."""

    def require_fixed_order(self, purpose: str, advice: str = "") -> None:  # noqa: B027
        """Refuse to pair anything with the rows by position, if they come in no fixed order."""

    def labels(self, name: str) -> Column:
        """The column, for use as a factor: a mix of numbers and text is then no mistake."""
        return self.column(name)

    def identities(self, name: str) -> Factor:
        """The column as text, with each label spelled as it is in any other part of the data."""
        if isinstance(column := self.text(name, ()), Factor):
            return column.renamed(folded) if self.merges_case else column
        distinct, codes = np.unique(column.values, return_inverse=True)
        return Factor(np.where(np.isnan(column.values), -1, codes), tuple(map(label, distinct)))

    def find(self, name: str) -> str | None:
        """The source's own spelling of a name. Files overlook case and spaces, if only one fits."""
        if name in self._counts:
            return name
        spellings = self._spellings.get(fold_name(name), ()) if self.overlooks_case else ()
        return next(iter(spellings)) if len(spellings) == 1 else None

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        spellings: dict[str, set[str]] = {}
        for name in self._counts:
            spellings.setdefault(fold_name(name), set()).add(name)
        return spellings

    def resolve(self, name: str) -> str:
        """Like `find`, but the column must be there, and only once."""
        found = self.find(name)
        if found is None:
            hint = suggest(name, self._counts, "columns")
            raise DataError(f"The data have no column {name!r}. {hint}".strip())
        if self._counts[found] > 1:
            raise DataError(
                f"The data have {self._counts[found]} columns named {found!r}. "
                "Give each its own name."
            )
        return found

    def check_levels(self, name: str, column: Factor) -> None:
        """Refuse to take text for categories where it is numbers with a stray, such as '>5'."""
        if column.declared or len(column.levels) <= _MANY_NUMBERS:
            return
        if not any(map(_NUMBER.fullmatch, column.levels[: 3 * len(column.levels) // 10 + 1])):
            return  # too few are left to make up the share below
        is_number = np.array([bool(_NUMBER.fullmatch(level)) for level in column.levels])
        if is_number.all() or is_number.sum() < max(_MANY_NUMBERS, 0.7 * len(is_number)):
            return
        row = int(np.append(~is_number, False)[column.codes].argmax())
        stray, example = column.levels[column.codes[row]], column.levels[is_number.argmax()]
        term = name if name.isidentifier() else f"`{name}`"
        raise DataError(
            f"Column {name!r} has {stray[:80]!r} in {self.where(row)}, which is not a number like "
            f"{example!r} in the same column. Correct it or make it missing, and convert the "
            f"column to numbers. If the values are categories, write factor({term})."
        )

    def check_beside(self, values: object, length: int, role: str) -> None:
        """Make sure that an array given apart from the data lines up with its rows."""
        if length != len(self):
            raise DataError(f"{role}= has {length:,} values, but the data have {len(self):,} rows.")

    def where(self, row: int) -> str:
        """Words that let the user find the row at this position."""
        return f"row {row + 1} (position {row})"

    def excerpt(self, rows: Integers, names: Iterable[str]) -> "Source":
        """A few rows of some columns, which still know where they are from."""
        columns = {self.resolve(name): self.labels(name).take(rows) for name in names}
        excerpt = _Excerpt(columns, list(map(self.where, rows.tolist())))
        excerpt.overlooks_case = self.overlooks_case
        return excerpt


def fold_name(name: str) -> str:
    """A column's name without its letter case and spare spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class _Excerpt(Source):
    def __init__(self, columns: dict[str, Column], places: list[str]) -> None:
        super().__init__(list(columns))
        self._columns, self._places = {name: _pruned(c) for name, c in columns.items()}, places

    def __len__(self) -> int:
        return len(self._places)

    def _read(self, name: str, as_text: bool) -> Column:
        return self._columns[name]

    def where(self, row: int) -> str:
        return self._places[row]


def _pruned(column: Column) -> Column:
    if not isinstance(column, Factor) or column.declared:
        return column
    return column.recode([column.levels[k] for k in np.unique(column.codes) if k >= 0])
