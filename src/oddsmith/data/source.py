"""What the rest of the library asks of any data: named columns, read on demand."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from oddsmith.data.columns import Column
from oddsmith.errors import DataError, suggest


class Source(ABC):
    """Named columns of equal length. Only those that a model uses are ever converted."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._counts = Counter(self.names)

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def _read(self, name: str, as_text: bool) -> Column:
        """Convert the column with exactly this name."""

    def column(self, name: str, as_text: bool = False) -> Column:
        """The column called `name`.

        `as_text` asks a source that infers types from text to keep the cells as labels.
        """
        return self._read(self.resolve(name), as_text)

    def labels(self, name: str) -> Column:
        """The column, for use as a factor: a mix of numbers and text is then no mistake."""
        return self.column(name)

    def find(self, name: str) -> str | None:
        """The source's own spelling of a column's name, if it has the column."""
        return name if name in self._counts else None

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

    def check_beside(self, values: object, length: int, role: str) -> None:
        """Make sure that an array given apart from the data lines up with its rows."""
        if length != len(self):
            raise DataError(f"{role}= has {length:,} values, but the data have {len(self):,} rows.")

    def where(self, row: int) -> str:
        """Words that let the user find the row at this position."""
        return f"row {row + 1} (position {row})"
