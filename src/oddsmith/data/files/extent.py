"""How far a sheet's cells reach, found without the memory that loading the sheet would take."""

import io
import re
import zipfile
from contextlib import suppress
from xml.etree import ElementTree

from oddsmith.errors import DataError

# The reader holds every cell of the rectangle around a sheet's values, at 32 bytes each.
_MOST_CELLS = 10_000_000
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)([0-9]+)"')
_FILLED_CELL = re.compile(rb'c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)>\s*<(?:\w+:)?(?:v|is|f)\b')


class SparseSheetError(DataError):
    """A stray cell lies far from the others."""


def refuse_sparse(data: bytes, name: str, origin: str) -> None:
    """Raise if the sheet of an .xlsx file spans many more cells than it can hold values for."""
    # Other formats, and damaged files, are left to the reader.
    with (
        suppress(zipfile.BadZipFile, KeyError, ElementTree.ParseError),
        zipfile.ZipFile(io.BytesIO(data)) as archive,
    ):
        part = archive.getinfo(_parts(archive)[name])
        most = max(_MOST_CELLS, part.file_size)
        with archive.open(part) as stream:
            stated = _DIMENSION.search(stream.read(4096))
        if stated and _column(stated[1]) * int(stated[2]) <= most:
            return
        # The stated size also counts cells that are merely formatted.
        right = bottom = (b"A", b"1")
        for cell in _FILLED_CELL.finditer(archive.read(part)):
            bottom = cell[1], cell[2]
            right = bottom if (len(cell[1]), cell[1]) >= (len(right[0]), right[0]) else right
        if _column(right[0]) * int(bottom[1]) > most:
            cells = " and ".join(dict.fromkeys(b"".join(c).decode() for c in (right, bottom)))
            raise SparseSheetError(
                f"Cannot read {origin}: it is nearly empty, but reaches as far as cell {cells}. "
                "Delete the stray cells there, even if they look blank, or copy the table to a "
                "new sheet."
            )


def _parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """The member of the archive that holds each sheet."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        sheet.attrib["name"]: "xl/" + targets[link].removeprefix("/xl/")
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(reversed(letters)))
