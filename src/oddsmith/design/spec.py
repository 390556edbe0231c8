"""What a model remembers of its formula, and the encoding of new rows by it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Factor, Numbers, Source, as_column
from oddsmith.design.case_control import CaseControl
from oddsmith.design.response import require
from oddsmith.design.rows import Input, usable_rows
from oddsmith.design.schema import Schema
from oddsmith.errors import DataError, FormulaError, OddsmithError
from oddsmith.formula import Name, Node, column_names, parse_expression
from oddsmith.formula.evaluator import Evaluator, TransformState
from oddsmith.formula.operators import numeric
from oddsmith.formula.syntax import Place
from oddsmith.formula.values import Variable


@dataclass(frozen=True)
class DesignSpec:
    """All that is needed to make a design and an offset from new data."""

    schema: Schema
    state: TransformState
    # The expressions inside the formula's offset() terms.
    offsets: tuple[str, ...]
    # For each of weights=, offset= and so on that was given: its expression, or None for an array.
    arguments: dict[str, str | None]
    # For a sample drawn on the outcome, how it stands to its population.
    case_control: CaseControl | None = None

    @property
    def column_names(self) -> list[str]:
        """The columns that the predictors are made from, in order."""
        nodes = (parse_expression(predictor.expression) for predictor in self.schema.predictors)
        return list(dict.fromkeys(name for node in nodes for name in column_names(node)))


@dataclass(frozen=True)
class NewRows:
    """The rows of new data that have every value needed."""

    variables: list[Any]
    offset: Floats | None
    # Their positions among the `n_given` rows, or None for all.
    kept: Integers | None
    n_given: int


def input_of(evaluator: Evaluator, node: Node) -> Input:
    """Evaluate a variable, keeping hold of the columns that it is made from."""
    variable = evaluator.variable(node)
    if evaluator.learning and isinstance(node, Name) and isinstance(variable, Factor):
        evaluator.source.check_levels(node.name, variable)
    return _input(evaluator, node, variable)


def numeric_input(evaluator: Evaluator, node: Node) -> Input:
    """Like `input_of`, for numbers. A constant stands for a constant column."""
    value = evaluator.evaluate(node)
    if isinstance(value, Factor) and value.kind != "logical":
        raise DataError(f"{node.label!r} must hold numbers, but holds text or categories.")
    numbers = numeric(node, value)
    if isinstance(numbers, float):
        numbers = np.full(len(evaluator.source), numbers)
    return _input(evaluator, node, Numbers(numbers))


def _input(evaluator: Evaluator, node: Node, variable: Variable) -> Input:
    read = evaluator.columns
    columns = {name: read[name] for name in column_names(node) if name in read}
    return Input(node.label, variable, columns, evaluator.missing_on_purpose(node))


def argument_node(value: object, source: Source) -> Node | None:
    """The expression that an argument such as `weights=` stands for, or None for an array."""
    if isinstance(value, int | float | np.integer | np.floating) and np.isfinite(value):
        return parse_expression(repr(float(value)))
    if not isinstance(value, str):
        return None
    if source.find(value) is None:
        try:
            return parse_expression(value)
        except FormulaError:
            pass  # more likely a mistyped name, which is reported as such when it is read
    return Name(Place(value, 0), value)


def argument_input(evaluator: Evaluator, role: str, value: object, node: Node | None) -> Input:
    """The numbers that an argument such as `weights=` gives."""
    if node is not None:
        return numeric_input(evaluator, node)
    column = as_column(value, role)
    evaluator.source.check_beside(value, len(column), role)
    if isinstance(column, Factor) and column.kind != "logical":
        raise DataError(f"{role}= must hold numbers, but holds text or categories.")
    values = numeric(Name(Place(role, 0), role), column)
    return Input(role, Numbers(np.asarray(values)), {role: column})


def total_offset(parts: list[Floats], exposure: Floats | None) -> Floats | None:
    """The sum of the offsets and the log of the exposure."""
    if exposure is not None:
        parts = [*parts, np.log(exposure)]
    return sum(parts[1:], parts[0]) if parts else None


def read_new_rows(spec: DesignSpec, source: Source, overrides: Mapping[str, object]) -> NewRows:
    """Evaluate the model's variables on new data, with the levels and knots already learned."""
    evaluator = Evaluator(source, spec.state)
    source.expect(spec.column_names)
    predictors = spec.schema.predictors
    inputs = [input_of(evaluator, parse_expression(p.expression)) for p in predictors]
    offsets = [numeric_input(evaluator, parse_expression(text)) for text in spec.offsets]
    extras = {}
    for role in ("offset", "exposure"):
        if (value := overrides.get(role)) is not None:
            if role not in spec.arguments:
                raise OddsmithError(f"The model was fitted without {role}=, so leave it out here.")
            extras[role] = argument_input(
                Evaluator(source), role, value, argument_node(value, source)
            )
        elif (text := spec.arguments.get(role)) is not None:
            node = parse_expression(text)
            try:
                extras[role] = numeric_input(evaluator, node)
            except DataError as error:
                if all(source.find(n) for n in column_names(node) if n in spec.state.kinds):
                    raise
                instead = "exposure=1 for rates" if role == "exposure" else "offset=0 for none"
                raise DataError(
                    f"{error} The model needs it for its {role}: add it, or give {instead}."
                ) from None
        elif role in spec.arguments:
            raise OddsmithError(
                f"The model's {role} was given as an array, so give it for the new rows too: "
                f"predict(new, {role}=...)."
            )
    kept, _ = usable_rows([*inputs, *offsets, *extras.values()], None, source)
    rows = slice(None) if kept is None else kept
    exposure = None
    if (item := extras.pop("exposure", None)) is not None:
        rule = "An exposure cannot be negative."
        require(~(item.numbers < 0), item.numbers, item.name, source.where, rule)
        exposure = item.numbers[rows]
    variables = conformed(evaluator, spec.schema, inputs, kept)
    offset = total_offset([item.numbers[rows] for item in (*offsets, *extras.values())], exposure)
    return NewRows(variables, offset, kept, len(source))


def conformed(
    evaluator: Evaluator, schema: Schema, inputs: list[Input], kept: Integers | None
) -> list[Variable]:
    """The predictors in the rows kept, with the model's levels."""
    variables = []
    for predictor, item in zip(schema.predictors, inputs, strict=True):
        variable = item.variable
        if isinstance(variable, Factor):
            variable = evaluator.conform(variable, predictor.levels, predictor.label, kept)
        variables.append(variable if kept is None else variable.take(kept))
    return variables
