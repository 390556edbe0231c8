"""The response of new data, read as that of the fitted data was."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data import Factor, Numbers, Source
from oddsmith.data.order import event_in_new_data
from oddsmith.design.outcome import OutcomeDescription
from oddsmith.design.response import require
from oddsmith.design.rows import Input
from oddsmith.design.sizes import read_sizes
from oddsmith.design.spec import DesignSpec, input_of, numeric_input
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import Family
from oddsmith.formula import Call
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.parser import parse_sides
from oddsmith.formula.values import as_factor


def read_responses(
    formula: str,
    outcome: OutcomeDescription,
    family: Family,
    spec: DesignSpec,
    source: Source,
    given: Mapping[str, object],
) -> dict[str, Floats]:
    """`y`, and any `trials`, `weights` and `frequency`, for every row. NaN is missing."""
    if given.get("trials") is not None and "trials" not in spec.arguments:
        raise OddsmithError("The model was fitted without trials=, so leave it out here.")
    sizes = read_sizes(spec, formula, source, ("trials", "weights", "frequency"), given, True)
    fields = {role: values for role, values in sizes.items() if values is not None}
    if "frequency" in fields:
        rule: str = Advice(
            "A frequency is a whole number of repeats. For other weights, use weights=.",
            weights=None,
        )
        name = spec.arguments.get("frequency") or "frequency"
        require(~(fields["frequency"] % 1 > 0), fields["frequency"], name, source.where, rule)
    evaluator, node = Evaluator(source, spec.state), parse_sides(formula)[0]
    if "trials" in fields:
        is_cbind = isinstance(node, Call) and node.function == "cbind"
        item = numeric_input(evaluator, node.children[0] if is_cbind else node)
        y, rule = item.numbers, "Successes must be 0 or more, and cannot be more than the trials."
        require(~((y < 0) | (y > fields["trials"])), y, item.name, source.where, rule)
    elif outcome.event is not None:
        y = _events(input_of(evaluator, node), outcome.event)
    else:
        y = numeric_input(evaluator, node).numbers
        rule = f"The {family.name} family's response must be {family.describe_range()}."
        valid = np.isnan(y) | (family.admits(y) & np.isfinite(y))
        require(valid, y, node.label, source.where, rule)
    return fields | {"y": y / fields["trials"] if "trials" in fields else y}


def _events(item: Input, event: str) -> Floats:
    """1 where the response is the event. It may have one other value, whatever that is."""
    assert isinstance(item.variable, Numbers | Factor)
    factor = as_factor(item.variable, item.name)
    used = [factor.levels[code] for code in np.unique(factor.codes[factor.codes >= 0])]
    found = event_in_new_data(item.name, used, event)
    return np.array([*(level in found for level in factor.levels), np.nan])[factor.codes]
