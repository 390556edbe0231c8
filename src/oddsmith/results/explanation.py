"""An explanation: headed sections of paragraphs, equations and tables."""

from __future__ import annotations

import html
import json
from collections.abc import Callable, Iterable, Iterator, Mapping

from oddsmith.errors import NoSuchNameError, suggest
from oddsmith.results import text
from oddsmith.results.summary import wrap
from oddsmith.results.table import Table

Paragraph = str | Table


class Equation(str):
    """A line that is set apart from the words around it."""


class Explanation:
    """`print` it to read it. `explanation["Link"]` is the text of one of its `sections`."""

    def __init__(self, title: str, sections: Mapping[str, Iterable[Paragraph]]) -> None:
        self.title = title
        listed = {heading: list(parts) for heading, parts in sections.items()}
        self.sections = {heading: parts for heading, parts in listed.items() if parts}

    def __getitem__(self, heading: str) -> str:
        if heading not in self.sections:
            hint = suggest(heading, self.sections, "sections")
            raise NoSuchNameError(f"The explanation has no section {heading!r}. {hint}")
        return "\n\n".join(map(str, self.sections[heading]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.sections)

    def __contains__(self, words: str) -> bool:
        return any(words in heading or words in self[heading] for heading in self.sections)

    def to_text(self) -> str:
        """For a terminal."""

        def heading(words: str, level: int) -> str:
            line = wrap(words)
            return f"{line}\n{'=-'[level] * max(map(text.width, line.splitlines()))}"

        return self._join(heading, wrap, lambda line: wrap(line, " " * 4, " " * 8), Table.to_text)

    def to_markdown(self) -> str:
        """For Markdown."""
        escape = text.markdown
        return self._join(
            lambda words, level: f"{'#' * (3 + level)} {escape(words)}",
            escape,
            lambda line: f"> {escape(line)}",
            Table.to_markdown,
        )

    def to_latex(self) -> str:
        """For LaTeX, with no package needed."""
        escape = text.latex
        return self._join(
            lambda words, level: rf"\{'sub' * level}section*{{{escape(words)}}}",
            escape,
            lambda line: rf"\begin{{quote}}{escape(line)}\end{{quote}}",
            Table.to_latex,
        )

    def to_html(self) -> str:
        """For a web page or a notebook."""
        escape = html.escape
        return self._join(
            lambda words, level: f"<h{4 + level}>{escape(words)}</h{4 + level}>",
            lambda words: f"<p>{escape(words)}</p>",
            lambda line: f"<blockquote>{escape(line)}</blockquote>",
            Table.to_html,
        )

    def to_json(self) -> str:
        """Strict JSON: each section is a list of its paragraphs, and of its tables' rows."""
        sections = {
            heading: [part.to_dicts() if isinstance(part, Table) else part for part in parts]
            for heading, parts in self.sections.items()
        }
        content = text.strict_json({"title": self.title, "sections": sections})
        return json.dumps(content, indent=2, ensure_ascii=False)

    def to_csv(self) -> str:
        """One row for each section."""
        headings = list(self.sections)
        return Table({"section": headings, "text": [self[name] for name in headings]}).to_csv()

    def _join(
        self,
        heading: Callable[[str, int], str],
        paragraph: Callable[[str], str],
        equation: Callable[[str], str],
        table: Callable[[Table], str],
    ) -> str:
        blocks = [heading(self.title, 0)]
        for name, parts in self.sections.items():
            blocks.append(heading(name, 1))
            for part in parts:
                words = equation if isinstance(part, Equation) else paragraph
                blocks.append(table(part) if isinstance(part, Table) else words(part))
        return "\n\n".join(blocks)

    __repr__ = to_text
    _repr_html_ = to_html
