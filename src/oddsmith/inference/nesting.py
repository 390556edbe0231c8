"""Whether one model is a restriction of another, judged by their columns and not their names."""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.hypothesis import Hypothesis, left_null_space
from oddsmith.core.likelihood import Likelihood
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.encoded.sparse import as_array
from oddsmith.solve.information import Inverse
from oddsmith.solve.rank import reduce_rank

# A column is in another model's span if its residual is below this share of its size.
_SPANNED = 1e-9


class Span:
    """The linear predictors that a model can give."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._encoded, self._null = likelihood.encoded, likelihood.solution.estimates.null
        size = len(self._encoded.column_scale)
        whole = likelihood.restricted(Hypothesis.without([], size))
        reduced = reduce_rank(whole, np.zeros(size)).problem
        self._blocks, self._coordinates = reduced.blocks, reduced.parametrisation
        self._rows = self._encoded.by_row(np.arange(self._blocks.n_rows))
        (gram,) = self._blocks.sum(lambda block: (block.design.gram(np.ones(len(block))),))
        self._inverse = Inverse(self._coordinates.information(gram))
        self._offset = self._encoded.row_values(lambda block: block.offset)

    def contains(self, other: EncodedDesign) -> bool:
        """Whether it can give all that another model can. A random combination tests all."""
        sizes = np.where(other.column_scale > 0, other.column_scale, np.inf)
        combination = np.random.default_rng(0).uniform(1, 2, len(sizes)) / sizes
        probe, offset = _column(other, combination), other.row_values(lambda block: block.offset)
        size = np.abs([offset, self._offset]).max()
        return self._project(probe)[1] <= _SPANNED * np.abs(probe).max() and (
            not size or self._project(offset - self._offset)[1] <= _SPANNED * size
        )

    def restriction(self, other: EncodedDesign) -> Hypothesis:
        """The hypothesis on this model's coefficients that leaves a model that it contains."""
        encoded = self._encoded
        found = (self._project(_column(other, unit))[0] for unit in np.eye(len(other.column_scale)))
        sizes = np.where(encoded.column_scale > 0, encoded.column_scale, 1.0)
        free = np.column_stack([*found, encoded.shift(+1) @ self._null]) * sizes[:, None]
        lengths = np.linalg.norm(free, axis=0)
        rows = left_null_space(free[:, lengths > 0] / lengths[lengths > 0]) * sizes
        origin = self._project(other.row_values(lambda block: block.offset) - self._offset)[0]
        return Hypothesis.that(as_array(rows @ encoded.shift(+1)), rows @ origin)

    def _project(self, values: Floats) -> tuple[Floats, float]:
        """The centred coefficients that come closest to these values, and the largest residual."""
        blocks, parametrisation = self._blocks, self._coordinates
        target = np.empty(blocks.n_rows)
        target[self._rows] = values
        designs = list(blocks.each(lambda block: block.design))
        edges = np.cumsum([len(design) for design in designs])[:-1]
        position, fitted = np.zeros(len(parametrisation)), np.zeros(len(target))
        for _ in range(2):  # iterative refinement recovers what the normal equations lose
            parts = zip(designs, np.split(target - fitted, edges), strict=True)
            products = np.sum([design.transpose_times(part) for design, part in parts], axis=0)
            position += self._inverse.solve(parametrisation.pullback(products))
            fitted = np.concatenate([d.times(parametrisation.stored @ position) for d in designs])
        return parametrisation.centred @ position, float(np.abs(fitted[self._rows] - values).max())


def _column(encoded: EncodedDesign, centred: Floats) -> Floats:
    stored = encoded.to_stored @ centred
    return encoded.row_values(lambda block: block.design.times(stored))
