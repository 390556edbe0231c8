"""Score one row in microseconds, where arrays would spend most of their time on overhead.

The expression trees become nested Python functions, so no text is ever run as code. Only plain
rows are scored here. Any other goes the usual way, which gives its errors and warnings.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.expression import (
    Apply,
    ColumnValue,
    Expression,
    Intervals,
    Lookup,
    NotExpressibleError,
    Operand,
)
from oddsmith.core.model import FittedModel
from oddsmith.core.predictor import InverseLink, Predictor
from oddsmith.data.conversion import is_instance
from oddsmith.prediction.scoring.linear import LinearExpressions

# A row has the value of each column by name, and keeps those of shared expressions by id.
_Row = dict[Any, Any]
_Function = Callable[[_Row], Any]
# Narrower floats are left out, since they are compared at their own precision.
_TYPES: dict[str, set[type]] = {
    "number": {float, int, np.float64, np.int64, np.int32},
    "text": {str, np.str_},
    "logical": {bool, np.bool_},
    "time": set(),
}
_SCALARS = {type(None), *(each for types in _TYPES.values() for each in types)}
# They are kept apart from the fits, which are copied and pickled.
_SCORERS: WeakKeyDictionary[FittedModel, dict[bool, _Scorer | None]] = WeakKeyDictionary()
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal


def score_one_row(
    fit: FittedModel, new: Any, scale: str, has_policy: bool = False
) -> Floats | None:
    """What `predict` gives, if the new data are one plain row, and otherwise None.

    With a policy for new levels, a new group of a random effect is to be counted, so it gets None.
    """
    if (row := _only_row(new)) is None:
        return None
    if has_policy not in (scorers := _SCORERS.setdefault(fit, {})):
        try:
            scorers[has_policy] = _Scorer(fit.predictor, "nan" if has_policy else "average")
        except NotExpressibleError:
            scorers[has_policy] = None
    return scorer.score(row, scale) if (scorer := scorers[has_policy]) else None


def _only_row(new: Any) -> _Row | None:
    if type(new) is dict:
        row = {k: v[0] if type(v) is list and len(v) == 1 else v for k, v in new.items()}
        return row if _SCALARS.issuperset(map(type, row.values())) else None
    if is_instance(new, "polars", "DataFrame") and len(new) == 1:
        is_narrow = any(str(dtype) in ("Float32", "Float16") for dtype in set(new.dtypes))
        return None if is_narrow else new.row(0, named=True)
    if is_instance(new, "pandas", "DataFrame") and len(new) == 1 and new.columns.is_unique:
        is_narrow = any(dtype.kind == "f" and dtype != np.float64 for dtype in new.dtypes.tolist())
        values = new.to_numpy(object)[0].tolist()
        return None if is_narrow else dict(zip(new.columns.tolist(), values, strict=True))
    return None


class _Scorer:
    def __init__(self, predictor: Predictor, new_groups: str) -> None:
        with np.errstate(all="ignore"):
            linear = LinearExpressions(predictor, "error", new_groups)
            eta = linear.eta()
        self.scales, self.functions = predictor.scales, _compiled(eta)
        self.columns = [(c.name, c.kind, _TYPES[c.kind]) for c in linear.columns]

    def score(self, given: _Row, scale: str) -> Floats | None:
        if (output := self.scales.get(scale)) is None or (row := self._read(given)) is None:
            return None
        with np.errstate(all="ignore"):
            values = [function(row) for function in self.functions]
            if not math.isfinite(sum(values)):
                return None
            eta = np.array(values)[:, None]
            if not isinstance(output, InverseLink):
                result = output.value(output.at_limits(eta, {}))
            elif not output.domain.bounded or output.domain.contains(eta[output.rows]):
                result = output.link.inverse(eta[output.rows])
            else:
                return None
        return result.T if output.labels else result[0]

    def _read(self, given: _Row) -> _Row | None:
        row = {}
        for name, kind, types in self.columns:
            if (value := given.get(name, self)) is None:
                row[name] = math.nan
            elif type(value) not in types or (kind == "number" and abs(value) >= 2**53):
                return None
            else:
                row[name] = value if kind == "text" else float(value)
        return row


def _compiled(roots: Iterable[Operand]) -> list[_Function]:
    """A function of a row for each expression."""
    uses, functions = Counter[int](), dict[int, _Function]()

    def count(node: Operand) -> None:
        if isinstance(node, Expression):
            uses[id(node)] += 1
            if uses[id(node)] == 1:
                for child in node.children:
                    count(child)

    def function_of(node: Operand) -> _Function:
        if not isinstance(node, Expression):
            return lambda _: node
        if isinstance(node, ColumnValue):
            return operator.itemgetter(node.name)
        if (key := id(node)) not in functions:
            assert isinstance(node, Apply | Lookup | Intervals)
            function = _BUILDERS[type(node)](node, *map(function_of, node.children))
            functions[key] = _once(function, key) if uses[key] > 1 else function
        return functions[key]

    for root in roots:
        count(root)
    return list(map(function_of, roots))


def _once(function: _Function, key: int) -> _Function:
    return lambda row: row[key] if key in row else row.setdefault(key, function(row))


def _call(node: Apply, *arguments: _Function) -> _Function:
    function, first, last = node.function, arguments[0], arguments[-1]
    if function is np.add and len(arguments) > 2:
        return lambda row: sum([argument(row) for argument in arguments])
    if function is np.add:
        return lambda row: first(row) + last(row)
    if function is np.multiply:
        return lambda row: first(row) * last(row)
    if function is np.subtract:
        return lambda row: first(row) - last(row)
    if function in _COMPARISONS:
        return lambda row: _compare(function, first(row), last(row))
    if function in (np.logical_and, np.logical_or):
        return lambda row: _join(function is np.logical_or, first(row), last(row))
    return lambda row: float(function(*[argument(row) for argument in arguments]))


def _compare(comparison: np.ufunc, a: Any, b: Any) -> float:
    return math.nan if a != a or b != b else float(comparison(a, b))


def _join(is_or: bool, a: float, b: float) -> float:
    """A missing operand matters only where the other does not decide the answer."""
    known = [bool(each) for each in (a, b) if each == each]
    return float(is_or) if is_or in known else float(not is_or) if len(known) == 2 else math.nan


def _lookup(node: Lookup, subject: _Function, *results: _Function) -> _Function:
    table, (other, missing) = dict(zip(node.table, results, strict=False)), results[-2:]
    return lambda row: table.get(value := subject(row), other if value == value else missing)(row)


def _intervals(node: Intervals, subject: _Function, *results: _Function) -> _Function:
    ends = [math.nextafter(end, math.inf) if is_closed else end for end, is_closed in node.ends]
    return lambda row: results[bisect_right(ends, x) if (x := subject(row)) == x else -1](row)


_BUILDERS: dict[type, Callable[..., _Function]] = {
    Apply: _call,
    Lookup: _lookup,
    Intervals: _intervals,
}
