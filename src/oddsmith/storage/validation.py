"""Checks that a record from a file is whole, so that no flaw in it surfaces later.

The checksum catches damage. These catch a file that another program has rewritten.
"""

from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from oddsmith import limits
from oddsmith.core.record import Record, RowSet
from oddsmith.data import Factor, as_source
from oddsmith.design.schema import CONTRASTS
from oddsmith.design.spec import DesignSpec, numeric_input
from oddsmith.errors import OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.families import resolve_link
from oddsmith.formula import parse_expression
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.values import Basis
from oddsmith.models.categories.families import Categories
from oddsmith.solve.recession_cone import RecessionCone
from oddsmith.solve.solution import Status

_LARGEST_COUNT = 2**1000
_fields = cache(get_type_hints)


@computing()
def vet(record: Record) -> None:
    """Raise some error unless the parts of the record have their types and fit together."""
    spec, estimates = record.spec, record.estimates
    _require(all(_has_type(part, type(part)) for part in (spec, record.row_counts, record.outcome)))
    _require((record.outcome.kind == "categories") == isinstance(record.family, Categories))
    counts = [record.nobs - 1, record.df_resid, *record.row_counts.missing.values()]
    counts += [value for value in vars(record.row_counts).values() if isinstance(value, int)]
    counts += [rows.count for rows in (record.separated, record.boundary_rows) if rows is not None]
    _require(all(0 <= count < _LARGEST_COUNT for count in counts))
    _require(
        all(isinstance(rows, RowSet | None) for rows in (record.separated, record.boundary_rows))
    )
    _require(record.status in get_args(Status) and not record.dispersion < 0)
    _require(all(np.isfinite(a).all() for a in (estimates.null, estimates.recession_directions)))
    if isinstance(cone := estimates.cone, RecessionCone):
        _require(np.abs(cone.walls.data).max() < 2 and (cone.walls @ cone.inside > 0).all())
    for name, (low, high) in spec.state.ranges.items():
        _require(name in spec.state.kinds and float(low) == low <= high == float(high))
    resolve_link(record.link, record.family)
    if isinstance(family := record.family, Categories):
        _require(_has_type(family.levels, tuple[str, ...]) and record.link.name in family.links)
        _require(1 < len(set(family.levels)) == len(family.levels) <= limits.CATEGORIES)
        has_offset = spec.offsets or "offset" in spec.arguments
        _require(spec.schema.intercept if family.ranked else not has_offset)
    # No list in the place of a number can pass for a column of both these lengths.
    try:
        for n_rows in (2, 3):
            _rehearse(spec, n_rows)
    except OddsmithError:
        # A call such as addNA gives blank rows a level, which the model may never have seen.
        _rehearse(spec, 0)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("inconsistent record")


def _has_type(value: Any, kind: Any) -> bool:
    """Whether a value is what its annotation says, all the way down."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (tuple, list):
        return isinstance(value, origin) and all(_has_type(v, arguments[0]) for v in value)
    if origin is Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(_has_type(v, arguments[1]) for v in value.values())
    if origin is not None or kind in (str, int, bool):
        return type(value) in (arguments or (kind,))
    fields = {} if kind is Any else _fields(kind)
    return all(_has_type(getattr(value, name), inner) for name, inner in fields.items())


def _rehearse(spec: DesignSpec, n_rows: int) -> None:
    """Evaluate the model on blank rows, which uses all that it remembers."""
    predictors = spec.schema.predictors
    blank = dict.fromkeys(spec.state.kinds, np.full(n_rows, np.nan))
    evaluator = Evaluator(as_source(blank), spec.state)
    for predictor in predictors:
        variable = evaluator.variable(parse_expression(predictor.expression))
        _require(
            predictor.n_columns == (len(variable.values) if isinstance(variable, Basis) else 1)
        )
        _require(predictor.contrast in CONTRASTS)
        levels = predictor.levels
        _require(
            len(set(levels)) == len(levels) > 1 if isinstance(variable, Factor) else not levels
        )
    for text in (*spec.offsets, *map(spec.arguments.get, ("offset", "exposure"))):
        if text is not None:
            numeric_input(evaluator, parse_expression(text))
    for term in spec.schema.terms:
        _require(all(i >= 0 and (predictors[i].levels or not contrasted) for i, contrasted in term))
