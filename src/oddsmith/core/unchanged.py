"""A fit refers to the caller's data, which may since have been sorted or written over."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.rereading import fitted_rows
from oddsmith.design.training import TrainingData, prepare, with_prevalence
from oddsmith.errors import DataError
from oddsmith.formula.parser import parse_sides
from oddsmith.inference.nesting import by_row

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel


def check_unchanged(fit: FittedModel, purpose: str) -> None:
    """Call this before reading a fit's source again: its rows must still be those fitted."""
    training = fit.require_data(purpose)[0]
    fitted_rows(training, {})
    with suppress(DataError):
        again = prepare_again(training, f"{parse_sides(fit.formula)[0].text} ~ 1")
        pairs = zip(per_row(training).values(), per_row(again).values(), strict=True)
        if all(np.allclose(then, now, rtol=1e-12, atol=0) for then, now in pairs):
            return
    raise DataError("The response or its weights have changed since the fit. Fit the model again.")


def prepare_again(old: TrainingData, formula: str) -> TrainingData:
    """Another formula, on the same rows with the same weights and clusters."""
    event, arguments = old.given
    arguments = {role: value for role, value in arguments.items() if role != "cluster"}
    training = prepare(
        formula, old.source, old.family, event, arguments, old, old.has_log_link, old.further
    )
    if sample := old.spec.case_control:
        training = with_prevalence(training, sample.prevalence)
    return replace(training, clusters=old.clusters)


def per_row(training: TrainingData) -> dict[str, Floats]:
    """What each row that was used brings beside its predictors."""
    encoded = training.encoded
    response = by_row(encoded, lambda block: block.y, 0.0)
    repeats = by_row(encoded, lambda block: block.frequency, 1.0)
    weight = by_row(encoded, lambda block: block.weights, 1.0) / repeats
    frequency = np.ones(len(response)) if training.frequency is None else training.frequency
    return {"response": response, "weight": weight, "frequency": frequency}
