"""`Fit.to_sql` and the `sql` command, for any model."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith.core.expression import Lookup, NotExpressibleError
from oddsmith.core.model import FittedModel
from oddsmith.errors import UnsupportedError, choose
from oddsmith.execution.threads import computing
from oddsmith.prediction.scoring.linear import LinearExpressions
from oddsmith.prediction.scoring.sql import DIALECTS, Dialect, as_sql, identifier

_OTHER_NAMES = {"postgres": "postgresql", "sqlite3": "sqlite"}


@computing()
def to_sql(
    fit: FittedModel, dialect: str, scale: str, unseen: str | None, rates: bool
) -> str | dict[str, str]:
    """One expression, or one for each label of an output that has several values."""
    rules, predictor = _dialect(dialect), fit.predictor
    if unseen is not None:
        choose("unseen", unseen, dict.fromkeys(["nan", "average", "reference"]))
    classes = {"class": predictor.scales["response"]} if predictor.categories else {}
    output = choose("scale", scale, predictor.scales | classes)
    try:
        linear = LinearExpressions(predictor, unseen or "nan", unseen or "average")
        values = output.expressions(linear.eta(has_rates=rates))
        if scale == "class":
            return as_sql(_most_probable(values, predictor.categories), rules)
        texts = [as_sql(value, rules) for value in values]
    except NotExpressibleError as error:
        raise UnsupportedError(
            f"This model cannot be written in SQL. {error}", str(error)
        ) from None
    return dict(zip(output.labels, texts, strict=True)) if output.labels else texts[0]


def select_list(expressions: str | dict[str, str], dialect: str) -> str:
    """The expressions with the names of their columns, as `oddsmith predict` gives them."""
    if isinstance(expressions, str):
        return expressions
    names = (identifier(f"estimate[{label}]", _dialect(dialect)) for label in expressions)
    return ",\n".join(map("{} AS {}".format, expressions.values(), names))


def _dialect(name: str) -> Dialect:
    name = str(name).lower()
    return choose("dialect", _OTHER_NAMES.get(name, name), DIALECTS)


def _most_probable(probabilities: list[Any], categories: tuple[str, ...]) -> Lookup:
    """The first category whose probability equals the largest."""
    largest = probabilities
    while len(largest) > 1:
        largest = [*map(np.maximum, largest[::2], largest[1::2]), *largest[len(largest) // 2 * 2 :]]
    return Lookup(largest[0], dict(zip(probabilities, categories, strict=True)), np.nan, np.nan)
