"""Rows of totals, which fit as well as any row when the model leaves out their label."""

import itertools
import math
import re

import numpy as np
import polars as pl

from oddsmith.data.files.grid import Grid, trim
from oddsmith.data.files.numbers import parse_numbers
from oddsmith.data.files.options import Options, option
from oddsmith.data.files.subtotals import find_subtotal
from oddsmith.errors import DataError

_WORDS = "(grand |sub-?)?totals?|sum|overall|summe|gesamt|totaal|totale"
_SUMMARY = re.compile(rf"({_WORDS}|mean|average)( ?[:(].*| of .*| général)?", re.IGNORECASE)
# "All Saints" and "Total hip" are observations, so these count only beside sums.
_HINT = re.compile(rf"\b({_WORDS}|all|both|combined|insgesamt)\b", re.IGNORECASE)
_NUMBER = re.compile(r"[-+−]?[.,]?\d[-+\d.,'’\seE]*")
# How far from the end notes may push a total.
FOOTER_ROWS = 30

_Columns = list[tuple[str, pl.Series]]


def refuse_total(
    rows: Grid, names: list[str], row_names: pl.Series | None, options: Options
) -> None:
    """Raise if a row looks like a total or a subtotal."""
    if len(rows) < 3 or options.keeps_totals:
        return
    columns = list(zip(names, rows.cells, strict=True))
    labelled = columns if row_names is None else [("row names", row_names), *columns]
    if found := find_subtotal(rows, row_names):
        row, position, patterns = found
        name, cells = labelled[position]
        label = _cell(cells, row)
        sign = f"column {name!r} has {label!r} beside a summary of other rows"
        # The rows below a subtotal are data, and those below the only total are notes.
        is_only = row > 1 and len(rows) - row <= FOOTER_ROWS and _has_no_data_below(labelled, row)
        raise total_error(rows, row, sign, patterns, is_only, options)
    if rows.has_end:
        _refuse_at_ends(rows, labelled, columns, options)


def total_error(
    rows: Grid, row: int, sign: str, labels: list[str], ends_table: bool, options: Options
) -> DataError:
    """The error for a row that `sign` shows to be a total, with the ways to leave it out."""
    drop = option("drop_rows", [*options.drop_rows, *labels])
    return DataError(
        f"In {rows.where(row)}, {sign}, so the row looks like a total and not an observation. "
        f"Delete it{f'; or leave out such rows with {drop}' * bool(labels)}"
        f"{rows.footer_advice(row) * ends_table}; or keep it with {option('totals', 'keep')}."
    )


def _refuse_at_ends(rows: Grid, labelled: _Columns, columns: _Columns, options: Options) -> None:
    """The first row and the last need less evidence, and may have no label."""
    start = max(len(rows) - FOOTER_ROWS, 2)
    last = len(rows) - 1
    while last > start and _is_note(labelled, last):
        last -= 1
    # Wide tables are searched in one pass, and only rows with a likely word cell by cell.
    footer = enumerate(
        zip(*(cells[start:last].to_list() for _, cells in labelled), strict=True), start
    )
    hinted = [row for row, cells in footer if _HINT.search("\n".join(filter(None, cells)))]
    for row in (*hinted, *range(last, len(rows)), 0):
        # The columns in which a label such as "Total" needs no sums to bear it out.
        telling = len(labelled) if row >= last else int(row == 0)
        sign, labels = _label_sign(labelled, row, telling, columns)
        if sign := sign or (_sum_sign(columns, row) if row >= last else None):
            is_end = row >= last or (row > 0 and _has_no_data_below(labelled, row))
            raise total_error(rows, row, sign, labels, is_end, options)


def may_hold_sums(rows: Grid) -> bool:
    """Whether a row at either end may hold the sums of these rows and of many others."""
    suspects = _suspects(rows)
    for cells, mark in itertools.product(rows.cells, ".,"):
        if any(_NUMBER.fullmatch(_cell(cells, row)) for row in suspects):
            sizes = np.nan_to_num(np.abs(parse_numbers(trim(cells), mark).to_numpy()))
            row = int(sizes.argmax())
            if row in suspects and (2 * sizes > sizes[row]).sum() == 1:
                return True
    return False


def _suspects(rows: Grid) -> list[int]:
    """The rows at the ends that have a blank cell, or a word that hints at a total."""
    ends = [0, *range(max(len(rows) - FOOTER_ROWS, 1), len(rows))]
    return [
        row
        for row, cells in zip(ends, rows.cells[ends].rows(), strict=True)
        if any(not (cell or "").strip() or _HINT.search(cell) for cell in cells)
    ]


def _filled(columns: _Columns, row: int) -> _Columns:
    return [(name, cells) for name, cells in columns if _cell(cells, row)]


def _cell(cells: pl.Series, row: int) -> str:
    return (cells[row] or "").strip()


def _is_note(columns: _Columns, row: int) -> bool:
    """Whether the row is one piece of text, such as its source, in a wider table."""
    texts = [_cell(cells, row) for _, cells in _filled(columns, row)]
    return len(columns) > len(texts) == 1 and not _NUMBER.fullmatch(texts[0])


def _has_no_data_below(columns: _Columns, row: int) -> bool:
    return all(
        len(_filled(columns, k)) < min(len(columns), 3)
        or _SUMMARY.fullmatch(_cell(columns[0][1], k))
        for k in range(row + 1, len(columns[0][1]))
    )


def _label_sign(
    labelled: _Columns, row: int, telling: int, columns: _Columns
) -> tuple[str | None, list[str]]:
    for position, (name, cells) in enumerate(labelled):
        label = _cell(cells, row)
        is_plain = position < telling and _SUMMARY.fullmatch(label)
        # A label that other rows have too is a level.
        is_suspect = (is_plain or _HINT.search(label)) and _is_only(cells, row)
        if is_suspect and (is_plain or _holds_sums(columns, row)):
            return f"column {name!r} has {label!r}" + " beside the sums" * (not is_plain), [label]
    return None, []


def _is_only(cells: pl.Series, row: int) -> bool:
    near = cells[max(row - 1000, 0) : row + 1000]
    return all((trim(own) == _cell(cells, row)).sum() == 1 for own in (near, cells))


def _holds_sums(columns: _Columns, row: int) -> bool:
    """Rates and years are not summed, so some sums will do if each has too many parts for luck."""
    parts = [_parts(c, row) for _, c in columns if _NUMBER.fullmatch(_cell(c, row))]
    sure = sum(count > 2 for count in parts)
    return bool(parts) and (min(parts) > 1 or 2 * sure >= min(len(parts), 4))


def _sum_sign(columns: _Columns, row: int) -> str | None:
    filled = _filled(columns, row)
    if 0 < len(filled) < len(columns) and all(_parts(cells, row) > 2 for _, cells in filled):
        name, cells = filled[0]
        return f"column {name!r} has {cells[row]!r}, the sum of the rows above"
    return None


def _parts(cells: pl.Series, row: int) -> int:
    """How many numbers above a cell, or below the first, add up to it: 0 if they do not."""
    if not _NUMBER.fullmatch(_cell(cells, row)):
        return 0
    for mark in ".," if cells.str.contains("[.,]").any() else ".":
        values = parse_numbers(trim(cells), mark).to_numpy()
        parts = values[:row] if row else values[1:]
        parts = parts[np.isfinite(parts)]
        if math.isclose(values[row], sum(parts.tolist())):
            return int(np.count_nonzero(parts))
    return 0
