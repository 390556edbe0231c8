"""Labelled subtotals and margins, which may be anywhere among the rows.

"Total" and "Both" are also levels of real data, so a label counts only if the numbers confirm it.
"""

import math
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.arrays import Floats, Integers
from oddsmith.data.files.text.grid import Grid, trim
from oddsmith.data.files.text.header import ROWS_SEEN
from oddsmith.data.files.text.numbers import cast_numbers, parse_numbers

_WORD = re.compile(
    r"(?i)\b((?:sub-? ?|sous-)?tota(?:ls?|al|le)|(?:zwischen)?summe|sum|overall|(?:ins)?gesamt"
    r"|ergebnis|all|both|combined|mean|average)\b"
)
# Each of those words has one of these, which are much quicker to search for.
_STEMS = "tota|sum|all|gesamt|ergebnis|both|combined|mean|average"
_MEANS = ("mean", "average")
# Enough groups to tell subtotals from a level.
_GROUPS_SEEN = 12


class Candidate(NamedTuple):
    """The rows whose labels in one column contain the same word, such as "total"."""

    position: int
    word: str
    rows: Integers
    # The distinct cells, in order of appearance.
    labels: list[str]

    @property
    def is_contiguous(self) -> bool:
        return bool(self.rows[-1] - self.rows[0] < len(self.rows))

    def patterns(self) -> list[str]:
        """Values for `drop_rows` that match the labels, such as '* Total' for 'North Total'."""
        splits = (_WORD.split(label.strip(), maxsplit=1) for label in self.labels)
        found = (f"{a[1:] and '*'}{a[-1:]}{word}{b[:1]}{b[1:] and '*'}" for a, word, b in splits)
        return list(dict.fromkeys(found))


def may_have_subtotal(lines: bytes) -> bool:
    """Whether text has any of the words, which is far quicker to see before it is split."""
    return pl.Series([lines.decode("latin-1")]).str.contains(f"(?i-u){_STEMS}").item()


def find_candidates(cells: pl.DataFrame) -> list[Candidate]:
    """All the rows that are labelled like totals, by column and word."""
    found = []
    for position, column in enumerate(cells):
        # The greatest cell starts with a letter if any does, and is quick to find.
        is_varied = column.head(1000).n_unique() > 100
        if is_varied and position and str(column.max()) < "A":
            continue
        likely = column.filter(column.str.contains(f"(?i-u){_STEMS}")) if is_varied else column
        labels_by_word = defaultdict(list)
        for label in likely.unique(maintain_order=True).to_list():
            if match := _WORD.search(label or ""):
                labels_by_word[match[1].lower()].append(label)
        for word, labels in labels_by_word.items():
            is_match = column == labels[0] if len(labels) == 1 else column.is_in(labels)
            rows = is_match.arg_true().to_numpy().astype(np.int64)
            found.append(Candidate(position, word, rows, labels))
    return found


def find_subtotal(
    rows: Grid, candidates: list[Candidate], is_truncated: bool = False
) -> Candidate | None:
    """The first candidate that the numbers show to be subtotals.

    If `is_truncated`, the first group lacks some rows, so its subtotal may exceed their sum.
    """
    for own in candidates:
        if is_truncated and np.count_nonzero((own.rows >= 1) & (own.rows <= ROWS_SEEN)) > 1:
            continue  # the first chunk has already shown that the label is a level
        # Totals of another rank, such as "Total" among "Subtotal"s, also end a group.
        others = (c for c in candidates if c.position == own.position and c is not own)
        breaks = np.concatenate([own.rows[:0], *(c.rows for c in others if "tota" in c.word)])
        may_be_total = rows.has_end and not is_truncated and own.is_contiguous
        if _are_subtotals(rows, own.rows, breaks, own.word, is_truncated) or (
            may_be_total and sums_match(*sums_of(rows.cells, own.rows))
        ):
            return own
    return None


def sums_of(cells: pl.DataFrame, own: Integers) -> Floats:
    """For these rows and for the rest: each column's sum, count of nonzeros and sum of squares."""
    sums, is_own = np.zeros((2, 3, cells.width)), np.isin(np.arange(len(cells)), own)
    for k, column in enumerate(cells):
        if column.str.contains("[0-9]").any():
            values = np.nan_to_num(_numbers(column)).clip(-1e100, 1e100)
            addends = values[is_own], values[~is_own]
            sums[:, :, k] = [
                (part.sum(), np.count_nonzero(part), (part**2).sum()) for part in addends
            ]
    return sums


