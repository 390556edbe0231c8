"""The events, rows and person-time behind each line of the table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Literal

import numpy as np

from oddsmith.arrays import Floats, sums_by
from oddsmith.core.model import FittedModel
from oddsmith.data import Factor, Numbers
from oddsmith.design.exposure import Exposure
from oddsmith.design.rereading import fitted_rows

# What describes a group of rows: its share of events, events per person-time, mean, or size alone.
Summary = Literal["risk", "rate", "mean", "size"]
Cell = tuple[str, ...]


class CellCounts:
    """Sums over a fit's rows. Those of a pooled fit are means over its imputations."""

    def __init__(self, fit: FittedModel) -> None:
        self.fit, self.rows = fit, [_CountedRows(each) for each in fit.imputations or [fit]]
        self.exposure, description = self.rows[0].exposure, fit.description
        self.summary: Summary
        if fit.parameters.shared:
            self.summary = "size"
        elif description.is_risk or description.categories:
            self.summary = "risk"
        else:
            self.summary = "rate" if self.exposure else "mean"

    def levels(self, predictor: int) -> tuple[str, ...]:
        """Those of a factor or of a column of 0 and 1, or none."""
        factors = [rows.factor(predictor) for rows in self.rows]
        return () if None in factors or factors[0] is None else factors[0].levels

    def by(self, predictors: Sequence[int], outcome: str) -> dict[Cell, dict[str, float]]:
        """The table's columns for each cell of these factors, in one linear predictor."""
        sums = np.mean([rows.sums(predictors, outcome) for rows in self.rows], axis=0)
        # A further formula is of another event than the response, such as an excess zero.
        labels = self.fit.parameters.labels
        has_events = bool(self.fit.description.categories) or outcome == labels[0]
        cells = product(*map(self.levels, predictors))
        return {cell: self._columns(own, has_events) for cell, own in zip(cells, sums, strict=True)}

    def blank(self) -> dict[str, float]:
        """The columns of a line that stands for no group of rows."""
        return self._columns(np.full(6, math.nan), False)

    def _columns(self, sums: Floats, has_events: bool) -> dict[str, float]:
        n, events, time, weight, weighted_events, weighted_time = sums.tolist()
        if not has_events:
            events = time = weighted_events = math.nan
        if self.summary == "rate":
            rate = weighted_events / weighted_time if weighted_time else math.nan
            return {"n": n, "events": events, "person_time": time, "rate": rate}
        mean = weighted_events / weight if weight else math.nan
        if self.summary == "risk":
            is_survey = bool(self.fit.covariance.survey)
            return {"n": n, "events": events} | (
                {"weighted_percent": 100 * mean} if is_survey else {}
            )
        return {"n": n, "mean": mean} if self.summary == "mean" else {"n": n}


class _CountedRows:
    """The rows of one fit, or of one imputation."""

    def __init__(self, fit: FittedModel) -> None:
        training = fit.require_data("An odds table")[0]
        self.population = rows = fitted_rows(training, {})
        self.y = training.encoded.by_row(training.encoded.blocks.join(lambda block: block.y))
        self.categories = () if fit.parameters.shared else tuple(fit.description.categories)
        # A survey's counts are of its respondents, and only percentages and rates are weighted.
        self.sizes = rows.weights
        if fit.covariance.survey:
            self.sizes = training.encoded.row_values(lambda block: block.trials, 1.0)
            self.sizes *= 1 if training.frequency is None else training.frequency
        exposure = Exposure.of(rows.spec, fit.family, fit.link)
        self.exposure = exposure if exposure and exposure.scales_mean else None
        self.time = np.exp(self.exposure.logarithm(rows)) if self.exposure else 1.0
        self._factors: dict[int, Factor | None] = {}

    def factor(self, predictor: int) -> Factor | None:
        if predictor not in self._factors:
            variable, found = self.population.variables[predictor], None
            if isinstance(variable, Factor):
                found = variable
            elif isinstance(variable, Numbers):
                is_one = variable.values == 1
                if 0 < is_one.sum() == np.count_nonzero(variable.values) < len(is_one):
                    found = Factor(is_one.astype(np.int8), ("0", "1"))
            self._factors[predictor] = found
        return self._factors[predictor]

    def sums(self, predictors: Sequence[int], outcome: str) -> Floats:
        """For each cell: its rows, events and person-time, and then the same with the weights."""
        y, is_counted = self.y, np.ones(1)
        if outcome in self.categories:
            y = 1.0 * (self.y == self.categories.index(outcome))
            is_counted = y + (self.y == 0)
        codes, n_cells = np.zeros(len(y), np.intp), 1
        for factor in map(self.factor, predictors):
            assert factor is not None
            codes, n_cells = codes * len(factor.levels) + factor.codes, n_cells * len(factor.levels)

        def totals(sizes: Floats) -> list[Floats]:
            parts = sizes * is_counted, sizes * y, sizes * self.time
            return [sums_by(codes, part, n_cells) for part in parts]

        plain, weights = totals(self.sizes), self.population.weights
        return np.column_stack(plain + (plain if weights is self.sizes else totals(weights)))
