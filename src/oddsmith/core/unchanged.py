"""A fit refers to the caller's data, which may since have been sorted or written over."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.model import FittedModel
from oddsmith.design.prepare import prepare_again
from oddsmith.design.rereading import fitted_rows
from oddsmith.design.training import TrainingData
from oddsmith.errors import DataError
from oddsmith.formula.parser import parse_sides


def check_unchanged(fit: FittedModel, purpose: str) -> None:
    """Call this before reading a fit's source again: its rows must still be those fitted."""
    if fit.imputations:
        for each in fit.imputations:
            check_unchanged(each, purpose)
        return
    training = fit.require_data(purpose)[0]
    fitted_rows(training, {})
    with suppress(DataError):
        again = prepare_again(training, f"{parse_sides(fit.record.formula)[0].text} ~ 1")
        pairs = zip(per_row(training).values(), per_row(again).values(), strict=True)
        if all(np.allclose(then, now, rtol=1e-12, atol=0) for then, now in pairs):
            return
    raise DataError("The response or its weights have changed since the fit. Fit the model again.")


def per_row(training: TrainingData) -> dict[str, Floats]:
    """The response, weight and frequency of each row that was used."""
    values = training.encoded.row_values
    response = values(lambda block: block.y)
    weight = values(lambda block: block.weights, 1.0) / values(lambda block: block.frequency, 1.0)
    frequency = np.ones(len(response)) if training.frequency is None else training.frequency
    return {"response": response, "weight": weight, "frequency": frequency}
