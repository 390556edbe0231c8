"""Labelled subtotals and margins, which may stand anywhere among the rows.

"Total" and "Both" are also levels of real data, so a label counts only if the numbers bear it out.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.arrays import Floats, Integers
from oddsmith.data.files.grid import Grid, trim
from oddsmith.data.files.header import ROWS_SEEN
from oddsmith.data.files.numbers import cast_numbers, parse_numbers

_WORD = (
    r"(?i)\b((?:sub-? ?|sous-)?tota(?:ls?|al|le)|(?:zwischen)?summe|sum|overall|(?:ins)?gesamt"
    r"|ergebnis|all|both|combined|mean|average)\b"
)
# Each of those words has one of these, which are much quicker to search for.
_STEMS = "tota|sum|all|gesamt|ergebnis|both|combined|mean|average"
_MEANS = ("mean", "average")
# Enough groups to tell subtotals from a level.
_GROUPS_SEEN = 12


def find_subtotal(
    rows: Grid, row_names: pl.Series | None, is_cut: bool = False
) -> tuple[int, int, list[str]] | None:
    """The row and column of a subtotal's label, and patterns that match all such labels.

    `is_cut` says that the first group lacks some rows, so that its subtotal may exceed their sum.
    """
    if row_names is not None:
        rows = replace(rows, cells=pl.DataFrame([row_names, *rows.cells]))
    for position, labelled in _labelled_rows(rows.cells):
        totals = labelled.filter(pl.col("word").str.contains("tota", literal=True))
        for (word,), own in labelled.group_by("word", maintain_order=True):
            if is_cut and own["row"].is_between(1, ROWS_SEEN).sum() > 1:
                continue  # the top of the file has settled it
            breaks = totals["row"].filter(totals["word"] != word).to_numpy()
            places = own["row"].to_numpy()
            may_be_total = rows.has_end and not is_cut and _is_one_run(places)
            if _are_subtotals(rows, places, breaks, str(word), is_cut) or (
                may_be_total and sum_up_the_rest(*sums_of(rows.cells, places))
            ):
                patterns = dict.fromkeys(map(_pattern, own["label"].unique(maintain_order=True)))
                return own["row"][0], position, list(patterns)
    return None


def sums_of(cells: pl.DataFrame, own: Integers) -> Floats:
    """For these rows and for the rest: each column's sum, count of nonzeros and sum of squares."""
    sums, is_own = np.zeros((2, 3, cells.width)), np.isin(np.arange(len(cells)), own)
    for k, column in enumerate(cells):
        if column.str.contains("[0-9]").any():
            values = np.nan_to_num(_numbers(column)).clip(-1e100, 1e100)
            parts = values[is_own], values[~is_own]
            sums[:, :, k] = [
                (part.sum(), np.count_nonzero(part), (part**2).sum()) for part in parts
            ]
    return sums


def sum_up_the_rest(own: Floats, rest: Floats) -> bool:
    """Whether a few rows have the sums of many, as a total does wherever sorting has put it."""
    agrees = np.isclose(own[0], rest[0], rtol=1e-9, atol=0) & (own[0] > 0)
    # With more parts than that, the sums hardly agree by luck.
    agrees &= (rest[1] >= 1.5 * own[1]) & (rest[1] > 4)
    # A constant, such as 2 for both eyes and 1 for either, is part of the design.
    agrees &= (own[1] == 1) | (own[1] * own[2] > own[0] ** 2 * (1 + 1e-9))
    return bool(agrees.sum() > 1 or (agrees & ((own[1] == 1) | (own[0] > 1000))).any())


def possible_margins(rows: Grid, first: int) -> Iterator[tuple[int, int]]:
    """In a chunk's rows from `first`: the start and column of each block that may sum up the file.

    Such a block has one label, and runs on into the next chunk or outweighs the other rows.
    """
    for position, labelled in _labelled_rows(rows.cells):
        for _, group in labelled.group_by("word", maintain_order=True):
            own = group["row"].to_numpy()
            if own[0] >= first and _is_one_run(own) and group["cell"].n_unique() == 1:
                runs_on = own[-1] == len(rows) - 1 and len(own) > 1
                (mine, *_), (others, count, _) = sums_of(rows.cells, own)
                if runs_on or np.any((mine >= others) & (count > 4) & (others > 0)):
                    yield int(own[0]), position


def _is_one_run(rows: Integers) -> bool:
    return bool(rows[-1] - rows[0] < len(rows))


