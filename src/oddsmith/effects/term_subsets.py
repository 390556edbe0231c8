"""Some of a model's terms, encoded on their own, and what they add to the linear predictors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from oddsmith.arrays import Matrix
from oddsmith.core.predictor import Output, Predictor
from oddsmith.design.encoded.layout import Layout
from oddsmith.design.encoded.sparse import CooMatrix, as_matrix
from oddsmith.prediction.linear_predictors import LinearPredictors


class TermSubset(LinearPredictors):
    """The linear predictors, counting only some of the terms, for designs of this layout."""

    def __init__(
        self,
        predictor: Predictor,
        output: Output,
        layout: Layout,
        to_stored: CooMatrix,
        sparse: bool,
    ) -> None:
        super().__init__(predictor, output, as_matrix(to_stored, sparse))
        self.layout, self.entries, self.sparse = layout, to_stored, sparse

    def subset(self, variables: Collection[int]) -> TermSubset:
        """The terms that contain any of the schema's `variables`, with a layout of their own."""
        schema = self.layout.schema
        chosen = [any(part.predictor in variables for part in term) for term in schema.terms]
        layout = Layout(
            replace(schema, terms=tuple(compress(schema.terms, chosen))), self.layout.n_rows
        )
        rows, own, values, (height, _) = CooMatrix.of(layout.to_stored())
        columns = np.flatnonzero(np.repeat(chosen, schema.widths))[own]
        entries = CooMatrix(rows, columns, values, (height, self.layout.n_columns))
        return TermSubset(self.predictor, self.output, layout, entries, self.sparse)

    def without(self, other: TermSubset) -> TermSubset:
        """The same layout, with the other subset's terms contributing nothing."""
        rows, columns, values, shape = self.entries
        kept = np.bincount(other.entries.columns, minlength=shape[1])[columns] == 0
        entries = CooMatrix(rows[kept], columns[kept], values[kept], shape)
        return TermSubset(self.predictor, self.output, self.layout, entries, self.sparse)

    def gradient(self, rows: Matrix, position: int = 0) -> Matrix:
        """From gradients in a linear predictor's stored coefficients to those in the parameters."""
        if self.sparse:
            from scipy.sparse import csr_array

            rows = csr_array(rows)
        return rows.dot(self.maps[position])
