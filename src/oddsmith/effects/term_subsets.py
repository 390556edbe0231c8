"""Some of a model's terms, encoded on their own, and what they add to the linear predictors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Mask, Matrix
from oddsmith.core.predictor import Output, Predictor
from oddsmith.design.layout import Layout
from oddsmith.design.matrices import Entries, as_matrix
from oddsmith.prediction.linear_predictors import LinearPredictors


class TermSubset(LinearPredictors):
    """The linear predictors, counting only the model's `columns`, for designs of this layout."""

    def __init__(
        self, predictor: Predictor, output: Output, layout: Layout, to_stored: Matrix, columns: Mask
    ) -> None:
        super().__init__(predictor, output, to_stored)
        self.layout, self.columns = layout, columns
        self.sparse = not isinstance(to_stored, np.ndarray)

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        output: Output,
        n_rows: int,
        sparse: bool,
        variables: Collection[int] | None = None,
    ) -> TermSubset:
        """The terms that contain any of the schema's `variables`, or else all the terms."""
        schema = predictor.record.spec.schema
        chosen = [
            variables is None or any(part.predictor in variables for part in term)
            for term in schema.terms
        ]
        terms = tuple(term for term, wanted in zip(schema.terms, chosen, strict=True) if wanted)
        layout = Layout(replace(schema, terms=terms), n_rows)
        columns = np.repeat(np.array(chosen, bool), schema.widths)
        rows, own, values, (height, _) = Entries.of(layout.to_stored())
        entries = Entries(rows, np.flatnonzero(columns)[own], values, (height, len(columns)))
        return cls(predictor, output, layout, as_matrix(entries, sparse), columns)

    def without(self, other: TermSubset) -> TermSubset:
        """The same layout, with the other subset's terms contributing nothing."""
        columns, to_stored = self.columns & ~other.columns, self.to_stored * ~other.columns
        if self.sparse:
            to_stored = as_matrix(Entries.of(to_stored), sparse=True)
        return TermSubset(self.predictor, self.output, self.layout, to_stored, columns)

    def gradient(self, rows: Matrix, position: int = 0) -> Matrix:
        """From gradients in a linear predictor's stored coefficients to those in the parameters."""
        if self.sparse:
            from scipy.sparse import csr_array

            rows = csr_array(rows)
        return rows @ self.maps[position]
