"""Bring the contents of a file in an earlier format up to the current one."""

from dataclasses import asdict
from typing import Any

from oddsmith.design.outcome import OutcomeDescription, numeric_kind
from oddsmith.families import Family
from oddsmith.formula import Call
from oddsmith.formula.parser import parse_sides
from oddsmith.models.categories.families import Categories

# Fields that a file of version 1 may lack, with the values that its model had.
_ABSENT_FROM_1: dict[str, Any] = {
    "robust": None,
    "constant_response": None,
    "matrix_columns": [],
    "weight_total": None,
}


def from_version_1(model: dict[str, Any], family: Family) -> dict[str, Any]:
    """The model as version 2 holds it."""
    if model.get("robust"):
        # Its tests and intervals stay those of z, or of t on the residual df.
        model = model | {"robust": model["robust"] | {"reason": None, "degrees_of_freedom": None}}
    return _ABSENT_FROM_1 | model | {"outcome": asdict(_outcome(model, family))}


def _outcome(model: dict[str, Any], family: Family) -> OutcomeDescription:
    """Version 1 has only a phrase, which is unambiguous once the formula gives the name in it."""
    phrase, node = model["outcome"], parse_sides(model["formula"])[0]
    is_pair = isinstance(node, Call) and node.function == "cbind"
    name = node.children[0].label if is_pair else node.label
    if isinstance(family, Categories):
        return OutcomeDescription(phrase, "categories")
    if is_pair or "trials" in model["recipe"]["arguments"]:
        return OutcomeDescription(name, "successes", trials=phrase.removeprefix(f"{name} out of "))
    if not phrase.startswith(f"{name} = "):
        return OutcomeDescription(name, numeric_kind(family))
    outcome = OutcomeDescription(name, "binary", phrase.removeprefix(f"{name} = "))
    spec = model["recipe"]
    has_offset = spec["offsets"] or {"offset", "exposure"} & spec["arguments"].keys()
    return outcome.with_offset(family) if has_offset else outcome
