"""The formula and the data that a matrix of predictors and a response stand for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith import limits
from oddsmith.core.kind import ModelKind
from oddsmith.data import Numbers, Source, as_source
from oddsmith.data.frames import Columns, response_columns
from oddsmith.data.matrices import SparseNumbers, as_matrix, separate_columns, whole_matrix
from oddsmith.errors import Advice, DataError

# The name in the formula of a matrix that is one variable.
_MATRIX = "X"


def formula_and_data(
    X: Any, y: Any, kind: ModelKind, intercept: bool | None, names: Sequence[str] | None
) -> tuple[str, Source]:
    """The model of `y` on all the columns of `X`, in the form that suits a kind of model."""
    names = None if names is None else [str(name) for name in names]
    right, has_constant = ".", False
    if hasattr(X, "columns") and not names:
        _check_width(len(X.columns), limits.COUPLED_COLUMNS, kind.takes_matrix)
        predictors = as_source(X)
    elif kind.takes_matrix:
        matrix = as_matrix(X, len(names or ()))
        _check_width(matrix.shape[1], limits.MATRIX_COLUMNS, True)
        right, predictors = _MATRIX, Columns({_MATRIX: whole_matrix(matrix, names)})
    else:
        matrix = as_matrix(X, len(names or ()))
        _check_width(matrix.shape[1], limits.COUPLED_COLUMNS, False)
        predictors = Columns(separate_columns(matrix, names), matrix.shape[0])
    columns: dict[str, Any] = {name: predictors.column(name) for name in predictors.names}
    if kind.takes_constant_column:
        has_constant = any(map(_is_constant, columns.values()))
    responses = response_columns(y, len(predictors))
    roles = ["y"] if len(responses) == 1 else ["successes", "failures"]
    left = ", ".join(_add(columns, *named) for named in zip(roles, responses, strict=True))
    left = left if len(responses) == 1 else f"cbind({left})"
    source = Columns(columns)
    source.has_constant_column = has_constant
    adds_intercept = not has_constant if intercept is None else intercept
    return f"{left} ~ {'' if adds_intercept else '0 + '}{right}", source


def _check_width(width: int, limit: int, is_penalised: bool) -> None:
    if width <= limit:
        return
    found = f"X has {width:,} columns, and the limit"
    if limit == limits.MATRIX_COLUMNS:
        raise DataError(f"{found} is {limit:,}. Remove columns, such as the rarest ones.")
    if is_penalised:
        raise DataError(f"{found} for a data frame is {limit:,}. Give its .to_numpy() instead.")
    advice = f'{found} without a penalty is {limit:,}. Give penalty="lasso", or remove columns.'
    raise DataError(Advice(advice, penalty="lasso"))


def _add(columns: dict[str, Any], name: str, values: Any) -> str:
    """Add a column under a name that is free, and give that name."""
    while name in columns:
        name += "_"
    columns[name] = values
    return name


def _is_constant(column: Any) -> bool:
    if not isinstance(column, Numbers) or isinstance(column, SparseNumbers) or not len(column):
        return False
    values = column.values
    return bool(values[0] and np.all(values[:50] == values[0]) and np.all(values == values[0]))
