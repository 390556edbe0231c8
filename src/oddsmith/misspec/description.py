"""A truth and a wrong model, described in a TOML file."""

from __future__ import annotations

import inspect
import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from oddsmith.errors import OddsmithError, choose, suggest
from oddsmith.misspec.covariates import CovariateDistribution, Normal, Sample, StudentT, Uniform
from oddsmith.misspec.truth import Truth

_KINDS: dict[str, Any] = {"normal": Normal, "t": StudentT, "uniform": Uniform, "sample": Sample}
_KEYS = {
    "covariates": ["law", "cov", "mean", "names", "df", "data"],
    "truth": [name for name in inspect.signature(Truth).parameters if name != "covariates"],
    "fit": ["keep", "formula", "family", "link", "n", "level"],
    "simulation": ["replicates", "seed", "method", "test"],
}
_LARGEST_FILE = 10_000_000


def read_description(path: str | os.PathLike[str]) -> tuple[Truth, dict[str, Any], dict[str, Any]]:
    """The truth, and the keyword arguments in [fit] and [simulation]."""
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise OddsmithError(
                f"{name!r} is over {_LARGEST_FILE:,} bytes, too long for a description."
            )
        sections = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as problem:
        raise OddsmithError(f"Cannot read {name!r}: {problem.strerror}.") from None
    except (ValueError, RecursionError) as problem:
        raise OddsmithError(f"{name!r} is not TOML in UTF-8: {problem}.") from None
    _require_known(sections, _KEYS, "the description")
    for section, entries in sections.items():
        if not isinstance(entries, dict):
            raise OddsmithError(f"{section} must be a section, which starts with [{section}].")
        _require_known(entries, _KEYS[section], f"[{section}]")
    distribution = _distribution(sections.get("covariates", {}), Path(path).parent)
    _require(sections.get("truth", {}), ["coef"], "[truth]")
    truth = Truth(covariates=distribution, **sections["truth"])
    return truth, sections.get("fit", {}), sections.get("simulation", {})


def _distribution(entries: dict[str, Any], folder: Path) -> CovariateDistribution:
    """A sample's file is relative to the description's `folder`."""
    name = entries.pop("law", "sample" if "data" in entries else "normal")
    kind, place = choose("law", name, _KINDS), f"[covariates] with law = {name!r}"
    needed = {"sample": ["data"], "t": ["cov", "df"]}.get(name, ["cov"])
    _require_known(entries, needed + ["mean", "names"] * (kind is not Sample), place)
    _require(entries, needed, place)
    return Sample(folder / str(entries["data"])) if kind is Sample else kind(**entries)


def _require_known(entries: dict[str, Any], known: Collection[str], place: str) -> None:
    for key in entries:
        if key not in known:
            sections = [f"[{section}]" for section, keys in _KEYS.items() if key in keys]
            is_misplaced = sections and not place.startswith(tuple(sections))
            belongs = f"It belongs in {' or '.join(sections)}."
            hint = belongs if is_misplaced else suggest(key, known, "keys")
            raise OddsmithError(f"Unknown key {key!r} in {place}. {hint}")


def _require(entries: dict[str, Any], keys: list[str], place: str) -> None:
    for key in keys:
        if key not in entries:
            raise OddsmithError(f"{place} needs the key {key!r}.")
