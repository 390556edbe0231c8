"""The smooth terms of a design: where they may stand, their columns and their penalties."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.frame.model_frame import ModelDefinition
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import FormulaError
from oddsmith.formula import Call, Name, Node, parse_expression
from oddsmith.formula.cubic_splines import NaturalSplines
from oddsmith.formula.syntax import smooth_calls


@dataclass(frozen=True, eq=False)
class Smooth:
    """One curve with its own smoothing parameter: an `s(x)`, or one level's of `s(x, by=g)`."""

    name: str
    # The position of its term in the schema, and of its columns in the design matrix.
    term: int
    columns: Integers
    # What is smoothed, and the label and the level of any `by`, or else "".
    x: Node
    by: str
    level: str
    splines: NaturalSplines
    # What multiplies each squared coefficient. The first, that of the straight line, is 0.
    penalty: Floats
    # 1 if the curve must not fall, -1 if it must not rise, and otherwise 0.
    direction: float


def check_smooths(definition: ModelDefinition, are_fitted: bool) -> None:
    """Refuse an `s()` whose penalty would be ignored. `are_fitted` says that the model has one."""
    *others, predictors = definition.stages()
    for call in chain.from_iterable(map(smooth_calls, chain(*others, predictors))):
        if not are_fitted:
            raise call.place.error(
                "A smooth term cannot be used here. Write ns(x, df=4), a natural spline of fixed "
                "degrees of freedom."
            )
        if call not in predictors:
            raise call.place.error("s() must be a whole term, as in y ~ s(log(x)) + z.")
    variables = definition.formulas[-1].variables
    for term in definition.formulas[0].terms if are_fitted else ():
        for call in (call for k in term for call in smooth_calls(variables[k])):
            if len(term) != 1 + (call.smooth_by is not None):
                raise call.place.error(
                    "A smooth cannot be part of an interaction. For a curve in each group, write "
                    "s(x, by=group), where the group may be interaction(a, b)."
                )


def smooths_of(spec: DesignSpec) -> list[Smooth]:
    """The curves of a design, in the order of their columns."""
    smooths = list(_smooths(spec))
    if len(names := [smooth.name for smooth in smooths]) > len(set(names)):
        twice = next(name for name in names if names.count(name) > 1)
        raise FormulaError(f"The formula has {twice} twice, with different settings. Remove one.")
    if (width := sum(len(smooth.columns) for smooth in smooths)) > limits.SMOOTH_COLUMNS:
        raise FormulaError(
            f"The smooth terms have {width:,} columns, and the limit is {limits.SMOOTH_COLUMNS:,}. "
            "Lower k, or merge levels of the by= factor."
        )
    return smooths


def in_smooths(spec: DesignSpec, size: int) -> Mask:
    """Which of a model's `size` parameters belong to smooths, and so mean nothing one by one."""
    inside = np.zeros(size, bool)
    for smooth in smooths_of(spec):
        inside[smooth.columns] = True
    return inside


def _smooths(spec: DesignSpec) -> Iterator[Smooth]:
    schema, starts = spec.schema, np.cumsum([0, *spec.schema.widths])
    nodes = {
        i: node
        for i, predictor in enumerate(schema.predictors)
        if predictor.expression in spec.state.calls
        and isinstance(node := parse_expression(predictor.expression), Call)
        and node.function == "s"
    }
    for index, term in enumerate(schema.terms):
        for position in (i for i, _ in term if i in nodes):
            node, state = nodes[position], spec.state.calls[schema.predictors[position].expression]
            groups = [schema.predictors[i] for i, _ in term if i != position]
            if groups and not groups[0].levels and isinstance(by := node.smooth_by, Name):
                raise by.place.error(
                    f"{by.label} holds numbers. For a curve for each of its values, write "
                    f"by=factor({by.text}). For a curve that is multiplied by it, write "
                    f"by=I({by.text})."
                )
            # Within a term, the first variable varies fastest.
            columns = np.arange(starts[index], starts[index + 1])
            order: Literal["C", "F"] = "C" if term[0].predictor == position else "F"
            by_level = columns.reshape((-1, len(state["penalty"])), order=order)
            levels = (groups[0].levels if groups else ()) or ("",)
            group = groups[0].label if groups else ""
            splines = NaturalSplines(state["knots"], state["values"])
            shape = splines, np.array(state["penalty"]), state["direction"][0]
            for level, own in zip(levels, by_level, strict=True):
                name = f"{group}[{level}]:{node.label}" if level else schema.term_labels[index]
                yield Smooth(name, index, own, node.first, group, level, *shape)
