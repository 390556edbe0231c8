"""A part of the linear predictor: some of a model's terms, encoded on their own."""

from __future__ import annotations

from collections.abc import Collection
from copy import copy
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Mask, Matrix
from oddsmith.design.layout import Layout
from oddsmith.design.matrices import Entries, as_matrix
from oddsmith.design.matrix import Design
from oddsmith.design.schema import Schema
from oddsmith.prediction.linear_predictor import open_directions
from oddsmith.solve.solution import Estimates


class TermSubset:
    """The terms that hold any of some predictors, or else all the terms."""

    def __init__(
        self,
        schema: Schema,
        estimates: Estimates,
        n_rows: int,
        sparse: bool,
        predictors: Collection[int] | None = None,
    ) -> None:
        chosen = [
            predictors is None or any(part.predictor in predictors for part in term)
            for term in schema.terms
        ]
        terms = tuple(term for term, wanted in zip(schema.terms, chosen, strict=True) if wanted)
        self.layout = Layout(replace(schema, terms=terms), n_rows)
        self.estimates, self.sparse = estimates, sparse
        # Which of the model's columns are among them.
        self.columns: Mask = np.repeat(np.array(chosen, bool), schema.widths)
        own = Entries.of(self.layout.to_stored())
        places = np.flatnonzero(self.columns)[own.columns]
        self._use(Entries(own.rows, places, own.values, (own.shape[0], len(self.columns))))

    def _use(self, entries: Entries) -> None:
        self._entries = entries
        # From all the model's coefficients to those of the piece's stored columns.
        self.to_stored = as_matrix(entries, self.sparse)
        self.coef: Floats = self.to_stored @ self.estimates.finite
        self._directions = open_directions(self.estimates, self.to_stored)
        self.is_open = self._directions is not None

    def without(self, other: TermSubset) -> TermSubset:
        """The same designs, with the other piece's terms counting for nothing."""
        rows, columns, values, shape = self._entries
        kept = ~other.columns[columns]
        rest = copy(self)
        rest._use(Entries(rows[kept], columns[kept], values[kept], shape))
        return rest

    def in_model(self, rows: Matrix) -> Matrix:
        """Rows over the stored columns, as rows over the model's."""
        if self.sparse:
            from scipy.sparse import csr_array

            rows = csr_array(rows)
        return rows @ self.to_stored

    def rows(self, design: Design) -> Matrix:
        """The design in the model's columns."""
        return self.in_model(design.sparse() if design.n_slots else design.dense.T)

    def moves(self, design: Design) -> Matrix:
        """How the rows move along the directions that the fit leaves open, or None if none are."""
        return None if self._directions is None else design.moves(self._directions)
