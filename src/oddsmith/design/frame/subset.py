"""The rows that `subset=` selects."""

from __future__ import annotations

import numpy as np

from oddsmith.design.frame.variables import FrameVariable, read_argument, require
from oddsmith.errors import DataError
from oddsmith.formula import Node
from oddsmith.formula.evaluator import Evaluator

_RULE = 'subset= takes a condition such as "age >= 18", or true or false for each row.'


def read_subset(evaluator: Evaluator, value: object, node: Node | None) -> FrameVariable:
    """1 for a row in the subset, 0 for one outside it, and NaN where the condition is missing."""
    if node is None and np.ndim(value) != 1:  # type: ignore[arg-type]
        raise DataError(_RULE)
    item = read_argument(evaluator, "subset", value, node)
    values, where = item.numbers, evaluator.source.where
    require((values == 0) | (values == 1) | np.isnan(values), values, item.name, where, _RULE)
    return item
