"""A summary: a title, labelled facts, a table, more facts, and notes."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oddsmith.results import text
from oddsmith.results.table import LINE_WIDTH, Table

Facts = Sequence[tuple[str, str]]


@dataclass(frozen=True, repr=False)
class Summary:
    """What `print(fit)` shows."""

    title: str
    before: Facts
    table: Table
    after: Facts
    notes: Sequence[str]

    def to_text(self) -> str:
        """For a terminal."""
        indent = max(len(label) for label, _ in (*self.before, *self.after)) + 2

        def fact(label: str, words: str) -> str:
            return wrap(words, label.ljust(indent), " " * indent)

        return self._join(text.plain(self.title), fact, "\n", self.table.to_text(), wrap)

    def to_markdown(self) -> str:
        """For Markdown."""
        escape = text.markdown
        fact = lambda label, words: f"- **{label}**: {escape(words)}"  # noqa: E731
        return self._join(f"### {escape(self.title)}", fact, "\n", self.table.to_markdown(), escape)

    def to_latex(self) -> str:
        """For LaTeX, with no package needed."""
        escape = text.latex
        fact = lambda label, words: rf"\textbf{{{label}}}: {escape(words)}"  # noqa: E731
        title = rf"\textbf{{{escape(self.title)}}}"
        return self._join(title, fact, " \\\\\n", self.table.to_latex(), escape)

    def to_html(self) -> str:
        """For a web page or a notebook."""
        escape = html.escape
        fact = lambda label, words: f"<div><b>{label}</b>: {escape(words)}</div>"  # noqa: E731
        title, table = f"<h4>{escape(self.title)}</h4>", self.table.to_html()
        return self._join(title, fact, "\n", table, lambda note: f"<p>{escape(note)}</p>")

    def _join(
        self,
        title: str,
        fact: Callable[[str, str], str],
        between_facts: str,
        table: str,
        note: Callable[[str], str],
    ) -> str:
        before, after = (
            between_facts.join(fact(*pair) for pair in facts) for facts in (self.before, self.after)
        )
        return "\n\n".join(filter(None, [title, before, table, after, *map(note, self.notes)]))

    __repr__ = to_text
    _repr_html_ = to_html


def wrap(words: str, first: str = "", later: str = "") -> str:
    """A paragraph for a terminal, with indents for its first and later lines."""
    return textwrap.fill(
        text.plain(words),
        LINE_WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
