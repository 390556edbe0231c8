"""The coefficients and terms that a name stands for, and those of the null model."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.core.hypothesis import Hypothesis
from oddsmith.core.model import FittedModel
from oddsmith.errors import NoSuchNameError, listing
from oddsmith.results.vector import Vector


def columns_named(fit: FittedModel, name: str) -> Integers:
    """The positions of a coefficient, or of a term's."""
    parameters = fit.record.parameters
    try:
        return np.array([fit.coef.position(name)])
    except NoSuchNameError as error:
        with suppress(NoSuchNameError):
            return np.flatnonzero(parameters.terms == term_named(fit, name))
        # With several categories, a column has a coefficient for each.
        with suppress(NoSuchNameError):
            column = Vector(parameters.schema.names, parameters.signs[0]).position(name)
            return np.flatnonzero(parameters.columns == column)
        raise error from None


def null_hypothesis(fit: FittedModel) -> Hypothesis:
    """That every coefficient is zero, except intercepts and ancillary parameters."""
    columns = fit.record.parameters.columns
    others = np.flatnonzero(~np.isin(columns, [-1, *constant_column(fit)]))
    return Hypothesis.without(others, len(columns))


def term_named(fit: FittedModel, name: object) -> int:
    """The position of a term. The order of an interaction's variables makes no difference."""
    labels = fit.record.spec.schema.term_labels

    def variables(label: str) -> frozenset[str]:
        return frozenset(part.strip(" `") for part in label.split(":"))

    if (name := str(name)) not in labels:
        name = {variables(label): label for label in labels}.get(variables(name), name)
    try:
        return Vector(labels, np.zeros(len(labels))).position(name)
    except NoSuchNameError:
        raise NoSuchNameError(
            f"The model has no term {name!r}. Its terms are {listing(map(repr, labels), 20)}."
        ) from None


def constant_column(fit: FittedModel) -> list[int]:
    """The position of the intercept, or of a constant column given to `glm_arrays` as one."""
    schema = fit.record.spec.schema
    if schema.intercept or fit.record.spec.group_effects or not fit.record.has_constant:
        return [0] * schema.intercept
    encoded = fit.require_data("The null model")[0].encoded

    def is_constant(column: int) -> bool:
        stored = encoded.to_stored @ np.eye(1, len(schema.names), column)[0]
        values = encoded.blocks.join(lambda block: block.design.times(stored))
        return bool(values[0] and (values == values[0]).all())

    return [next(filter(is_constant, range(len(schema.names))))]
