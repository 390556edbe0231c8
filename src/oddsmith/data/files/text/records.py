"""Splitting a stream of delimited text into chunks of whole records, without parsing it."""

import itertools
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

# How long a quoted cell may be, before its opening quotation mark is taken for a stray one.
_LONGEST_CELL = 1 << 24


class RecordSplitter:
    """Reads the rest of a stream, which must be at the start of a record."""

    def __init__(self, stream: IO[bytes], delimiter: str) -> None:
        self._stream, mark = stream, re.escape(delimiter.encode())
        self._blank = b' \t\r\n"' + delimiter.encode()
        self._before_quote = np.isin(np.arange(256), list(b'\r\n"' + delimiter.encode()))
        self._filled_line = re.compile(rb'[^ \t\r\n"%b][^\n]*+' % mark)
        cell = rb'(?: *+"(?:[^"]++|"")*+"|(?! *"))[^\r\n%b]*+' % mark
        self._closed_cells = re.compile(rb"(?:%b(?:[\r\n%b]|\Z))*+" % (cell, mark))

    def chunks(self, size: int, n_footer: int) -> Iterator[tuple[bytes, bool]]:
        """Chunks of `size` bytes or more, each with whether it is the last.

        The last chunk has all of the last `n_footer` rows that are not blank, so that it can be
        checked for footers and totals. No other chunk ends in a blank row.
        """
        data, _ = self._next_chunk(size, n_footer)
        while True:
            following, is_full = self._next_chunk(size, n_footer)
            if not is_full:
                yield data + following, True
                return
            yield data, False
            data = following

    def _next_chunk(self, size: int, n_footer: int) -> tuple[bytes, bool]:
        """The next chunk, and whether the stream had enough left to fill it."""
        pieces, n_needed = [], n_footer + 1
        while True:
            pieces.append(piece := self.completed(self._stream.read(size)))
            if len(piece) < size:
                return b"".join(pieces), False
            n_needed -= len(list(itertools.islice(self._filled_line.finditer(piece), n_needed)))
            if not n_needed and piece[piece.rfind(b"\n", 0, -1) + 1 :].strip(self._blank):
                return b"".join(pieces), True
            size = size if n_needed else min(size, 1 << 12)

    def completed(self, data: bytes) -> bytes:
        """What was just read with the rest of its last record, which may span lines."""
        if not data.endswith(b"\n"):
            data += self._stream.readline()
        lines, room, is_open = [data], _LONGEST_CELL, self._ends_in_quotes(data)
        while is_open and room > 0 and (line := self._stream.readline()):
            lines.append(line)
            room -= len(line)
            is_open = b'"' not in line or self._ends_in_quotes(b'"' + line)
        return b"".join(lines)

    def _ends_in_quotes(self, data: bytes) -> bool:
        if b'"' not in data:
            return False
        # Counting the quotes is enough, unless one is in an unquoted cell, as in 5" pipe.
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        opening = quotes[::2][int(quotes[0] == 0) :]
        if self._before_quote[codes[opening - 1]].all():
            return len(quotes) % 2 == 1
        return not self._closed_cells.fullmatch(data)
