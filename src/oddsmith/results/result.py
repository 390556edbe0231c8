"""A result with one main table, printed and exported as a fit is."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from oddsmith.results import text
from oddsmith.results.summary import Summary
from oddsmith.results.table import Table


class Result(ABC):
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
        return json.dumps(text.strict_json(self.to_dict()), indent=2, ensure_ascii=False)

    def to_csv(self) -> str:
        """The main table as CSV."""
        return self.table().to_csv()

    def to_polars(self) -> Any:
        """The main table as a Polars frame."""
        return self.table().to_polars()

    def to_pandas(self) -> Any:
        """The main table as a pandas frame."""
        return self.table().to_pandas()

    def to_text(self) -> str:
        """The summary for a terminal."""
        return self.summary().to_text()

    def to_markdown(self) -> str:
        """The summary as Markdown."""
        return self.summary().to_markdown()

    def to_latex(self) -> str:
        """The summary as LaTeX."""
        return self.summary().to_latex()

    def to_html(self) -> str:
        """The summary as HTML."""
        return self.summary().to_html()

    __repr__ = to_text
    _repr_html_ = to_html


class Tables(Table):
    """Tables that a summary prints one after another, since side by side they are too wide."""

    def __init__(self, parts: Sequence[Table]) -> None:
        super().__init__({})
        self.parts = parts

    def to_text(self) -> str:
        return "\n\n".join(part.to_text() for part in self.parts)

    def to_markdown(self) -> str:
        return "\n\n".join(part.to_markdown() for part in self.parts)

    def to_latex(self) -> str:
        return "\n\n".join(part.to_latex() for part in self.parts)

    def to_html(self) -> str:
        return "\n".join(part.to_html() for part in self.parts)
