"""A model's coefficients, and the column that each one multiplies in each linear predictor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.schema import Schema
from oddsmith.families import Family
from oddsmith.models.categories.families import Categories, Ordinal


@dataclass(frozen=True)
class Parameters:
    """One coefficient for each column, unless the response has several categories."""

    schema: Schema
    family: Family

    @property
    def shared(self) -> bool:
        """Whether the linear predictors differ only in their intercepts, the thresholds."""
        return type(self.family) is Ordinal

    @cached_property
    def labels(self) -> list[str]:
        """What each linear predictor is called. A lone one needs no name."""
        if not isinstance(family := self.family, Categories):
            return [""]
        if family.ranked:
            return [f"{low}|{high}" for low, high in pairwise(family.levels)]
        return list(family.levels[1:])

    @cached_property
    def names(self) -> tuple[str, ...]:
        columns = self.schema.names
        if not isinstance(self.family, Categories):
            return columns
        if self.shared:
            return *self.labels, *columns[1:]
        return tuple(f"{label}:{column}" for label in self.labels for column in columns)

    def __len__(self) -> int:
        count, width = len(self.labels), sum(self.schema.widths)
        return count + width - 1 if self.shared else count * width

    @cached_property
    def places(self) -> Integers:
        """For each linear predictor and column, the position of the coefficient."""
        count, width = len(self.labels), sum(self.schema.widths)
        if not self.shared:
            return np.arange(count * width).reshape(count, width)
        places = np.tile(np.arange(width) + count - 1, (count, 1))
        places[:, 0] = np.arange(count)
        return places

    @property
    def signs(self) -> Floats:
        """For each column, the sign with which its coefficients enter."""
        signs = np.ones(self.places.shape[1])
        signs[1:] = -1 if self.shared else 1
        return signs

    @cached_property
    def columns(self) -> Integers:
        """The column of each coefficient."""
        columns = np.empty(len(self), np.intp)
        columns[self.places] = np.arange(self.places.shape[1])
        return columns

    @property
    def terms(self) -> Integers:
        """The term of each coefficient."""
        return np.repeat(np.arange(len(self.schema.terms)), self.schema.widths)[self.columns]
