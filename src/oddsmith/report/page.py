"""A report as one HTML file, which runs no script and asks the network for nothing."""

from __future__ import annotations

import base64
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from oddsmith.execution.threads import exclusively
from oddsmith.results import text
from oddsmith.results.formats import Facts
from oddsmith.results.plot import Plot
from oddsmith.results.table import Table

_HEADINGS = {"p_value": "p-value"}


@dataclass(frozen=True)
class Report:
    """Every part, in the order in which it is read. All of it is plain text, and gets escaped."""

    title: str
    subtitle: str
    opening: str
    warnings: Sequence[str]
    # What each is about, and its sentences.
    findings: Facts
    data: Facts
    variables: Sequence[Table]
    # The heading of the coefficients' section, such as "Odds ratios".
    measure: str
    estimates: Sequence[Table]
    tests: Sequence[Table]
    statistics: Facts
    checks: Sequence[Table]
    plots: Sequence[Plot]
    methods: str
    # Each thing that is absent, and why.
    left_out: Facts
    call: str
    versions: str

    def to_html(self, folders: Collection[str]) -> str:
        """The whole page. These folders are left off the files that messages quote."""
        from jinja2 import Environment, StrictUndefined

        hidden = sorted((repr(folder)[1:-1] for folder in folders), key=len, reverse=True)

        def printable(value: Any) -> Any:
            if type(value) is not str:  # such as the markup that a macro gives
                return value
            for folder in hidden:
                value = value.replace(f"'{folder}", "'").replace(f'"{folder}', '"')
            return text.plain(value)

        environment = Environment(
            autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=printable
        )
        environment.filters.update(columns=_columns, png=_png)
        template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return environment.from_string(template).render(vars(self))


def _columns(table: Table) -> list[dict[str, Any]]:
    """The columns that hold something. A check's messages are among its notes."""
    return [
        {"name": _HEADINGS.get(name, name.replace("_", " ")), "cells": cells, "right": right}
        for (name, *cells), right in zip(table._cells(), table._right, strict=True)
        if any(cells) and name != "message"
    ]


def _png(plot: Plot) -> str:
    """Pixels show no more of the data than the eye sees, where SVG would hold every digit."""
    from matplotlib import style

    with exclusively(style.context("default")):
        return base64.b64encode(plot.png_for_page()).decode()
