"""Labelled subtotals and margins, which may stand anywhere among the rows.

"Total" and "Both" are also levels of real data, so a label counts only if the numbers bear it out.
"""

import math
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from oddsmith.arrays import Floats, Integers
from oddsmith.data.files.grid import Grid, trim
from oddsmith.data.files.numbers import parse_numbers

_WORD = (
    r"(?i)\b((?:sub-? ?|sous-)?tota(?:ls?|al|le)|(?:zwischen)?summe|sum|overall|(?:ins)?gesamt"
    r"|ergebnis|all|both|combined|mean|average)\b"
)
# Each of those words has one of these, which are much quicker to search for.
_STEMS = ["tota", "sum", "all", "gesamt", "ergebnis", "both", "combined", "mean", "average"]
_MEANS = ("mean", "average")
# Enough groups to tell subtotals from a level.
_GROUPS_SEEN = 50


def find_subtotal(rows: Grid, is_cut: bool = False) -> tuple[int, int, list[str]] | None:
    """The row and column of a subtotal's label, and patterns that match all such labels.

    `is_cut` says that the first group lacks some rows, so that its subtotal may exceed their sum.
    """
    for position, labelled in _labelled_rows(rows.cells):
        for (word,), own in labelled.group_by("word", maintain_order=True):
            is_other_total = labelled["word"].str.contains("tota") & (labelled["word"] != word)
            breaks = labelled["row"].filter(is_other_total).to_numpy()
            if _are_subtotals(rows, own["row"].to_numpy(), breaks, str(word), is_cut):
                patterns = dict.fromkeys(map(_pattern, own["label"].unique(maintain_order=True)))
                return own["row"][0], position, list(patterns)
    return None


def _labelled_rows(cells: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    """For each column that has any of the words: the row, the label and the word."""
    # A column's greatest cell starts with a letter if any does. "2020 Total" is in an early one.
    greatest = cells.select(pl.all().max()).row(0)
    for position, (column, most) in enumerate(zip(cells, greatest, strict=True)):
        if most and (position < 2 or most >= "A"):
            found = column.str.contains_any(_STEMS, ascii_case_insensitive=True).arg_true()
            if len(found):
                labels = pl.DataFrame({"row": found.cast(pl.Int64), "label": trim(column[found])})
                word = pl.col("label").str.extract(_WORD).str.to_lowercase()
                yield position, labels.with_columns(word=word).drop_nulls()


def _pattern(label: str) -> str:
    """'North Total' as '* Total'."""
    parts = re.split(_WORD, label, maxsplit=1)
    before, word, after = parts if len(parts) == 3 else ("", label, "")
    return f"{before[1:] and '*'}{before[-1:]}{word}{after[:1]}{after[1:] and '*'}"


def _are_subtotals(rows: Grid, own: Integers, breaks: Integers, word: str, is_cut: bool) -> bool:
    """Whether most runs of these rows sum up the group above them, or else the group below."""
    runs = np.split(own, np.flatnonzero(np.diff(own) > 1)[:_GROUPS_SEEN] + 1)
    end = int(runs.pop()[0]) if len(runs) > _GROUPS_SEEN else len(rows)
    edges = np.sort(np.concatenate([[-1, end], own, breaks]))
    spans = [slice(run[0], run[-1] + 1) for run in runs]
    above = [slice(edges[edges.searchsorted(s.start) - 1] + 1, s.start) for s in spans]
    below = [slice(s.stop, edges[edges.searchsorted(s.stop)]) for s in spans]
    if not rows.has_end and below[-1].stop == len(rows):
        below.pop()
    columns = [_numbers(cells) for cells in rows.cells[:end]]
    for groups in (above, below):
        agreeing = [_agreeing(values, spans, groups, word in _MEANS, is_cut) for values in columns]
        found = [pair for pairs in agreeing for pair in pairs]
        if word in _MEANS:
            # The middle of a scale is often called "average", and is always the same number.
            if any(len({total for total, _ in pairs}) > 1 for pairs in agreeing):
                return True
        # One sum of two may be luck, or the dose of two drugs given together.
        elif len(set(found)) > 1 or any(count > 2 or "sub" in word for _, count in found):
            return True
    return False


def _numbers(cells: pl.Series) -> Floats:
    marks = ".," if cells.str.contains(",", literal=True).any() else "."
    return max((parse_numbers(trim(cells), m) for m in marks), key=pl.Series.count).to_numpy()


def _agreeing(
    values: Floats, spans: list[slice], groups: list[slice], are_means: bool, is_cut: bool
) -> list[tuple[float, int]]:
    """Each subtotal that agrees with its group, and its number of parts, if most of them do."""
    found, n_tried = [], 0
    for k, (span, group) in enumerate(zip(spans, groups, strict=False)):
        totals, parts = (own[np.isfinite(own)] for own in (values[span], values[group]))
        count = np.count_nonzero(parts)
        if not len(totals) or count < 2:
            continue
        total = sum(totals.tolist())
        expected = sum(parts.tolist()) / (len(parts) if are_means else 1)
        # Decimals may have been rounded.
        tolerance = 1e-9 if total.is_integer() else 1e-2 if are_means else 1e-3
        agrees = math.isclose(total, expected, rel_tol=tolerance)
        if are_means:
            agrees &= parts.min() < parts.max()
        else:
            agrees |= is_cut and k == 0 and parts.min() >= 0 and total > expected
            agrees &= count >= 2 * np.count_nonzero(totals)
        n_tried += 1
        found += [(total, int(count))] * bool(agrees)
    return found if 2 * len(found) > n_tried else []
