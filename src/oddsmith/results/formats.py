"""The formats in which results are printed: plain text, Markdown, LaTeX and HTML."""

from __future__ import annotations

import html
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from oddsmith.results import text

LINE_WIDTH = 88
Facts = Sequence[tuple[str, str]]
# The cells of each column, with its name first.
Columns = Sequence[Sequence[str]]


class TextFormat:
    """Plain text, and the base of the other formats. Every method escapes the text it is given."""

    escape: Callable[[str], str] = staticmethod(text.plain)

    def title(self, words: str) -> str:
        """The first line of a summary."""
        return self.escape(words)

    def heading(self, words: str, level: int) -> str:
        """A document's heading at level 0, and a section's at level 1."""
        lines = wrap(words)
        return f"{lines}\n{'=-'[level] * max(map(text.width, lines.splitlines()))}"

    def paragraph(self, words: str) -> str:
        """Running text."""
        return wrap(words)

    def equation(self, line: str) -> str:
        """A line that is set apart."""
        return wrap(line, " " * 4, " " * 8)

    def facts(self, facts: Facts, indent: int) -> str:
        """Labelled lines. In plain text their words start at `indent`."""
        return "\n".join(wrap(words, label.ljust(indent), " " * indent) for label, words in facts)

    def table(
        self, title: str, columns: Columns, right: Sequence[bool], notes: Sequence[str]
    ) -> str:
        """A table, in which `right` marks the columns to align on the right."""
        body = "\n".join("  ".join(row).rstrip() for row in self._padded(columns, right))
        wrapped = (textwrap.fill(self.escape(note), LINE_WIDTH) for note in notes)
        return paragraphs(self.escape(title), body, "\n".join(wrapped))

    def _padded(self, columns: Columns, right: Sequence[bool]) -> list[tuple[str, ...]]:
        """The rows, escaped, with each cell as wide as its column."""
        padded = []
        for column, is_right in zip(columns, right, strict=True):
            cells = list(map(self.escape, column))
            width = max(map(text.width, cells))
            gaps = (" " * (width - text.width(cell)) for cell in cells)
            padded.append([g + c if is_right else c + g for g, c in zip(gaps, cells, strict=True)])
        return list(zip(*padded, strict=True))


class _Markdown(TextFormat):
    escape = staticmethod(text.markdown)

    def paragraph(self, words: str) -> str:
        return self.escape(words)

    def title(self, words: str) -> str:
        return self.heading(words, 0)

    def heading(self, words: str, level: int) -> str:
        return f"{'#' * (3 + level)} {self.escape(words)}"

    def equation(self, line: str) -> str:
        return f"> {self.escape(line)}"

    def facts(self, facts: Facts, indent: int) -> str:
        return "\n".join(
            f"- **{self.escape(label)}**: {self.escape(words)}" for label, words in facts
        )

    def table(
        self, title: str, columns: Columns, right: Sequence[bool], notes: Sequence[str]
    ) -> str:
        header, *rows = self._padded(columns, right)
        dashes = ("-" * max(text.width(cell) - 1, 1) for cell in header)
        rule = [d + ":" if is_right else ":" + d for d, is_right in zip(dashes, right, strict=True)]
        body = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        return paragraphs(title and f"**{self.escape(title)}**", body, *map(self.escape, notes))


class _Latex(TextFormat):
    escape = staticmethod(text.latex)

    def paragraph(self, words: str) -> str:
        return self.escape(words)

    def title(self, words: str) -> str:
        return rf"\textbf{{{self.escape(words)}}}"

    def heading(self, words: str, level: int) -> str:
        return rf"\{'sub' * level}section*{{{self.escape(words)}}}"

    def equation(self, line: str) -> str:
        return rf"\begin{{quote}}{self.escape(line)}\end{{quote}}"

    def facts(self, facts: Facts, indent: int) -> str:
        return " \\\\\n".join(
            f"{self.title(label)}: {self.escape(words)}" for label, words in facts
        )

    def table(
        self, title: str, columns: Columns, right: Sequence[bool], notes: Sequence[str]
    ) -> str:
        header, *rows = (" & ".join(row) + r" \\" for row in self._padded(columns, right))
        opening = r"\begin{tabular}{" + "".join("lr"[is_right] for is_right in right) + "}"
        lines = [opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return paragraphs(self.escape(title), "\n".join(lines), *map(self.escape, notes))


class _Html(TextFormat):
    escape = staticmethod(html.escape)

    def title(self, words: str) -> str:
        return self.heading(words, 0)

    def heading(self, words: str, level: int) -> str:
        return f"<h{4 + level}>{self.escape(words)}</h{4 + level}>"

    def paragraph(self, words: str) -> str:
        return f"<p>{self.escape(words)}</p>"

    def equation(self, line: str) -> str:
        return f"<blockquote>{self.escape(line)}</blockquote>"

    def facts(self, facts: Facts, indent: int) -> str:
        escape = self.escape
        return "\n".join(f"<div><b>{escape(a)}</b>: {escape(b)}</div>" for a, b in facts)

    def table(
        self, title: str, columns: Columns, right: Sequence[bool], notes: Sequence[str]
    ) -> str:
        styles = [f'style="text-align:{"right" if is_right else "left"}"' for is_right in right]

        def row(cells: Sequence[str], tag: str) -> str:
            pairs = zip(map(self.escape, cells), styles, strict=True)
            return f"<tr>{''.join(f'<{tag} {style}>{cell}</{tag}>' for cell, style in pairs)}</tr>"

        header, *rows = zip(*columns, strict=True)
        caption = title and f"<caption>{self.escape(title)}</caption>"
        head, body = row(header, "th"), "\n".join(row(cells, "td") for cells in rows)
        table = f"<table>{caption}\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody></table>"
        return "\n".join([table, *map(self.paragraph, notes)])


class Printable(ABC):
    """A result that can be written in every format."""

    @abstractmethod
    def _render(self, form: TextFormat) -> str:
        """The whole result in one format."""

    def to_text(self) -> str:
        """The result as aligned text for a terminal."""
        return self._render(TextFormat())

    def to_markdown(self) -> str:
        """The result as Markdown."""
        return self._render(_Markdown())

    def to_latex(self) -> str:
        """The result as LaTeX that needs no package."""
        return self._render(_Latex())

    def to_html(self) -> str:
        """The result as HTML, for a web page or a notebook."""
        return self._render(_Html())

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def paragraphs(*parts: str) -> str:
    """Those that are not empty, with blank lines between them."""
    return "\n\n".join(filter(None, parts))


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
