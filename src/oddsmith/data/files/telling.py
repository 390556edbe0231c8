"""The cells, anywhere in some text files, that show a column's decimal mark or order of dates."""

from __future__ import annotations

import threading
import uuid
from dataclasses import dataclass, field
from functools import lru_cache

from oddsmith.data.files.chunks import text_parts
from oddsmith.data.files.dates import telling_dates
from oddsmith.data.files.numbers import telling_numbers
from oddsmith.data.files.opening import Entry, matches
from oddsmith.data.files.options import Options

# Parts that are read side by side meet the same doubt, and one search serves them all.
_searching = threading.Lock()


@dataclass(frozen=True)
class TellingCells:
    """Gives them for a column's name. That takes a pass, so it is asked only in case of doubt."""

    # Every part carries this, so it does not list the files.
    pattern: str
    options: Options
    size: int
    # What was found does not outlast the opening of the files.
    opening: uuid.UUID = field(default_factory=uuid.uuid4)

    def __call__(self, name: str) -> list[str]:
        with _searching:
            return _search(self, name)


@lru_cache
def _search(files: TellingCells, name: str) -> list[str]:
    found: dict[str, str] = {}
    for path in matches(files.pattern):
        for part in text_parts(Entry.of(path, repr(path), files.options), files.size):
            cells = part.written(name)
            found = telling_numbers(cells) | telling_dates(cells) | found
    return list(found.values())
