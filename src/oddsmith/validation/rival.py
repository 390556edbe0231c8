"""A second set of predictions for the same rows, such as the current tariff's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.model import FittedModel
from oddsmith.design.frame.variables import argument_node, read_argument, require
from oddsmith.errors import DataError
from oddsmith.formula.evaluator import Evaluator
from oddsmith.validation.outcomes import Outcomes
from oddsmith.validation.reading import outcomes_of


def with_rival(
    fit: FittedModel, new: Any, given: Mapping[str, Any], against: Any
) -> tuple[Outcomes, Floats]:
    """The outcomes that both predict, and the other's mean for each.

    `against` is a fitted model, or else a column, an expression or an array of means.
    """
    outcomes = outcomes_of(fit, new, given, by_row=True)
    assert outcomes.origin is not None
    source, positions = outcomes.origin
    if isinstance(against, FittedModel):
        means = _means_of_model(outcomes, against, new, given)
    else:
        node = argument_node(against, source)
        item = read_argument(Evaluator(source), "against", against, node)
        means, (low, high) = item.numbers[positions], fit.family.means
        rule = f"against= takes predicted means, as predict gives them, from {low:g} to {high:g}."
        is_valid = ~((means < low) | (means > high) | np.isinf(means))
        require(is_valid, means, item.name, lambda row: source.where(int(positions[row])), rule)
    if (is_known := ~np.isnan(means)).all():
        return outcomes, means
    if new is None or not is_known.any():
        raise DataError(
            f"against= has no prediction for {source.where(int(positions[is_known.argmin()]))}. "
            "Give new data, of which only the rows that both predict are used."
        )
    only = np.zeros(len(source), bool)
    only[positions[is_known]] = True
    return outcomes_of(fit, new, given, only=only), means[is_known]


def ranked_by_ratio(outcomes: Outcomes, rival: Floats) -> Outcomes:
    """The outcomes, in the order of the model's prediction over the other's."""
    own = outcomes.population_mu
    if own.min() < 0 or rival.min() < 0:
        raise DataError(
            "against= ranks the rows by the ratio of two predictions, and some are negative. Fit "
            'with link="log", or judge each model by itself.'
        )
    return replace(outcomes, score=np.where(own == rival, 0.0, np.log(own / rival)))


def _means_of_model(
    outcomes: Outcomes, model: FittedModel, new: Any, given: Mapping[str, Any]
) -> Floats:
    """Rows are matched by their totals, so one model may be of counts and the other of rates."""
    unused = {"offset", "exposure", "trials"} - model.record.spec.arguments.keys()
    other = outcomes_of(model, new, {k: v for k, v in given.items() if k not in unused}, True)
    assert outcomes.origin is not None and other.origin is not None
    (source, positions), (other_source, other_positions) = outcomes.origin, other.origin
    if len(source) == len(other_source):
        totals = np.full((2, len(source)), np.nan)
        totals[:, other_positions] = other.weights * [other.y, other.population_mu]
        observed, means = totals[:, positions] / outcomes.weights
        if (np.isnan(observed) | np.isclose(observed, outcomes.y, 1e-6, 0)).all():
            return means
    raise DataError(
        "against= must be a model of the same response, with the same weights, in the same rows. "
        "Give new data for both, or give its predictions as a column or an array."
    )
