"""What the fitted rows stand for: their share of a population, and the units that were sampled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.exposure import Exposure
from oddsmith.design.rereading import fitted_rows
from oddsmith.design.training import TrainingData
from oddsmith.families import Link


@dataclass(frozen=True)
class Sampling:
    """The rows of a fit in memory. Every array has a value for each row of its blocks."""

    training: TrainingData
    link: Link
    # A robust covariance declares that each row, or cluster, was sampled on its own.
    robust: bool
    # For a weighted binary outcome, the number of separately sampled observations in each row.
    observations: Callable[[Block], Floats | float] | None = None

    @cached_property
    def rows(self) -> Block:
        """The responses, weights and offsets."""
        return self.training.encoded.blocks.map(Block.without_columns).merged()

    @cached_property
    def row_of(self) -> Integers:
        """For each row of the data that was used, its row in the blocks."""
        return self.training.encoded.by_row(np.arange(len(self.rows)))

    @cached_property
    def weights(self) -> Floats:
        """Prior weight × trials × frequency, with cases and controls reweighted."""
        sample, y = self.training.spec.case_control, self.rows.y
        return self.rows.weigh(sample.weights(y) if sample else np.ones(len(y)))

    @cached_property
    def _exposure(self) -> Exposure | None:
        exposure = Exposure.of(self.training.spec, self.training.family, self.link)
        return exposure if exposure and exposure.scales_mean else None

    @cached_property
    def mass(self) -> Floats:
        """Each row's part of the population: its weight, times its exposure in a model of rates."""
        if self._exposure is None or self.rows.offset is None:
            return self.weights
        if not self._exposure.has_other_offsets:
            return self.weights * np.exp(self.rows.offset)
        rows = fitted_rows(self.training, {})
        mass = rows.weights * np.exp(self._exposure.logarithm(rows))
        return np.asarray(np.bincount(self.row_of, mass), float)

    @property
    def is_rate(self) -> bool:
        """Whether the rows are amounts of exposure, which could be split or pooled at will."""
        has_sizes = self._exposure is not None or "weights" in self.training.spec.arguments
        return has_sizes and self.training.family.models_rates

    @cached_property
    def unit_weight(self) -> Floats:
        """The weight of one sampled unit. Exposure has no units, so it is taken as fixed: 0."""
        rows, each = self.rows, self.rows.weighted_responses().each_weight
        if self.robust:
            return each / self.observations(rows) if self.observations else each
        if self.training.family.has_trials:
            return np.ones(len(rows))
        return np.zeros(len(rows)) if self.is_rate else each
