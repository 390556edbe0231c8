"""One file: finding out its format, and opening it whole."""

from __future__ import annotations

import glob
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from oddsmith.data.files.datafile import DataFile
from oddsmith.data.files.delimited import read_delimited
from oddsmith.data.files.labelled import LabelledFile, labelled_format
from oddsmith.data.files.layout import find_table
from oddsmith.data.files.options import Options
from oddsmith.data.files.parquet import ParquetFile
from oddsmith.data.files.textfile import TextFile
from oddsmith.errors import DataError

# Formats are known by their first bytes, since names mislead and standard input has none.
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# About how much smaller gzip makes a table.
_PACKING = 5
# Enough of a file to show what it is.
START_BYTES = 1 << 16
# Spark's and Hadoop's _temporary, _SUCCESS and checksums, the lock files of office programs, hidden
# files, and files that are still being written or are an editor's backups.
_WORKING = re.compile(
    r"\.|_[^=]*$|~\$|(?:Thumbs\.db|desktop\.ini)$"
    r"|.*(?:~|\.(?:crc|lock|tmp|temp|bak|swp|partial|crdownload|inprogress|_COPYING_))$"
)


def matches(pattern: str) -> list[str]:
    """The data files that a pattern matches, with part.2 before part.10."""
    found = dict.fromkeys(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
    kept = {name for name in found if not _is_working_file(name, pattern)}
    suffixes = {Path(name).suffix for name in kept} - {""}
    for path in (Path(name) for name in found if name not in kept):
        # Spark passes over _2020.csv, but a person may well have meant it as data.
        is_like_data = path.name.startswith("_") and path.suffix in suffixes
        if is_like_data and not _is_working_file(str(path.parent), pattern):
            raise DataError(
                f"The pattern matches {str(path)!r}, whose underscore may mark a working file. "
                f"To use it, rename it. To leave it out, end the pattern in '[!_]*{path.suffix}'."
            )
    return sorted(kept, key=_by_number)


def _is_working_file(name: str, pattern: str) -> bool:
    """Whether it is, or lies in, a writer's working file or folder that was not asked for."""
    asked = Path(pattern).parts
    return any(
        not any(_WORKING.match(own) and fnmatchcase(part, own) for own in asked)
        for part in Path(name).parts
        if _WORKING.match(part) and part not in asked
    )


def _by_number(name: str) -> tuple[list[int | str], str]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], name


def open_bytes(data: bytes, origin: str, options: Options) -> DataFile:
    """The table in a file's contents."""
    with reading(origin):
        data = gzip.decompress(data) if data.startswith(_GZIP) else data
    if data.startswith(_PARQUET) or _is_empty_parquet(data[:4], data[-4:]):
        return ParquetFile(data, origin, options)
    if form := labelled_format(data):
        return LabelledFile(data, form, origin, options)
    if data.startswith(_WORKBOOKS):
        from oddsmith.data.files.excel import read_sheet

        grid = read_sheet(data, origin, options)
    else:
        grid = read_delimited(data, origin, options)
    return TextFile(find_table(grid, options), options)


def _is_empty_parquet(first: bytes, last: bytes) -> bool:
    return first == last == _PARQUET[:4]


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Say what went wrong with a file in the user's words."""
    try:
        yield
    except FileNotFoundError:
        raise DataError(f"There is no file {origin}. Check its name and folder.") from None
    except IsADirectoryError:
        raise DataError(
            f"Cannot read {origin}: it is a folder. For the files in it, give a pattern such as "
            "'folder/*.parquet'."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"Cannot unpack {origin}, which is damaged: {error}.") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {origin}: {getattr(error, 'strerror', error)}.") from None


@dataclass(frozen=True)
class Entry:
    """A file on disk, as it was when it was first seen."""

    path: Path
    origin: str
    options: Options
    # Its size and the time of its last change.
    stamp: tuple[int, int]
    # Its first bytes, as they are stored.
    start: bytes

    @classmethod
    def of(cls, name: str, origin: str, options: Options) -> Entry:
        path = Path(name).absolute()
        with reading(origin), path.open("rb") as stream:
            return cls(path, origin, options, _stamp(path), stream.read(512))

    @property
    def is_parquet(self) -> bool:
        # One that was cut short, or has no rows, may lack the fifth byte.
        named = self.path.suffix.lower() == ".parquet" and _PARQUET.startswith(self.start[:4])
        return named or self.start.startswith(_PARQUET)

    @property
    def size(self) -> int:
        """About how many bytes it unpacks to."""
        return self.stamp[0] * (_PACKING if self.start.startswith(_GZIP) else 1)

    def open(self) -> DataFile:
        """The whole file. Columns that have their own types are read as they are wanted."""
        if self.is_parquet:
            return ParquetFile(self.path, self.origin, self.options, self.unchanged)
        if form := labelled_format(self.start):
            return LabelledFile(self.path, form, self.origin, self.options, self.unchanged)
        with self.unchanged(), reading(self.origin):
            data = self.path.read_bytes()
        return open_bytes(data, self.origin, self.options)

    @contextmanager
    def stream(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes."""
        opener = gzip.open if self.start.startswith(_GZIP) else open
        with self.unchanged(), reading(self.origin), opener(self.path, "rb") as stream:
            yield stream  # type: ignore[misc]

    def lines(self) -> bytes:
        """The first lines, unpacked, if this is text whose lines end in the byte \\n."""
        if self.is_parquet:
            return b""
        with self.stream() as stream:
            start = stream.read(START_BYTES)
            start += b"" if b"\n" in start else stream.readline(64 * START_BYTES)
        is_other = (
            start.startswith((_PARQUET, *_WORKBOOKS)) or b"\0" in start or labelled_format(start)
        )
        return b"" if is_other or b"\n" not in start else start

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Whatever was read in the block, or went wrong there, comes from the file as it was."""
        try:
            yield
        finally:
            with reading(self.origin):
                if _stamp(self.path) != self.stamp:
                    raise DataError(
                        f"The file {self.origin} has changed since it was opened. Fit the model "
                        "again, once nothing is writing to it."
                    ) from None


def _stamp(path: Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
