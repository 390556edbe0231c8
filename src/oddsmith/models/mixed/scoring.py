"""The random part of one row's prediction, as an expression tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.core.expression import lookup, total
from oddsmith.families import Link
from oddsmith.models.mixed.details import FactorEstimates, PredictedEffects
from oddsmith.models.mixed.population_mean import normal_nodes
from oddsmith.prediction.scoring.linear import LinearExpressions


def with_random_effects(
    linear: LinearExpressions,
    eta: Any,
    factors: Sequence[FactorEstimates],
    effects: Sequence[PredictedEffects] | None,
) -> Any:
    """η with the `effects` of the row's groups, and averaged over those that are not known."""
    parts, variances, widest = [eta], [], 0.0
    for k, own in enumerate(factors):
        columns = [
            total(linear.terms(schema, unit))
            for schema in own.factor.schemas
            for unit in np.eye(sum(schema.widths))
        ]
        pairs = np.ndenumerate(own.matrix)
        variance = total(entry * columns[i] * columns[j] for (i, j), entry in pairs if entry)
        # The variance of slopes depends on the row, so it gets the nodes of a large one.
        widest += variance if isinstance(variance, float) else 16.0
        if effects is not None:
            labels = own.factor.expressions, effects[k].labels
            for column, modes in zip(columns, effects[k].modes, strict=True):
                parts.append(column * linear.by_group(*labels, modes, 0.0))
            zeros = [0.0] * own.factor.count
            if linear.new_groups == "nan":
                parts.append(linear.by_group(*labels, zeros, np.nan))
            is_averaged = linear.new_groups == "average"
            variance = linear.by_group(*labels, zeros, variance if is_averaged else 0.0)
        variances.append(variance)
    return _averaged(linear.record.link, total(parts), total(variances), np.sqrt(widest))


def _averaged(link: Link, eta: Any, variance: Any, widest: float) -> Any:
    """As `population_eta`."""
    if link.is_identity or link.is_log:
        return eta + variance / 2 if link.is_log else eta
    if link.name == "probit":
        return eta / np.sqrt(1 + variance)
    deviation = np.sqrt(variance)
    mean = total(w * link.inverse(eta + deviation * node) for node, w in normal_nodes(widest))
    is_inside = np.logical_and(mean > 1e-140, mean < 1 - 1e-14)
    return lookup(variance, {0.0: eta}, np.where(is_inside, link.link(mean), eta))
