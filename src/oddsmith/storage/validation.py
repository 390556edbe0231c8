"""Checks that a record from a file is consistent, so that no flaw in it surfaces later.

The checksum catches damage, and msgspec catches values of the wrong type. These catch the rest of
what another program may have rewritten.
"""

import numpy as np

from oddsmith import limits
from oddsmith.core.record import Record
from oddsmith.data import Factor, as_source
from oddsmith.design.frame.variables import read_numeric
from oddsmith.design.smooths import smooths_of
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import OddsmithError
from oddsmith.families import resolve_link
from oddsmith.formula import parse_expression
from oddsmith.formula.evaluator import Evaluator
from oddsmith.formula.values import CONTRASTS, Basis

_LARGEST_COUNT = 2**1000


def require(condition: object) -> None:
    """Raise ValueError unless the condition holds."""
    if not condition:
        raise ValueError("inconsistent saved model")


def check_record(record: Record) -> None:
    """Raise some error unless the parts of the record fit together."""
    spec, rows = record.spec, record.row_counts
    counts = [record.nobs, record.df_resid, rows.given, rows.incomplete, rows.weightless]
    counts += [rows.outside, *rows.missing.values()]
    counts += [marked.count for marked in (record.separated, record.boundary_rows) if marked]
    require(all(0 <= count < _LARGEST_COUNT for count in counts) and not record.dispersion < 0)
    for name, (low, high) in spec.state.ranges.items():
        require(name in spec.state.kinds and low <= high)
    resolve_link(record.link, record.family)
    _check_shrinkage(record)
    # No list in the place of a number can pass for a column of both these lengths.
    try:
        for n_rows in (2, 3):
            _evaluate_blank_rows(spec, n_rows)
    except OddsmithError:
        # A call such as addNA gives blank rows a level, which the model may never have seen.
        _evaluate_blank_rows(spec, 0)


def _check_shrinkage(record: Record) -> None:
    smooths, shrinkage, size = smooths_of(record.spec), record.shrinkage, len(record.parameters)
    require(bool(smooths) == bool(shrinkage))
    if shrinkage:
        each = np.array([shrinkage.penalty, shrinkage.lost_df, shrinkage.lost_test_df])
        require(each.shape == (3, size) and np.isfinite(each).all())
        require(np.shape(shrinkage.bias_root) == (size, int(np.count_nonzero(each[0]))))
        for smooth, information in zip(smooths, shrinkage.information, strict=True):
            require(np.shape(information) == (len(smooth.columns),) * 2)
            require((smooth.splines.widths > 0).all())


def _evaluate_blank_rows(spec: DesignSpec, n_rows: int) -> None:
    """Evaluate the formula on rows of missing values, which uses all its saved state."""
    predictors = spec.schema.predictors
    blank = dict.fromkeys(spec.state.kinds, np.full(n_rows, np.nan))
    evaluator = Evaluator(as_source(blank), spec.state)
    for predictor in predictors:
        if predictor.is_matrix:
            require(len(predictors) == 1 and 0 < predictor.n_columns <= limits.MATRIX_COLUMNS)
            require(len(predictor.column_names) in (0, predictor.n_columns))
            require(spec.state.kinds.get(predictor.label) == "matrix" and not predictor.levels)
            continue
        require(not predictor.sparse or predictor.size == 1)
        variable = evaluator.variable(parse_expression(predictor.expression))
        require(predictor.n_columns == (len(variable.values) if isinstance(variable, Basis) else 1))
        require(predictor.contrast in CONTRASTS)
        levels, fill = predictor.levels, spec.state.fills.get(predictor.expression)
        require(not fill or (len(fill) == predictor.n_columns and np.isfinite(fill).all()))
        require(len(predictor.exposure) in (0, len(levels)))
        require(all(0 <= amount < np.inf for amount in predictor.exposure))
        require(0 <= predictor.reference_place < predictor.size)
        require(len(set(levels)) == len(levels) > 1 if isinstance(variable, Factor) else not levels)
    for text in (*spec.offsets, *map(spec.arguments.get, ("offset", "exposure"))):
        if text is not None:
            read_numeric(evaluator, parse_expression(text))
    for term in spec.schema.terms:
        require(all(i >= 0 and (predictors[i].levels or not contrasted) for i, contrasted in term))
