"""Saved models: versioned JSON that holds no training rows and no code."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from oddsmith.core.model import FittedModel
from oddsmith.errors import ModelFileError, OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.families import Family, Link
from oddsmith.results.files import as_path, protect_data, protect_inputs, write_whole
from oddsmith.storage.migrations import from_version_1
from oddsmith.storage.structs import SavedModel, SavedRecord
from oddsmith.storage.validation import check_record, require
from oddsmith.version import __version__

FORMAT = "oddsmith model"
VERSION = 2
# What contents of the wrong shape or with impossible values can raise.
_SIGNS_OF_DAMAGE = (
    msgspec.ValidationError,
    OddsmithError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


@computing()
def save(model: FittedModel, path: str | os.PathLike[str]) -> None:
    """Write a model without its data. The file is replaced whole or not at all."""
    saved = _saved(model, path)
    protect_data(path, b'{"format": "oddsmith', ModelFileError)
    body = _strict(msgspec.to_builtins(saved, enc_hook=lambda value: np.asarray(value).tolist()))
    header = {"format": FORMAT, "version": VERSION, "written_by": f"oddsmith {__version__}"}
    content = header | {"sha256": _checksum(body), "model": body}
    write_whole(path, json.dumps(content) + "\n", ModelFileError)


def _saved(model: FittedModel, path: str | os.PathLike[str]) -> SavedModel:
    imputations = [_saved(each, path) for each in model.imputations]
    saved = SavedModel(model.kind, model.dump(), None, {}, imputations)
    if model.saves_record:
        source = model.data and model.data[0].source
        protect_inputs(path, *getattr(source, "paths", ()), error=ModelFileError)
        saved.record, saved.statistics = SavedRecord.of(model.record), model.statistics()
    return saved


@computing()
def load(
    path: str | os.PathLike[str],
    class_of_kind: Callable[[str], type[FittedModel]],
    family: Family | None,
    link: Link | None,
) -> FittedModel:
    """The model in a file. `family` and `link` are for a model that has the user's own."""
    content = _read(path)
    try:
        body = content["model"]
        require(content["version"] in (1, VERSION) and content["sha256"] == _checksum(body))
        if content["version"] == 1:
            body = from_version_1(body, family)
        saved = _validated(body, SavedModel)
        return _restore(saved, class_of_kind, family, link)
    except ModelFileError:
        raise
    except _SIGNS_OF_DAMAGE:
        raise ModelFileError(
            f"{os.fspath(path)!r} is damaged or was edited after it was saved. Restore it, or fit "
            "the model again."
        ) from None


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The JSON in a file whose header is that of a model, in a version that can be read."""
    file, name = as_path(path, ModelFileError), os.fspath(path)
    try:
        content = json.loads(file.read_bytes())
    except OSError as problem:
        raise ModelFileError(f"Cannot open {name!r}: {problem.strerror}.") from None
    except (ValueError, RecursionError):
        raise ModelFileError(f"{name!r} is not an Oddsmith model, or is damaged.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelFileError(f"{name!r} is not an Oddsmith model. Write one with fit.save().")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise ModelFileError(
            f"{name!r} has format version {version}, from a newer Oddsmith; this one reads up to "
            f"version {VERSION}. Upgrade Oddsmith."
        )
    return content


def _restore(
    saved: SavedModel,
    class_of_kind: Callable[[str], type[FittedModel]],
    family: Family | None,
    link: Link | None,
) -> FittedModel:
    model_class = class_of_kind(saved.kind)
    details = _validated(saved.details, model_class.details_type)
    if saved.record is None:
        require(not model_class.saves_record)
        imputations = [_restore(each, class_of_kind, family, link) for each in saved.imputations]
        return model_class.load(details, imputations or None, {})
    family = model_class.load_family(details) or saved.record.family.restore(family)
    parameters = model_class.load_parameters(details, saved.record.spec.schema, family)
    record = saved.record.restore(family, saved.record.link.restore(link), parameters, details)
    check_record(record)
    statistics = {name: saved.statistics[name] for name in model_class.saved_statistics}
    require(statistics["sample_size"] > 0)
    return model_class.load(details, record, statistics)


def _checksum(body: object) -> str:
    """A checksum that another order of keys or other spacing does not change."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _strict(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they are written as "nan", "inf" and "-inf"."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return list(map(_strict, value)) if isinstance(value, list | tuple) else value


def _validated(value: object, struct: Any) -> Any:
    """The value as an instance of a type. Lax conversion reads what `_strict` wrote as text."""
    return msgspec.convert(value, struct, strict=False)
