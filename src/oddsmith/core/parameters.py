"""A model's parameters, and the column that each one multiplies in each linear predictor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.schema import Schema


@dataclass(frozen=True, eq=False)
class Parameters:
    """Named linear predictors on one design matrix X, followed by any ancillary parameters.

    Linear predictor k is `X @ (signs[k] * coef[places[k]]) + offsets[k] * offset`. Build one with
    `single`, `separate` or `parallel`.
    """

    schema: Schema
    # The name of each linear predictor. It is empty in a model that has only one.
    labels: tuple[str, ...]
    # For each linear predictor and column, the position of the coefficient and its sign. They
    # are -1 and 0 where the linear predictor lacks the column.
    places: Integers
    signs: Floats
    # The multiple of the offset that enters each linear predictor.
    offsets: tuple[float, ...]
    # The names of parameters that multiply no column, such as log(theta). They come last.
    ancillary: tuple[str, ...] = ()
    # Whether the linear predictors differ only in their intercepts, the thresholds.
    shared: bool = False

    @classmethod
    def single(cls, schema: Schema) -> Parameters:
        """One linear predictor, with a coefficient for each column."""
        width = sum(schema.widths)
        return cls(schema, ("",), np.arange(width)[None], np.ones((1, width)), (1.0,))

    @classmethod
    def without_intercept(cls, schema: Schema) -> Parameters:
        """One linear predictor, whose intercept is absorbed or conditioned out."""
        present = np.arange(sum(schema.widths))[None] >= schema.intercept
        return cls.separate(schema, [""], [1.0], present)

    @classmethod
    def separate(
        cls,
        schema: Schema,
        labels: Sequence[str],
        offsets: Sequence[float],
        present: Mask | None = None,
        ancillary: Sequence[str] = (),
    ) -> Parameters:
        """Linear predictors with their own coefficients, which are named `label:column`.

        `present` marks the columns that each one has, by default all.
        """
        if present is None:
            present = np.ones((len(labels), sum(schema.widths)), bool)
        places = np.where(present, present.cumsum().reshape(present.shape) - 1, -1)
        signs = present.astype(np.float64)
        return cls(schema, tuple(labels), places, signs, tuple(offsets), tuple(ancillary))

    @classmethod
    def parallel(cls, schema: Schema, labels: Sequence[str]) -> Parameters:
        """The linear predictors θₖ − xβ − offset, with thresholds θ in place of the intercept."""
        count, width = len(labels), sum(schema.widths)
        places = np.tile(np.arange(width) + count - 1, (count, 1))
        signs = np.full(places.shape, -1.0)
        places[:, 0], signs[:, 0] = np.arange(count), 1
        return cls(schema, tuple(labels), places, signs, (-1.0,) * count, shared=True)

    def __len__(self) -> int:
        return self.n_coefficients + len(self.ancillary)

    @property
    def is_single(self) -> bool:
        """Whether there is just one linear predictor, and a parameter for each of its columns."""
        return self.labels == ("",) and not self.ancillary and bool(self.signs.all())

    @cached_property
    def n_coefficients(self) -> int:
        """The number of parameters that are not ancillary."""
        return int(self.places.max(initial=-1)) + 1

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each parameter."""
        columns = self.schema.names
        if self.shared:
            columns = *self.labels, *columns[1:]
        elif self.labels != ("",):
            columns = tuple(f"{self.labels[k]}:{columns[j]}" for k, j in np.argwhere(self.signs))
        elif not self.signs.all():
            columns = tuple(columns[j] for j in np.flatnonzero(self.signs))
        return columns + self.ancillary

    @cached_property
    def columns(self) -> Integers:
        """The column of each parameter, or -1 for an ancillary one."""
        columns, present = np.full(len(self), -1, np.intp), self.signs != 0
        columns[self.places[present]] = present.nonzero()[1]
        return columns

    @property
    def terms(self) -> Integers:
        """The term of each parameter, or -1 for an ancillary one."""
        terms = np.repeat(np.arange(len(self.schema.terms)), self.schema.widths)
        return np.append(terms, -1)[self.columns]
