"""Finding the row of column names below any title."""

import re

from oddsmith.data.columns import USUAL_MISSING
from oddsmith.data.files.grid import Grid

_ROWS_SEEN = 100
# A number or a date, loosely.
_VALUE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ eET]*")


def find_header(grid: Grid) -> int:
    """The position of the first row that names as many columns as the table fills."""
    filled = {
        position: cells
        for position, row in enumerate(grid.cells.head(_ROWS_SEEN).rows())
        if (cells := [cell.strip() for cell in row if cell and cell.strip()])
    }
    # The upper quartile is moved neither by titles and gaps nor by a stray note at the side.
    width = sorted(map(len, filled.values()))[len(filled) * 3 // 4]
    if grid.delimiter:
        # A row cannot owe its fullness to being ragged.
        widths = grid.widths[list(filled)].tolist()
        width = min(width, max(widths, key=lambda w: (widths.count(w), w == widths[0])))
    full = [position for position, cells in filled.items() if len(cells) >= width]
    uncommented = [position for position in full if not filled[position][0].startswith("# ")]
    first, *later = uncommented or full
    has_values = any(not _are_names(filled[position]) for position in later)

    if has_values and len(later) > 1 and _are_names(filled[later[0]]) and first + 1 not in filled:
        # A title as wide as the table, set apart by an empty row.
        return later[0]
    if has_values and _are_names(filled[first]):
        return first
    # This may be data already, under a header that leaves a column unnamed.
    only_values = all(map(_VALUE.fullmatch, filled[first]))
    above = [
        position
        for position, cells in filled.items()
        if position < first
        and (only_values or len(cells) > 1 or not (grid.cells[position, 0] or "").strip())
        and (has_values or position == first - 1)
    ]
    return max(above, key=lambda position: len(filled[position]), default=first)


def _are_names(cells: list[str]) -> bool:
    return not any(cell in USUAL_MISSING or _VALUE.fullmatch(cell) for cell in cells)
