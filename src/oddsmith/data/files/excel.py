"""One sheet of a workbook as a grid."""

import fastexcel
import numpy as np
import polars as pl

from oddsmith.data.files.grid import Grid
from oddsmith.data.files.options import Options, option
from oddsmith.errors import DataError, listing


def read_sheet(data: bytes, origin: str, options: Options) -> Grid:
    """The rows of the chosen sheet from row `skip` on."""
    options.refuse(["delimiter", "encoding"], f"{origin}, which is a workbook")
    try:
        book = fastexcel.read_excel(data)
        name = _choose_sheet(book, origin, options.sheet)
        # Every cell has a text form, whereas an inferred type turns stray cells into nulls.
        texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise DataError(
            f"Cannot read {origin} as a workbook: {str(error).splitlines()[0]}. It may be cut "
            "short, protected by a password, or a zip archive that needs unpacking."
        ) from None
    cells = pl.DataFrame([_in_full(texts[c], numbers[c], options.decimal) for c in texts.columns])
    lines, widths = np.arange(len(cells)) + 1, np.full(len(cells), cells.width)
    grid = Grid(cells, lines, widths, f"sheet {name!r} in {origin}")
    return grid.take(slice(min(options.skip or 0, len(grid)), None))


def _choose_sheet(book: fastexcel.ExcelReader, origin: str, wanted: str | int | None) -> str:
    names = book.sheet_names
    if wanted is not None:
        by_position = {str(position): name for position, name in enumerate(names, 1)}
        by_name = {name.strip().casefold(): name for name in names}
        choices = by_position if isinstance(wanted, int) else by_position | by_name
        if found := choices.get(str(wanted).strip().casefold()):
            return found
        raise DataError(
            f"There is no sheet {wanted!r} in {origin}. Its sheets, counted from 1, are "
            f"{listing(map(repr, names), most=30)}."
        )
    if len(names) > 1:
        sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
        names = [sheet.name for sheet in sheets if sheet.height] or names[:1]
    if len(names) > 1:
        raise DataError(
            f"There are {len(names)} sheets with data in {origin}: "
            f"{listing(map(repr, names), most=30)}. Choose one with {option('sheet', names[0])}."
        )
    return names[0]


def _in_full(texts: pl.Series, numbers: pl.Series, decimal: str | None) -> pl.Series:
    """The cells as text, with the digits that fastexcel rounds off after the ninth decimal."""
    text, number = pl.col("text"), pl.col("number")
    rounded = text.cast(pl.Float64, strict=False)
    digits = pl.when(rounded != number).then(number.cast(pl.String)).otherwise(text)
    cell = (
        pl.when(rounded.is_not_null() & number.is_not_null())
        .then(digits.str.replace(".", decimal or ".", literal=True))
        .otherwise(text.str.replace(r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", "${1}"))
    )
    return pl.DataFrame({"text": texts, "number": numbers}).select(cell.alias(texts.name))[:, 0]