def sums_match(own: Floats, rest: Floats) -> bool:
    """Whether a few rows have the sums of many, as a total does wherever sorting has put it."""
    agrees = np.isclose(own[0], rest[0], rtol=1e-9, atol=0) & (own[0] > 0)
    # With so many more addends, the sums are unlikely to agree by chance.
    agrees &= (rest[1] >= 1.5 * own[1]) & (rest[1] > 4)
    # A constant, such as 2 for both eyes and 1 for either, is part of the design.
    agrees &= (own[1] == 1) | (own[1] * own[2] > own[0] ** 2 * (1 + 1e-9))
    return bool(agrees.sum() > 1 or (agrees & ((own[1] == 1) | (own[0] > 1000))).any())


def may_be_margin(rows: Grid, own: Candidate) -> bool:
    """Whether a block of a chunk's rows may hold the sums of the whole file.

    Such a block has one label, and continues into the next chunk or outweighs the other rows.
    """
    if not own.is_contiguous or len(own.labels) > 1:
        return False
    (sums, *_), (other_sums, count, _) = sums_of(rows.cells, own.rows)
    continues = own.rows[-1] == len(rows) - 1 and len(own.rows) > 1
    return bool(continues or np.any((sums >= other_sums) & (count > 4) & (other_sums > 0)))


def _are_subtotals(
    rows: Grid, own: Integers, breaks: Integers, word: str, is_truncated: bool
) -> bool:
    """Whether most runs of these rows sum up the group above them, or else the group below."""
    runs = np.split(own, np.flatnonzero(np.diff(own) > 1)[:_GROUPS_SEEN] + 1)
    end = int(runs.pop()[0]) if len(runs) > _GROUPS_SEEN else len(rows)
    edges = np.sort(np.concatenate([[-1, end], own[own < end], breaks[breaks < end]]))
    spans = [slice(run[0], run[-1] + 1) for run in runs]
    above = [slice(edges[edges.searchsorted(s.start) - 1] + 1, s.start) for s in spans]
    below = [slice(s.stop, edges[edges.searchsorted(s.stop)]) for s in spans]
    if not rows.has_end and below[-1].stop == len(rows):
        below.pop()
    # "Subtotal" is a level only beside "total". If it ends each group, it may hold only rates.
    closes_groups = len(own) == len(runs) > 1 and all(s.stop - s.start > 1 for s in above)
    if "sub" in word and closes_groups and len(breaks) < 2 and own[-1] >= len(rows) - 2:
        return True
    columns = [_numbers(c) for c in rows.cells[:end] if c.str.contains("[0-9]").any()]
    for groups in (above, below):
        matches = [_matching_groups(c, spans, groups, word, is_truncated) for c in columns]
        found = [pair for pairs in matches for pair in pairs]
        if word in _MEANS:
            # The middle of a scale is often called "average", and is always the same number.
            if any(len({total for total, _ in pairs}) > 1 for pairs in matches):
                return True
        # A single sum of two addends may be chance, or the dose of two drugs given together.
        elif len(set(found)) > 1 or any(count > 2 or "sub" in word for _, count in found):
            return True
    return False


def _numbers(cells: pl.Series) -> Floats:
    if (plain := cast_numbers(cells)).null_count() == cells.null_count():
        return plain.to_numpy()
    marks = ".," if cells.str.contains(",", literal=True).any() else "."
    return max((parse_numbers(trim(cells), m) for m in marks), key=pl.Series.count).to_numpy()


def _matching_groups(
    values: Floats, spans: list[slice], groups: list[slice], word: str, is_truncated: bool
) -> list[tuple[float, int]]:
    """Each subtotal that agrees with its group, and its number of addends, if most of them do."""
    found, n_tried, are_means = [], 0, word in _MEANS
    for k, (span, group) in enumerate(zip(spans, groups, strict=False)):
        totals, addends = (own[np.isfinite(own)] for own in (values[span], values[group]))
        # Zeros make a sum too easy to match by chance, unless the word leaves little doubt.
        zeros_count = "sub" in word and np.any(totals > 1)
        count = len(addends) if zeros_count else int(np.count_nonzero(addends))
        if not len(totals) or count < 2:
            continue
        total = sum(totals.tolist(), 0.0)
        expected = sum(addends.tolist()) / (len(addends) if are_means else 1)
        # Decimals may have been rounded.
        tolerance = 1e-9 if total.is_integer() else 1e-2 if are_means else 1e-3
        agrees = math.isclose(total, expected, rel_tol=tolerance)
        if are_means:
            agrees &= addends.min() < addends.max()
        else:
            agrees |= is_truncated and k == 0 and addends.min() >= 0 and total > expected
            agrees &= count >= 2 * int(np.count_nonzero(totals))
        n_tried += 1
        found += [(total, count)] * bool(agrees)
    return found if 2 * len(found) > n_tried else []
