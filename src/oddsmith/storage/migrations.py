"""Bring the contents of a file in an earlier format up to the current one, as plain JSON."""

from typing import Any

import msgspec

from oddsmith.design.frame.outcome import numeric_kind
from oddsmith.families import Family
from oddsmith.formula import Call
from oddsmith.formula.parser import parse_sides
from oddsmith.storage.structs import SavedFamily

Json = dict[str, Any]

# The keys that version 2 spells otherwise.
_RENAMED = {
    "recipe": "design",
    "rows": "row_counts",
    "unit": "linear_predictor_scale",
    "steps": "iterations",
    "separated": "separated_rows",
    "pinned": "boundary_rows",
    "memory": "state",
    "finite": "coefficients",
    "signs": "infinite_signs",
    "root": "covariance_root",
    "diagonal": "covariance_diagonal",
    "null": "null_space",
    "escapes": "recession_directions",
    "cone": "recession_cone",
    "walls": "constraints",
    "inside": "interior_point",
    "slack": "tolerance",
}


def from_version_1(model: Json, own_family: Family | None) -> Json:
    """The model as version 2 holds it. `own_family` is the one given to `om.load`."""
    family = model["family"]
    if "levels" in family:
        kind, details = family["name"], {"categories": family["levels"]}
        outcome = {"name": model["outcome"], "kind": "categories"}
    else:
        kind = "glm"
        details = {name: model.get(name) for name in ("theta_se", "constant_response")}
        restored = msgspec.convert(family, SavedFamily, strict=False).restore(own_family)
        outcome = _outcome(model, numeric_kind(restored))
    estimates = _renamed(model["estimates"])
    estimates["recession_cone"] = _renamed(estimates["recession_cone"] or {}) or None
    record: Json = {"robust": None, "matrix_columns": [], "weight_total": None, **_renamed(model)}
    record |= {"outcome": outcome, "design": _renamed(model["recipe"]), "estimates": estimates}
    statistics = {"sample_size": model["nobs"]} | model["statistics"]
    return {"kind": kind, "details": details, "record": record, "statistics": statistics}


def _renamed(fields: Json) -> Json:
    return {_RENAMED.get(key, key): value for key, value in fields.items()}


def _outcome(model: Json, numeric: str) -> Json:
    """Version 1 has only a phrase, which is unambiguous once the formula gives the name in it."""
    phrase, node, design = model["outcome"], parse_sides(model["formula"])[0], model["recipe"]
    is_pair = isinstance(node, Call) and node.function == "cbind"
    name = node.children[0].label if is_pair else node.label
    if is_pair or "trials" in design["arguments"]:
        return {"name": name, "kind": "successes", "trials": phrase.removeprefix(f"{name} out of ")}
    if not phrase.startswith(f"{name} = "):
        return {"name": name, "kind": numeric}
    # Beside an exposure or offset, 0 and 1 count events unless the mean is a probability.
    has_offset = design["offsets"] or {"offset", "exposure"} & design["arguments"].keys()
    kind = numeric if has_offset and numeric != "proportion" else "binary"
    return {"name": name, "kind": kind, "event": phrase.removeprefix(f"{name} = ")}
