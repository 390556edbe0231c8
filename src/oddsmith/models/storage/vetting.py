"""Checks that a record from a file is whole, so that no flaw in it surfaces later.

The checksum catches damage. These catch a file that another program has rewritten.
"""

from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from oddsmith import limits
from oddsmith.data import Factor, as_source
from oddsmith.design.language.expressions import Evaluator
from oddsmith.design.language.values import Basis
from oddsmith.design.recipe import Recipe, numeric_input
from oddsmith.design.schema import CONTRASTS
from oddsmith.errors import OddsmithError
from oddsmith.families import resolve_link
from oddsmith.families.categories import Categories
from oddsmith.formula import parse_expression
from oddsmith.models.record import Record, RowSet
from oddsmith.parallel import computing
from oddsmith.solve.cone import Cone
from oddsmith.solve.solution import Status

_LARGEST_COUNT = 2**1000
_fields = cache(get_type_hints)


@computing()
def vet(record: Record) -> None:
    """Raise some error unless the parts of the record have their types and fit together."""
    recipe, estimates = record.recipe, record.estimates
    _require(all(_has_type(part, type(part)) for part in (recipe, record.tally, record.outcome)))
    _require((record.outcome.kind == "categories") == isinstance(record.family, Categories))
    counts = [record.nobs - 1, record.df_resid, *record.tally.missing.values()]
    counts += [value for value in vars(record.tally).values() if isinstance(value, int)]
    counts += [rows.count for rows in (record.separated, record.pinned) if rows is not None]
    _require(all(0 <= count < _LARGEST_COUNT for count in counts))
    _require(all(isinstance(rows, RowSet | None) for rows in (record.separated, record.pinned)))
    _require(record.status in get_args(Status) and not record.dispersion < 0)
    _require(all(np.isfinite(a).all() for a in (estimates.null, estimates.escapes)))
    if isinstance(cone := estimates.cone, Cone):
        _require(np.abs(cone.walls.data).max() < 2 and (cone.walls @ cone.inside > 0).all())
    for name, (low, high) in recipe.memory.ranges.items():
        _require(name in recipe.memory.kinds and float(low) == low <= high == float(high))
    resolve_link(record.link, record.family)
    if isinstance(family := record.family, Categories):
        _require(_has_type(family.levels, tuple[str, ...]) and record.link.name in family.links)
        _require(1 < len(set(family.levels)) == len(family.levels) <= limits.CATEGORIES)
        has_offset = recipe.offsets or "offset" in recipe.arguments
        _require(recipe.schema.intercept if family.ranked else not has_offset)
    # No list in the place of a number can pass for a column of both these lengths.
    try:
        for n_rows in (2, 3):
            _rehearse(recipe, n_rows)
    except OddsmithError:
        # A call such as addNA gives blank rows a level, which the model may never have seen.
        _rehearse(recipe, 0)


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


def _rehearse(recipe: Recipe, n_rows: int) -> None:
    """Evaluate the model on blank rows, which uses all that it remembers."""
    predictors = recipe.schema.predictors
    blank = dict.fromkeys(recipe.memory.kinds, np.full(n_rows, np.nan))
    evaluator = Evaluator(as_source(blank), recipe.memory)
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
    for text in (*recipe.offsets, *map(recipe.arguments.get, ("offset", "exposure"))):
        if text is not None:
            numeric_input(evaluator, parse_expression(text))
    for term in recipe.schema.terms:
        _require(all(i >= 0 and (predictors[i].levels or not contrasted) for i, contrasted in term))
