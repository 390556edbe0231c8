"""A summary: a title, labelled facts, a table, more facts, and notes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oddsmith.results.formats import Facts, Printable, TextFormat, paragraphs
from oddsmith.results.table import Table


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """What `print(fit)` shows."""

    title: str
    before: Facts
    table: Table
    after: Facts
    notes: Sequence[str]

    def _render(self, form: TextFormat) -> str:
        indent = max((len(label) for label, _ in (*self.before, *self.after)), default=0) + 2
        return paragraphs(
            form.block("title", self.title),
            form.facts(self.before, indent),
            self.table._render(form),
            form.facts(self.after, indent),
            *(form.block("paragraph", note) for note in self.notes),
        )
