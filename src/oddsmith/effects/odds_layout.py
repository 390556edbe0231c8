"""A table of odds ratios as a paper prints it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from oddsmith.results import text
from oddsmith.results.table import Formatted, Table

_MOST_DECIMALS = 8
_MODELS = (("Crude", "crude_"), ("Adjusted", ""))


class OddsTable(Formatted):
    """Counts, and crude and adjusted ratios with their intervals."""

    def __init__(
        self, columns: Mapping[str, Any], title: str, notes: list[str], heading: str, digits: int
    ) -> None:
        super().__init__(columns, title, notes)
        self._heading, self._digits = heading, digits

    def formatted(self) -> Table:
        """The cells as they are printed, as a table of text."""
        rows = []
        for term, group in groupby(self.to_dicts(), itemgetter("term")):
            levels = list(group)
            cells = [self._cells_of(row) for row in levels]
            # A test of several ratios together belongs beside none of them.
            if sum(not row["reference"] for row in levels) > 1:
                cells.insert(0, dict.fromkeys(cells[0], "") | {"Level": "overall"})
            if len(cells) > len(levels) or all(map(_has_no_ratio, levels)):
                for kind, prefix in _MODELS:
                    cells[0][f"{kind} p"] = _p_value(levels[0][prefix + "term_p_value"])
            cells[0]["Term"] = term
            rows += cells
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return Table(columns, self.title, self.notes, right_aligned=list(columns)[2:])

    def _cells_of(self, row: Mapping[str, Any]) -> dict[str, str]:
        cells = {"Term": "", "Level": row["level"]}
        cells["Events / n (%)"] = _counts(row["events"], row["n"], row.get("weighted_percent"))
        for kind, prefix in _MODELS:
            ratio, low, high = (row[prefix + n] for n in ("estimate", "conf_low", "conf_high"))
            shown = _ratio(ratio, low, high, self._digits)
            cells[f"{kind} {self._heading}"] = "1 (reference)" if row["reference"] else shown
            cells[f"{kind} p"] = _p_value(row[prefix + "p_value"])
        return cells


def _has_no_ratio(row: Mapping[str, Any]) -> bool:
    return math.isnan(row["estimate"]) and math.isnan(row["crude_estimate"])


def _counts(events: float, n: float, percent: float | None) -> str:
    if math.isnan(n):
        return ""
    some, all_of = (f"{count:,.1f}".removesuffix(".0") for count in (events, n))
    return f"{some} / {all_of} ({100 * events / n if percent is None else percent:.1f})"


def _ratio(estimate: float, low: float, high: float, digits: int) -> str:
    if math.isnan(estimate):
        return ""
    # A ratio for one small unit needs more decimals before its limits differ.
    if 0 < high - low < math.inf:
        digits = max(digits, min(_MOST_DECIMALS, math.ceil(-math.log10((high - low) / 3))))

    def shown(value: float) -> str:
        if value == 0 or value == math.inf:
            return f"{value:.0f}"
        if value >= 1e6:
            return f"{value:.1e}"
        return text.number(value, 2) if value < 10.0**-digits else f"{value:.{digits}f}"

    return shown(estimate) + ("" if math.isnan(low + high) else f" ({shown(low)} to {shown(high)})")


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
