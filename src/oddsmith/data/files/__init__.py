"""Data files as people save them: delimited text, workbooks and Parquet, gzipped or not.

Text and sheets go through the same steps: bytes, a `Grid` of text cells, a `Table` under its
header, and a type for each column when it is first used.
"""

import gzip
import os
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.delimited import read_delimited
from oddsmith.data.files.layout import find_table
from oddsmith.data.files.options import Options, as_texts
from oddsmith.data.files.parquet import ParquetFile
from oddsmith.data.files.textfile import TextFile
from oddsmith.errors import DataError

__all__ = ["DataFile", "read"]

# Formats are known by their first bytes, since names mislead and standard input has none.
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
) -> DataFile:
    """Open a CSV, TSV, Excel or Parquet file, or standard input for "-".

    Most files need no option. What is ambiguous raises a `DataError` that names the one to use.

    Args:
        sheet: The sheet of a workbook, by name or counted from 1.
        delimiter: The character between cells, or "tab".
        decimal: The decimal mark, "." or ",". The other one may then group thousands.
        encoding: The encoding of text that is not UTF-8, UTF-16 or Windows-1252.
        missing: Values that mean missing, besides blanks and the usual spellings of NA.
        text: Columns to keep as labels, in which even "NA" is a level.
        dates: The order in a date such as 03/04/2020: "dmy", "mdy" or "ymd".
        case: Whether to "merge" or "keep" levels that differ only in letter case or width.
        skip: The number of lines above the header.
        skip_footer: The number of rows to drop from the end. 0 keeps a row that looks like a total.
        ragged: "pad" fills short rows with missing values; "drop" drops short and long rows.
        duplicates: "rename" turns a repeated column name x into x, x_2, x_3.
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
    )
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Expected the path of a file, not a {type(path).__name__}.")
    origin = "standard input" if path == "-" else repr(os.fspath(path))
    data = _load(path, origin)
    file = _open(data, origin, options)
    file.path = None if path == "-" else os.path.expanduser(path)
    return file


def _open(data: bytes | Path, origin: str, options: Options) -> DataFile:
    if isinstance(data, Path) or data.startswith(_PARQUET):
        return ParquetFile(data, origin, options)
    if data.startswith(_WORKBOOKS):
        from oddsmith.data.files.excel import read_sheet

        grid = read_sheet(data, origin, options)
    else:
        grid = read_delimited(data, origin, options)
    return TextFile(find_table(grid, options), options)


def _load(path: str | os.PathLike[str], origin: str) -> bytes | Path:
    """The unpacked bytes, or the path of a Parquet file, which need not be read whole."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read()
        else:
            file = Path(os.path.expanduser(path)).absolute()
            if file.is_file():
                with file.open("rb") as stream:
                    if stream.read(len(_PARQUET)) == _PARQUET:
                        return file
            data = file.read_bytes()
        return gzip.decompress(data) if data.startswith(_GZIP) else data
    except FileNotFoundError:
        raise DataError(f"There is no file {origin}. Check its name and folder.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"Cannot unpack {origin}, which is damaged: {error}.") from None
    except (OSError, ValueError) as error:
        reason = "it is a folder" if os.path.isdir(path) else getattr(error, "strerror", error)
        raise DataError(f"Cannot read {origin}: {reason}.") from None
