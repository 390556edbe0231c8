"""Saved models: versioned JSON that holds no training rows and no code."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.parameters import Parameters
from oddsmith.core.record import Record, RowSet
from oddsmith.design.case_control import CaseControl
from oddsmith.design.matrices import Entries
from oddsmith.design.outcome import OutcomeDescription
from oddsmith.design.rows import RowCounts
from oddsmith.design.schema import PredictorVariable, Schema, TermVariable
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import ModelFileError, OddsmithError
from oddsmith.families import FAMILIES, LINKS, Family, Link, NegativeBinomial, is_built_in
from oddsmith.formula.evaluator import TransformState
from oddsmith.models.categories.families import CATEGORY_FAMILIES, Categories
from oddsmith.results.files import as_path, write_whole
from oddsmith.solve.recession_cone import CircularCone, RecessionCone
from oddsmith.solve.solution import Estimates
from oddsmith.storage.covariance import dump_robust, load_robust
from oddsmith.storage.migrations import from_version_1
from oddsmith.storage.validation import vet
from oddsmith.version import __version__

FORMAT = "oddsmith model"
VERSION = 2
STATISTICS = ("null_deviance", "loglik", "sample_size")
_TEXT_FIELDS = ("formula", "method", "status")
_WHOLE_FIELDS = ("steps", "nobs", "df_resid")
_FLAG_FIELDS = ("has_constant", "fractional")
_REAL_FIELDS = ("deviance", "dispersion", "unit")


def write(path: str | os.PathLike[str], record: Record, **known: float) -> None:
    """Write a model with its statistics. The file is replaced whole or not at all."""
    model = {
        **{name: getattr(record, name) for name in _TEXT_FIELDS + _WHOLE_FIELDS + _FLAG_FIELDS},
        **{name: _real(getattr(record, name)) for name in _REAL_FIELDS},
        "theta_se": None if record.theta_se is None else _real(record.theta_se),
        "statistics": {name: _real(value) for name, value in known.items()},
        "family": {
            "name": record.family.name,
            "built_in": is_built_in(record.family),
            "settings": {name: _real(value) for name, value in record.family.settings().items()},
            "extra_parameters": record.family.extra_parameters,
            **({"levels": record.family.levels} if isinstance(record.family, Categories) else {}),
        },
        "link": {"name": record.link.name, "built_in": is_built_in(record.link)},
        "outcome": asdict(record.outcome),
        "recipe": {"memory" if k == "state" else k: v for k, v in asdict(record.spec).items()},
        "rows": asdict(record.row_counts),
        "separated": record.separated and asdict(record.separated),
        "pinned": record.boundary_rows and asdict(record.boundary_rows),
        "robust": record.robust and dump_robust(record.robust),
        "weight_total": record.weight_total,
        "constant_response": record.constant_response,
        "matrix_columns": record.matrix_columns,
        "estimates": _dump_estimates(record),
    }
    body = json.dumps(model, allow_nan=False)
    header = {"format": FORMAT, "version": VERSION, "written_by": f"oddsmith {__version__}"}
    header["sha256"] = _digest(body)
    write_whole(path, f'{json.dumps(header)[:-1]},\n"model": {body}}}\n', ModelFileError)


def read(
    path: str | os.PathLike[str], family: Family | None, link: Link | None
) -> tuple[Record, dict[str, float]]:
    """The record and statistics in a file."""
    file, name = as_path(path, ModelFileError), os.fspath(path)
    try:
        content = json.loads(file.read_bytes())
    except OSError as problem:
        raise ModelFileError(f"Cannot open {name!r}: {problem.strerror}.") from None
    except (ValueError, RecursionError):
        raise ModelFileError(f"{name!r} is not an Oddsmith model, or is damaged.") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelFileError(f"{name!r} is not an Oddsmith model. Write one with fit.save().")
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ModelFileError(
            f"{name!r} has format version {version}, from a newer Oddsmith; this one reads up to "
            f"version {VERSION}. Upgrade Oddsmith."
        )
    damaged = ModelFileError(
        f"{name!r} is damaged or was edited after it was saved. Restore it, or fit the model again."
    )
    try:
        model = content["model"]
        if version not in (1, VERSION) or content["sha256"] != _digest(json.dumps(model)):
            raise damaged
        family = _load_family(model["family"], family)
        if version == 1:
            model = from_version_1(model, family)
        statistics = {"sample_size": model["nobs"]} | model["statistics"]  # in earlier files
        known = {key: float(statistics[key]) for key in STATISTICS}
        if not known["sample_size"] > 0:
            raise damaged
        vet(record := _load_record(model, family, link))
        return record, known
    except ModelFileError:
        raise
    except (
        OddsmithError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ):
        raise damaged from None


def _digest(body: str) -> str:
    """A checksum that another order of keys or other spacing does not change."""
    return hashlib.sha256(json.dumps(json.loads(body), sort_keys=True).encode()).hexdigest()


def _real(value: float) -> float | str:
    """Strict JSON has no NaN or infinity, but `float` reads them back from text."""
    return float(value) if np.isfinite(value) else str(float(value))


def _dump_estimates(record: Record) -> dict[str, Any]:
    estimates = record.estimates
    return {
        **{
            name: list(map(_real, getattr(estimates, name)))
            for name in ("finite", "diagonal", "signs")
        },
        "root": estimates.root.tolist(),
        "aliased": estimates.aliased.tolist(),
        "null": _dump_entries(estimates.null),
        "escapes": _dump_entries(estimates.recession_directions),
        "cone": _dump_cone(record),
    }


def without_rows(record: Record) -> Record:
    """The record as a file would hold it. A separated fit's own keeps rows, as its cone's walls."""
    signs, cone = record.estimates.signs, _cone_without_rows(record)
    if (robust := record.robust) and (degrees := robust.degrees_of_freedom):
        record = replace(record, robust=replace(robust, degrees_of_freedom=degrees.without_rows()))
    return replace(record, estimates=replace(record.estimates, cone=cone, find_signs=signs.copy))


def _cone_without_rows(record: Record) -> RecessionCone | CircularCone | None:
    cone, schema = record.estimates.cone, record.spec.schema
    if isinstance(cone, RecessionCone):
        numeric = ~np.array(list(map(schema.is_categorical, schema.terms)))[record.parameters.terms]
        cone = cone.without_rows(record.estimates.recession_directions[numeric].any(axis=0))
    return cone


def _dump_cone(record: Record) -> dict[str, Any] | None:
    if (cone := _cone_without_rows(record)) is None:
        return None
    shape = (
        {"walls": _dump_entries(cone.walls)}
        if isinstance(cone, RecessionCone)
        else {"margin": cone.margin}
    )
    return {**shape, "inside": cone.inside.tolist(), "slack": cone.slack}


def _load_cone(saved: dict[str, Any], size: int) -> RecessionCone | CircularCone:
    from scipy.sparse import csr_array

    inside = np.array(saved["inside"], float).reshape(size)
    slack = float(saved.get("slack", RecessionCone.slack))
    if "margin" in saved:
        return CircularCone(inside, float(saved["margin"]), slack)
    return RecessionCone(
        csr_array(_load_entries(saved["walls"], size).reshape(size, size)), inside, slack
    )


def _dump_entries(matrix: Any) -> dict[str, Any]:
    return {name: np.asarray(part).tolist() for name, part in Entries.of(matrix)._asdict().items()}


def _load_entries(saved: dict[str, Any], most: int) -> Floats:
    rows, columns = (np.array(saved[name], np.intp) for name in ("rows", "columns"))
    height, width = saved["shape"]
    if max(height, width) > most:
        raise ValueError("too large")
    return Entries(rows, columns, np.array(saved["values"], float), (height, width)).array()


def _load_estimates(saved: dict[str, Any], size: int) -> Estimates:
    arrays = {name: np.array(saved[name], float) for name in ("finite", "diagonal", "signs")}
    arrays["root"] = np.array(saved["root"], float) if size else np.zeros((0, 0))
    arrays |= {name: _load_entries(saved[name], size) for name in ("null", "escapes")}
    for name, array in arrays.items():
        if len(array) != size or array.ndim != 1 + (name in ("root", "null", "escapes")):
            raise ValueError(name)
    n_escapes = arrays["escapes"].shape[1]
    cone = _load_cone(saved["cone"], n_escapes) if n_escapes else None
    aliased = np.arange(size)[np.array(saved["aliased"], np.intp).reshape(arrays["null"].shape[1])]
    signs = arrays.pop("signs")
    arrays["recession_directions"] = arrays.pop("escapes")
    return Estimates(**arrays, aliased=aliased, cone=cone, find_signs=signs.copy)


def _load_recipe(saved: dict[str, Any]) -> DesignSpec:
    predictors = [PredictorVariable(**item) for item in saved["schema"]["predictors"]]
    schema = Schema(
        tuple(replace(predictor, levels=tuple(predictor.levels)) for predictor in predictors),
        tuple(tuple(TermVariable(*part) for part in term) for term in saved["schema"]["terms"]),
    )
    sample = saved.get("case_control")
    return DesignSpec(
        schema,
        TransformState(**saved["memory"]),
        tuple(saved["offsets"]),
        dict(saved["arguments"]),
        CaseControl(**{name: float(value) for name, value in sample.items()}) if sample else None,
    )


def _own(kind: str, saved: dict[str, Any], given: Any) -> Any:
    given = given() if isinstance(given, type) else given
    if getattr(given, "name", None) != saved["name"]:
        raise ModelFileError(
            f"The model uses a {kind} of your own, {saved['name']!r}, and a file holds no code. "
            f"Give it again: om.load(path, {kind}=...)."
        )
    return given


def _load_family(saved: dict[str, Any], given: Family | None) -> Family:
    if not saved["built_in"]:
        return _own("family", saved, given)
    if saved["name"] in CATEGORY_FAMILIES:
        return CATEGORY_FAMILIES[saved["name"]](tuple(saved["levels"]))
    family = FAMILIES[saved["name"]](**{k: float(v) for k, v in saved["settings"].items()})
    if isinstance(family, NegativeBinomial) and saved["extra_parameters"]:
        return family.estimated_at(family.theta)
    return family


def _load_record(model: dict[str, Any], family: Family, link: Link | None) -> Record:
    spec, saved_link = _load_recipe(model["recipe"]), model["link"]
    kinds = {str: _TEXT_FIELDS, int: _WHOLE_FIELDS, bool: _FLAG_FIELDS, float: _REAL_FIELDS}
    values: dict[str, Any] = {name: kind(model[name]) for kind in kinds for name in kinds[kind]}
    for name in ("separated", "pinned"):
        rows = model[name]
        values["boundary_rows" if name == "pinned" else name] = rows and RowSet(
            int(rows["count"]), tuple(map(int, rows["first"]))
        )
    if saved := model["robust"]:
        values["robust"] = load_robust(saved, len(model["estimates"]["finite"]))
    if (total := model["weight_total"]) is not None:
        values["weight_total"] = float(total)
    parameters = Parameters.single(spec.schema)
    if isinstance(family, Categories):
        parameters = family.parameters(spec.schema)
    return Record(
        **values,
        family=family,
        link=LINKS[saved_link["name"]]
        if saved_link["built_in"]
        else _own("link", saved_link, link),
        outcome=OutcomeDescription(**model["outcome"]),
        spec=spec,
        parameters=parameters,
        constant_response={None: None, 0: 0, 1: 1}[model["constant_response"]],
        matrix_columns=tuple(map(str, model["matrix_columns"])),
        row_counts=RowCounts(*(model["rows"][field.name] for field in fields(RowCounts))),
        estimates=_load_estimates(model["estimates"], len(parameters)),
        theta_se=None if model["theta_se"] is None else float(model["theta_se"]),
    )
