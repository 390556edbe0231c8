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
from oddsmith.design.spec import DesignSpec, argument_input, argument_node, input_of, numeric_input
from oddsmith.errors import Advice, OddsmithError
from oddsmith.families import Family
from oddsmith.formula import Call, parse_expression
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
    evaluator, fields = Evaluator(source, spec.state), {}

    def amounts(item: Input, role: str) -> Floats:
        values = item.numbers
        rule = f"The {role} must be finite, and 0 or more."
        require(~((values < 0) | np.isinf(values)), values, item.name, source.where, rule)
        return values

    for role in ("trials", "weights", "frequency"):
        if (value := given.get(role)) is not None:
            item = argument_input(Evaluator(source), role, value, argument_node(value, source))
        elif (text := spec.arguments.get(role)) is not None:
            item = numeric_input(evaluator, parse_expression(text))
        elif role in spec.arguments:
            raise OddsmithError(
                f"The model's {role}= was given as an array, so give it for the new rows too."
            )
        else:
            continue
        fields[role] = values = amounts(item, role)
        if role == "frequency":
            rule: str = Advice(
                "A frequency is a whole number of repeats. For other weights, use weights=.",
                weights=None,
            )
            require(~(values % 1 > 0), values, item.name, source.where, rule)

    node = parse_sides(formula)[0]
    if "trials" in fields and "trials" not in spec.arguments:
        raise OddsmithError("The model was fitted without trials=, so leave it out here.")
    if isinstance(node, Call) and node.function == "cbind":
        y, failures = (amounts(numeric_input(evaluator, part), "count") for part in node.children)
        fields["trials"] = y + failures
    elif "trials" in fields:
        item = numeric_input(evaluator, node)
        y, rule = amounts(item, "count"), "Successes cannot be more than the trials."
        require(~(y > fields["trials"]), y, item.name, source.where, rule)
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
