"""The options of `read`, and how messages quote them."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from oddsmith.errors import DataError

_CHOICES = {
    "decimal": (".", ","),
    "dates": ("dmy", "mdy", "ymd"),
    "case": ("merge", "keep"),
    "ragged": ("pad", "drop"),
    "duplicates": ("rename",),
    "totals": ("keep",),
}


@dataclass(frozen=True)
class Options:
    """The keywords of `read`, checked. None means that it is detected from the file."""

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
    header: bool | None
    label_rows: int | None
    drop_rows: tuple[str, ...]
    totals: str | None
    codes: tuple[str, ...]

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The options among the arguments of `read`."""
        given = {field.name: arguments[field.name] for field in fields(cls)}
        given |= {n: _as_texts(given[n]) for n in ("missing", "text", "drop_rows", "codes")}
        if given["delimiter"] in ("tab", "\\t"):
            given["delimiter"] = "\t"
        return cls(**given)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._require(name, getattr(self, name) in choices, " or ".join(map(repr, choices)))
        for name in ("skip", "skip_footer", "label_rows"):
            count = getattr(self, name)
            self._require(name, type(count) is int and count >= 0, "a whole number, 0 or more")
        self._require("header", type(self.header) is bool, "True or False")
        self._require("sheet", type(self.sheet) in (str, int), "a name or a number")
        self._require("encoding", isinstance(self.encoding, str), "a name such as 'cp1250'")
        mark = self.delimiter
        is_mark = isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n\0'
        self._require("delimiter", is_mark, "one ASCII character, such as ';', or 'tab'")

    @property
    def keeps_totals(self) -> bool:
        """Whether rows that look like totals are data."""
        return self.totals == "keep" or self.skip_footer == 0

    def _require(self, name: str, is_valid: bool, expected: str) -> None:
        if getattr(self, name) is not None and not is_valid:
            raise DataError(f"The option {name} must be {expected}, not {getattr(self, name)!r}.")

    def refuse(self, names: Iterable[str], file: str) -> None:
        """Raise if one of these options was given, since it would do nothing."""
        for name in names:
            if getattr(self, name) not in (None, ()):
                raise DataError(f"The option {name} does not apply to {file}. Leave it out.")


def _as_texts(values: object) -> tuple[str, ...]:
    """An option that takes one value or several, as trimmed text."""
    if values is None:
        return ()
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(str(value).strip() for value in several)


def option(name: str, value: str | int | Sequence[str]) -> str:
    """An option as it is typed in Python and on the command line."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"`om.read(path, {name}={value})` or `--{'' if value else 'no-'}{flag}`"
    values = [value] if isinstance(value, str | int) else value
    flags = " ".join(f"--{flag} {_for_shell(own)}" for own in values)
    return f"`om.read(path, {name}={json.dumps(value, ensure_ascii=False)})` or `{flags}`"


def _for_shell(value: str | int) -> str:
    """Double quotes serve in every shell, but do not protect a dollar sign."""
    is_special = any(mark in str(value) for mark in "$`!\\\n")
    return shlex.quote(str(value)) if is_special else json.dumps(value, ensure_ascii=False)


def as_levels_advice(name: str, options: Options) -> str:
    """How to use a column as a factor."""
    term = name if name.isidentifier() else f"`{name}`"
    keep = option("text", [*options.text, name])
    return f"If the values are categories, write factor({term}), or use {keep}."
