"""The trials, weights and frequencies of rows of new data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from oddsmith.arrays import Floats
from oddsmith.data import Source
from oddsmith.design.response import require
from oddsmith.design.spec import DesignSpec, argument_input, argument_node, numeric_input
from oddsmith.errors import OddsmithError
from oddsmith.formula import Call, Chain, Node, Unary, column_names, parse_expression
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.parser import parse_sides


def read_sizes(
    spec: DesignSpec,
    formula: str,
    source: Source,
    roles: Iterable[str],
    given: Mapping[str, object],
    required: bool = False,
) -> dict[str, Floats | None]:
    """The numbers for each role that is given, or that the model was fitted with.

    They are None where the model's came as an array, or from columns that the source lacks. If
    they are `required`, that is an error.
    """
    nodes = {role: text and parse_expression(text) for role, text in spec.arguments.items()}
    response = parse_sides(formula)[0]
    if isinstance(response, Call) and response.function == "cbind":
        nodes["trials"] = _total(*response.children)
    sizes: dict[str, Floats | None] = {}
    for role in roles:
        if (value := given.get(role)) is not None:
            item = argument_input(Evaluator(source), role, value, argument_node(value, source))
        elif role not in nodes:
            continue
        elif (node := nodes[role]) and (required or all(map(source.find, column_names(node)))):
            item = numeric_input(Evaluator(source, spec.state), node)
        elif required:
            raise OddsmithError(
                f"The model's {role}= was given as an array, so give it for the new rows too."
            )
        else:
            sizes[role] = None
            continue
        sizes[role] = values = item.numbers
        valid = ~((values < 0) | (values == float("inf")))
        require(valid, values, item.name, source.where, f"The {role} must be finite, 0 or more.")
    return sizes


def _total(successes: Node, failures: Node) -> Node:
    """The trials. Those of `cbind(y, n - y)` are known without the outcome."""
    while isinstance(failures, Unary) and failures.operator == "(":
        failures = failures.operand
    if isinstance(failures, Chain):
        operator, last = failures.rest[-1]
        if operator == "-" and last.text == successes.text:
            return Chain(failures.place, failures.first, failures.rest[:-1])
    return Chain(successes.place, successes, (("+", failures),))
