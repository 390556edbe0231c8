"""Data files as people save them: text, workbooks, Parquet, Stata, SPSS and SAS, gzipped or not.

Text and sheets go through the same steps: bytes, a `Grid` of text cells, a `Table` under its
header, and a type for each column when it is first used.
"""

import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.opening import Entry, matches, open_bytes, reading
from oddsmith.data.files.options import Options, as_texts
from oddsmith.data.files.several import TEXT_GROWTH, Files
from oddsmith.errors import DataError
from oddsmith.execution import MemoryBudget
from oddsmith.execution.fork_safety import require_polars

__all__ = ["DataFile", "read"]


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    text: str | Iterable[str] | None = None,
    dates: str | None = None,
    case: str | None = None,
    skip: int | None = None,
    skip_footer: int | None = None,
    ragged: str | None = None,
    duplicates: str | None = None,
    header: bool | None = None,
    label_rows: int | None = None,
    drop_rows: str | Iterable[str] | None = None,
    totals: str | None = None,
    codes: str | Iterable[str] | None = None,
    memory: str | float | MemoryBudget | None = None,
) -> DataFile:
    """Open a data file, all that match a pattern, or standard input for "-".

    It may be delimited text, Excel, Parquet, Stata, SPSS or SAS. Most files need no option. What
    is ambiguous raises a `DataError` that names the one to use.

    Args:
        sheet: The sheet of a workbook, by name or counted from 1.
        delimiter: The character between cells, or "tab".
        decimal: The decimal mark, "." or ",". The other one may then group thousands.
        encoding: The encoding of text that is not UTF-8, UTF-16 or Windows-1252.
        missing: Values or labels that mean missing, besides blanks and the usual spellings of NA.
        text: Columns to keep as labels, in which even "NA" is a level.
        dates: The order in a date such as 03/04/2020: "dmy", "mdy" or "ymd".
        case: Whether to "merge" or "keep" levels that differ only in letter case or width.
        skip: The number of lines above the header.
        skip_footer: The number of rows to drop from the end.
        ragged: "pad" fills short rows with missing values; "drop" drops short and long rows.
        duplicates: "rename" turns a repeated column name x into x, x_2, x_3.
        header: False calls the columns column_1, column_2 and so on. True takes the first full
            row for their names even if it looks like data.
        label_rows: The number of rows of questions or units between the header and the data.
        drop_rows: Labels, such as "Subtotal" or "* total", whose rows are left out.
        totals: "keep" reads rows that look like totals as data.
        codes: Columns of a Stata, SPSS or SAS file to read without their value labels.
        memory: The budget, such as "500MB". Data too large for it are read a part at a time.
    """
    options = Options(
        sheet=sheet,
        delimiter="\t" if delimiter in ("tab", "\\t") else delimiter,
        decimal=decimal,
        encoding=encoding,
        missing=as_texts(missing),
        text=as_texts(text),
        dates=dates,
        case=case,
        skip=skip,
        skip_footer=skip_footer,
        ragged=ragged,
        duplicates=duplicates,
        header=header,
        label_rows=label_rows,
        drop_rows=as_texts(drop_rows),
        totals=totals,
        codes=as_texts(codes),
    )
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Expected the path of a file, not a {type(path).__name__}.")
    require_polars("Reading a file")
    file = _open(path, options, MemoryBudget.of(memory))
    file.opened = os.fspath(path), options
    return file


def _open(path: str | os.PathLike[str], options: Options, budget: MemoryBudget) -> DataFile:
    if path == "-":
        if sys.stdin is None:
            raise DataError("Standard input is closed. Give the name of a file.")
        with reading("standard input"):
            data = sys.stdin.buffer.read()
        file = open_bytes(data, "standard input", options)
        file.paths = ["/dev/stdin"]  # which the shell may have redirected from a file
        return file
    name, origin = os.path.expanduser(path), repr(os.fspath(path))
    if not os.path.exists(name) and any(mark in name for mark in "*?["):
        if not (entries := [Entry.of(match, repr(match), options) for match in matches(name)]):
            raise DataError(f"There is no file {origin}, and none matches it as a pattern.")
        file = Files(entries, origin, budget, os.path.join(glob.escape(os.getcwd()), name))
        file.paths = [str(entry.path) for entry in entries]
        return file
    if os.path.isfile(name):
        entry = Entry.of(name, origin, options)
        is_small = not entry.is_parquet and budget.holds(TEXT_GROWTH * entry.size)
        pattern = glob.escape(str(entry.path))
        file = entry.open() if is_small else Files([entry], origin, budget, pattern)
    else:
        with reading(origin):  # a pipe, which can be read only once
            data = Path(name).read_bytes()
        file = open_bytes(data, origin, options)
    file.paths = [str(Path(name).absolute())]
    return file
