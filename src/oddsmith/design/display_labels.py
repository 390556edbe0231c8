"""The labels of variables and levels, as a user or a file gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from oddsmith.data import Source
from oddsmith.data.columns import label
from oddsmith.errors import DataError, OddsmithError

_FORMS = (
    'as in {"age": "Age (years)", "sex": {0: "Male", 1: "Female"}, "race": ("Race", {1: "White"})}'
)
_ASSIGNMENT = re.compile(r"(?P<name>.+?)(?:\[(?P<level>.*?)\])?\s*=(?P<text>.*)", re.DOTALL)
_FILE_COLUMNS = ("variable", "level", "label")
# A variable, one of its levels or None, and the label of that.
Entry = tuple[str, str | None, str]


@dataclass(frozen=True)
class Labels:
    """What readers see in place of names and levels. Its fields are part of the saved format."""

    variables: dict[str, str] = field(default_factory=dict)
    levels: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def of_source(cls, source: Source, names: Collection[str]) -> Labels:
        """Those that a file holds for these columns."""
        found, labels = source.declared_labels, cls()
        for name in names if found else ():
            own = found.get(source.find(name) or name, {})
            labels.add((name, level, text) for level, text in own.items())
        return labels

    @classmethod
    def read(cls, given: object) -> Labels:
        """The `labels` of `om.glm`, in any of their forms."""
        labels = cls()
        labels.add(_entries(given))
        return labels

    def add(self, entries: Iterable[Entry]) -> None:
        """Take in more labels, which replace any for the same thing. Blank ones are ignored."""
        for name, level, written in entries:
            if not (text := " ".join(written.split())):
                continue
            if level is None:
                self.variables[name] = text
            else:
                self.levels.setdefault(name, {})[level] = text

    def entries(self) -> Iterator[Entry]:
        yield from ((name, None, text) for name, text in self.variables.items())
        for name, own in self.levels.items():
            yield from ((name, level, text) for level, text in own.items())


def _entries(given: object) -> Iterator[Entry]:
    if given is None or isinstance(given, Labels):
        yield from given.entries() if given else ()
    elif isinstance(given, Mapping):
        for name, value in given.items():
            yield from _of_variable(str(name), value)
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _entries(each)
    elif not isinstance(given, str | os.PathLike):
        raise OddsmithError(f"labels= takes a file's name or a dict, {_FORMS}.")
    elif isinstance(given, str) and _is_assignment(given):
        if (match := _ASSIGNMENT.fullmatch(given)) is None:
            raise OddsmithError(f"Write a label as 'age=Age' or 'sex[1]=Female', not {given!r}.")
        yield match["name"].strip(), match["level"], match["text"]
    else:
        yield from _of_file(given)


def _is_assignment(given: str) -> bool:
    """Whether it is meant as NAME=TEXT. A word with no suffix is more likely that than a file."""
    return ("=" in given or "." not in given) and not os.path.isfile(given)


def _of_variable(name: str, value: object) -> Iterator[Entry]:
    is_pair = isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[1], Mapping)
    for part in value if is_pair and isinstance(value, list | tuple) else [value]:
        if isinstance(part, Mapping) and all(isinstance(text, str) for text in part.values()):
            yield from ((name, label(level), text) for level, text in part.items())
        elif isinstance(part, str):
            yield name, None, part
        elif part is not None:
            raise OddsmithError(
                f"The label of {name!r} must be text, a dict from levels to text, or a pair of "
                f"those, {_FORMS}."
            )


def _of_file(path: str | os.PathLike[str]) -> Iterator[Entry]:
    from oddsmith.data.files import read

    file = read(path, case="keep") if str(path).lower().endswith(".csv") else read(path)
    if not (file.find("variable") and file.find("label")):
        raise DataError(
            f"The file of labels {os.fspath(path)!r} needs the columns 'variable' and 'label', "
            "and 'level' if it labels levels."
        )

    def cells(name: str) -> list[str | None]:
        if not file.find(name):
            return [None] * len(file)
        column = file.group_labels(name)
        return [column.levels[code] if code >= 0 else None for code in column.codes.tolist()]

    for name, level, text in zip(*map(cells, _FILE_COLUMNS), strict=True):
        if name and text:
            yield name, level, text
