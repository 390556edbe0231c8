"""All the functions that a formula may call. Each takes its invocation, then R's arguments."""

from collections.abc import Callable

from oddsmith.formula.functions import (
    conditions,
    contrasts,
    curves,
    elementwise,
    factors,
    grouping,
    lists,
    smooths,
    summaries,
)
from oddsmith.formula.values import Value

FUNCTIONS: dict[str, Callable[..., Value]] = {
    name: function
    for module in (
        elementwise,
        conditions,
        lists,
        summaries,
        factors,
        grouping,
        contrasts,
        curves,
        smooths,
    )
    for name, function in module.FUNCTIONS.items()
}
# Those whose result may depend on the training data's values of their argument `x`.
STATEFUL = frozenset({*summaries.FUNCTIONS, *curves.FUNCTIONS, *smooths.FUNCTIONS, "cut", "qcut"})
