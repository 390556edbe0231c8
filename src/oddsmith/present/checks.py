"""The result of `Fit.check`."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.present import text
from oddsmith.present.table import LINE_WIDTH, Table


class Finding(NamedTuple):
    """One check. Its verdict is "ok", "problem", or "caution" for what is no fault of the model."""

    check: str
    term: str | None = None
    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan
    verdict: str = "ok"
    message: str | None = None


class Check(Table):
    """A table of checks. For reading, the messages follow it; JSON and CSV keep them a column."""

    def __init__(self, findings: Sequence[Finding], title: str, notes: Sequence[str]) -> None:
        numeric = ("statistic", "df", "p_value")
        columns = {
            name: np.array([row[k] for row in findings], float if name in numeric else object)
            for k, name in enumerate(Finding._fields)
        }
        self.problems, self.cautions = (
            tuple(row.message for row in findings if row.verdict == verdict and row.message)
            for verdict in ("problem", "caution")
        )
        words = [f"Problem: {message}" for message in self.problems]
        words += [f"Caution: {message}" for message in self.cautions]
        super().__init__(columns, title, [*words, *notes])
        del columns["message"]
        self._shown = Table(columns, title, self.notes)

    @property
    def ok(self) -> bool:
        """Whether no problem was found. There may still be `cautions`."""
        return not self.problems

    def to_text(self) -> str:
        """The table, then a paragraph for each message."""
        notes = (textwrap.fill(text.plain(note), LINE_WIDTH) for note in self.notes)
        columns = {name: self._shown[name] for name in self._shown}
        return "\n\n".join([Table(columns, self.title).to_text(), *notes])

    def to_markdown(self) -> str:
        """A pipe table, then the messages."""
        return self._shown.to_markdown()

    def to_latex(self) -> str:
        """A `tabular`, then the messages."""
        return self._shown.to_latex()

    def to_html(self) -> str:
        """An HTML table, then the messages."""
        return self._shown.to_html()

    __repr__ = to_text
    _repr_html_ = to_html