def may_have_subtotal(lines: bytes) -> bool:
    """Whether text has any of the words, which is far quicker to see before it is split."""
    return pl.Series([lines.decode("latin-1")]).str.contains(f"(?i-u){_STEMS}").item()


def _labelled_rows(cells: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    """For each column that has any of the words: the row, the label and the word."""
    for position, column in enumerate(cells):
        if column.head(1000).n_unique() > 100:
            # The greatest cell starts with a letter if any does, and is quick to find.
            if position and str(column.max()) < "A":
                continue
            distinct = column.filter(column.str.contains(f"(?i-u){_STEMS}")).unique()
        else:
            distinct = column.unique()
        if found := [cell for cell in distinct.to_list() if cell and re.search(_STEMS, cell, re.I)]:
            labels = pl.Series(found)
            words = pl.DataFrame({"cell": labels, "label": trim(labels)}).with_columns(
                word=pl.col("label").str.extract(_WORD).str.to_lowercase()
            )
            numbered = column.to_frame("cell").with_row_index("row").cast({"row": pl.Int64})
            yield position, numbered.join(words.drop_nulls(), "cell", maintain_order="left")


def _pattern(label: str) -> str:
    """'North Total' as '* Total'."""
    parts = re.split(_WORD, label, maxsplit=1)
    before, word, after = parts if len(parts) == 3 else ("", label, "")
    return f"{before[1:] and '*'}{before[-1:]}{word}{after[:1]}{after[1:] and '*'}"


def _are_subtotals(rows: Grid, own: Integers, breaks: Integers, word: str, is_cut: bool) -> bool:
    """Whether most runs of these rows sum up the group above them, or else the group below."""
    runs = np.split(own, np.flatnonzero(np.diff(own) > 1)[:_GROUPS_SEEN] + 1)
    end = int(runs.pop()[0]) if len(runs) > _GROUPS_SEEN else len(rows)
    edges = np.sort(np.concatenate([[-1, end], own[own < end], breaks[breaks < end]]))
    spans = [slice(run[0], run[-1] + 1) for run in runs]
    above = [slice(edges[edges.searchsorted(s.start) - 1] + 1, s.start) for s in spans]
    below = [slice(s.stop, edges[edges.searchsorted(s.stop)]) for s in spans]
    if not rows.has_end and below[-1].stop == len(rows):
        below.pop()
    # "Subtotal" is a level only beside "total". Closing groups, it needs no sums, as with rates.
    closes_groups = len(own) == len(runs) > 1 and all(s.stop - s.start > 1 for s in above)
    if "sub" in word and closes_groups and len(breaks) < 2 and own[-1] >= len(rows) - 2:
        return True
    columns = [_numbers(c) for c in rows.cells[:end] if c.str.contains("[0-9]").any()]
    for groups in (above, below):
        agreeing = [_agreeing(values, spans, groups, word, is_cut) for values in columns]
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
    if (plain := cast_numbers(cells)).null_count() == cells.null_count():
        return plain.to_numpy()
    marks = ".," if cells.str.contains(",", literal=True).any() else "."
    return max((parse_numbers(trim(cells), m) for m in marks), key=pl.Series.count).to_numpy()


def _agreeing(
    values: Floats, spans: list[slice], groups: list[slice], word: str, is_cut: bool
) -> list[tuple[float, int]]:
    """Each subtotal that agrees with its group, and its number of parts, if most of them do."""
    found, n_tried, are_means = [], 0, word in _MEANS
    for k, (span, group) in enumerate(zip(spans, groups, strict=False)):
        totals, parts = (own[np.isfinite(own)] for own in (values[span], values[group]))
        # Zeros make a sum too easy to match by luck, unless the word leaves little doubt.
        count = len(parts) if "sub" in word and np.any(totals > 1) else int(np.count_nonzero(parts))
        if not len(totals) or count < 2:
            continue
        total = sum(totals.tolist(), 0.0)
        expected = sum(parts.tolist()) / (len(parts) if are_means else 1)
        # Decimals may have been rounded.
        tolerance = 1e-9 if total.is_integer() else 1e-2 if are_means else 1e-3
        agrees = math.isclose(total, expected, rel_tol=tolerance)
        if are_means:
            agrees &= parts.min() < parts.max()
        else:
            agrees |= is_cut and k == 0 and parts.min() >= 0 and total > expected
            agrees &= count >= 2 * int(np.count_nonzero(totals))
        n_tried += 1
        found += [(total, count)] * bool(agrees)
    return found if 2 * len(found) > n_tried else []
