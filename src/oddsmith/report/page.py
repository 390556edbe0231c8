"""A report as one HTML file, which runs no script and asks the network for nothing."""

from __future__ import annotations

import base64
from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from matplotlib import style

from oddsmith.execution.threads import exclusively
from oddsmith.results import text
from oddsmith.results.plot import Plot
from oddsmith.results.table import Table

_HEADINGS = {"p_value": "p-value"}


def render(sections: Mapping[str, Any], folders: Collection[str]) -> str:
    """The page, with all text escaped. These folders are left off the files that messages quote."""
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
    return environment.from_string(template).render(sections)


def _columns(table: Table) -> list[dict[str, Any]]:
    """The columns that hold something. A check's messages are among its notes."""
    return [
        {"name": _HEADINGS.get(name, name.replace("_", " ")), "cells": cells, "right": right}
        for (name, *cells), right in zip(table._cells(), table._right, strict=True)
        if any(cells) and name != "message"
    ]


def _png(plot: Plot) -> str:
    """Pixels show no more of the data than the eye sees, where SVG would hold every digit."""
    with exclusively(style.context("default")):
        return base64.b64encode(plot.png_for_page()).decode()
