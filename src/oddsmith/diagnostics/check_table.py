"""The result of `Fit.check`."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oddsmith.results import text
from oddsmith.results.formatted import Formatted
from oddsmith.results.table import LINE_WIDTH, Table


class Finding(NamedTuple):
    """One check. Its verdict is "ok", "problem", or "caution" for what is no fault of the model."""

    check: str
    term: str | None = None
    statistic: float = np.nan
    df: float = np.nan
    p_value: float = np.nan
    verdict: str = "ok"
    message: str | None = None


class Check(Formatted):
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
        words = ["Problem: " + message for message in self.problems]
        words += ["Caution: " + message for message in self.cautions]
        super().__init__(columns, title, [*words, *notes])

    @property
    def ok(self) -> bool:
        """Whether no problem was found. There may still be `cautions`."""
        return not self.problems

    def formatted(self) -> Table:
        """The table without the messages, which are among its notes."""
        return Table(self._shown(), self.title, self.notes)

    def _shown(self) -> dict[str, Any]:
        return {name: self[name] for name in self if name != "message"}

    def to_text(self) -> str:
        """The table, then a paragraph for each message."""
        notes = (textwrap.fill(text.plain(note), LINE_WIDTH) for note in self.notes)
        return "\n\n".join([Table(self._shown(), self.title).to_text(), *notes])

    def _abridged(self) -> Table:
        return self
