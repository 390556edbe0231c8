"""A fit refers to the caller's data, which may since have been sorted or written over."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.record import Record
from oddsmith.design.blocks import Block
from oddsmith.design.prepare import prepare, with_prevalence
from oddsmith.design.rereading import fitted_rows
from oddsmith.design.training import TrainingData
from oddsmith.errors import DataError
from oddsmith.formula.parser import parse_sides


class HasData(Protocol):
    """What is needed here of a `FittedModel`, whose module imports this one."""

    @property
    def record(self) -> Record: ...

    def require_data(self, purpose: str) -> tuple[TrainingData, object]: ...


def check_unchanged(fit: HasData, purpose: str) -> None:
    """Call this before reading a fit's source again: its rows must still be those fitted."""
    training = fit.require_data(purpose)[0]
    fitted_rows(training, {})
    with suppress(DataError):
        again = prepare_again(training, f"{parse_sides(fit.record.formula)[0].text} ~ 1")
        pairs = zip(per_row(training).values(), per_row(again).values(), strict=True)
        if all(np.allclose(then, now, rtol=1e-12, atol=0) for then, now in pairs):
            return
    raise DataError("The response or its weights have changed since the fit. Fit the model again.")


def prepare_again(old: TrainingData, formula: str) -> TrainingData:
    """Another formula, on the same rows with the same weights and clusters."""
    given = old.definition
    arguments = {role: value for role, value in given.arguments.items() if role != "cluster"}
    options = given.has_log_link, given.other_formulas
    training = prepare(formula, old.source, old.family, given.event, arguments, old, *options)
    if sample := old.spec.case_control:
        training = with_prevalence(training, sample.prevalence)
    return replace(training, clusters=old.clusters)


def per_row(training: TrainingData) -> dict[str, Floats]:
    """The response, weight and frequency of each row that was used."""
    encoded = training.encoded

    def by_row(values: Callable[[Block], Floats | None]) -> Floats:
        """Undo the collapsing of identical rows. Values that a block lacks are 1."""
        filled = encoded.blocks.join(lambda b: np.ones(len(b)) if values(b) is None else values(b))
        return encoded.by_row(filled)

    response = by_row(lambda block: block.y)
    repeats = by_row(lambda block: block.frequency)
    weight = by_row(lambda block: block.weights) / repeats
    frequency = np.ones(len(response)) if training.frequency is None else training.frequency
    return {"response": response, "weight": weight, "frequency": frequency}
