"""A printed summary, and the base of results that are printed and exported as a fit is."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oddsmith.results import text
from oddsmith.results.formats import Facts, Printable, TextFormat, paragraphs
from oddsmith.results.table import Table


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """What `print(fit)` shows: a title, labelled facts, a table, more facts, and notes."""

    title: str
    before: Facts
    table: Table
    after: Facts
    notes: Sequence[str]
    # What is printed straight after the table.
    more_tables: Sequence[Table] = ()
    # What a document shows instead, with labels in place of names.
    for_readers: "Summary | None" = None

    def _render(self, form: TextFormat) -> str:
        if form.is_for_readers and self.for_readers:
            return self.for_readers._render(form)
        indent = max((len(label) for label, _ in (*self.before, *self.after)), default=0) + 2
        return paragraphs(
            form.block("title", self.title),
            form.facts(self.before, indent),
            *(table._render(form) for table in (self.table, *self.more_tables)),
            form.facts(self.after, indent),
            *(form.block("paragraph", note) for note in self.notes),
        )


class Result(Printable):
    """`print` it for a summary. `result["column"]` is a column of its table."""

    @abstractmethod
    def table(self) -> Table:
        """The main table, with every column."""

    @abstractmethod
    def summary(self) -> Summary:
        """What is printed."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """All the results, as plain values."""

    def __getitem__(self, column: str) -> Any:
        return self.table()[column]

    def to_json(self) -> str:
        """All the results, as strict JSON."""
        return text.to_json(self.to_dict())

    def to_csv(self) -> str:
        """The main table as CSV."""
        return self.table().to_csv()

    def to_polars(self) -> Any:
        """The main table as a Polars frame."""
        return self.table().to_polars()

    def to_pandas(self) -> Any:
        """The main table as a pandas frame."""
        return self.table().to_pandas()

    def _render(self, form: TextFormat) -> str:
        return self.summary()._render(form)


class Tables(Table):
    """Tables that a summary prints one after another, since side by side they are too wide."""

    def __init__(self, parts: Sequence[Table]) -> None:
        super().__init__({})
        self.parts = parts

    def _render(self, form: TextFormat) -> str:
        return paragraphs(*(part._render(form) for part in self.parts))
