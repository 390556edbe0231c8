"""The options that settle what a file leaves open, and how messages spell them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from oddsmith.errors import DataError

_CHOICES = {
    "decimal": (".", ","),
    "dates": ("dmy", "mdy", "ymd"),
    "case": ("merge", "keep"),
    "ragged": ("pad", "drop"),
    "duplicates": ("rename",),
}


@dataclass(frozen=True)
class Options:
    """The keywords of `read`, checked. None leaves the matter to the file."""

    sheet: str | int | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    missing: tuple[str, ...]
    text: tuple[str, ...]
    dates: str | None
    case: str | None
    skip: int | None
    skip_footer: int | None
    ragged: str | None
    duplicates: str | None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._require(name, getattr(self, name) in choices, " or ".join(map(repr, choices)))
        for name in ("skip", "skip_footer"):
            count = getattr(self, name)
            self._require(name, type(count) is int and count >= 0, "a whole number, 0 or more")
        self._require("sheet", type(self.sheet) in (str, int), "a name or a number")
        self._require("encoding", isinstance(self.encoding, str), "a name such as 'cp1250'")
        mark = self.delimiter
        is_mark = isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n\0'
        self._require("delimiter", is_mark, "one ASCII character, such as ';', or 'tab'")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if getattr(self, name) is not None and not holds:
            raise DataError(f"The option {name} must be {expected}, not {getattr(self, name)!r}.")

    def refuse(self, names: Iterable[str], file: str) -> None:
        """Raise if one of these options was given, since it would do nothing."""
        for name in names:
            if getattr(self, name) not in (None, ()):
                raise DataError(f"The option {name} does not apply to {file}. Leave it out.")


def as_texts(values: object) -> tuple[str, ...]:
    """An option that takes one value or several, as trimmed text."""
    if values is None:
        return ()
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(str(value).strip() for value in several)


def option(name: str, value: str | int) -> str:
    """An option as it is typed in Python and on the command line."""
    typed = json.dumps(value, ensure_ascii=False)
    argument = f"[{typed}]" if name in ("missing", "text") else typed
    return f"`om.read(path, {name}={argument})` or `--{name.replace('_', '-')} {typed}`"
