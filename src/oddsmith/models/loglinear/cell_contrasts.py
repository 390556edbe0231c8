"""Contrasts among the log means of a table's cells, such as λ parameters and log odds ratios.

A contrast and a term are both Kronecker products of one small matrix for each axis, so they are
multiplied axis by axis, and no matrix with a row for each cell is made.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.prediction.linear_predictor import limits_of
from oddsmith.solve.solution import Estimates

# A move along an open direction that is this small beside the direction itself is rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class CellModel:
    """A fitted model of a table."""

    shape: tuple[int, ...]
    # For each term, and each of its axes, the matrix from coefficients to the levels' effects.
    terms: Sequence[Mapping[int, Floats]]
    estimates: Estimates

    @cached_property
    def _directions(self) -> Floats:
        return np.hstack([self.estimates.null, self.estimates.recession_directions])

    def contrast(
        self, across: Mapping[int, Floats], at: Sequence[int] = ()
    ) -> tuple[Floats, Floats]:
        """Estimates and standard errors, with one axis for each of the table's.

        `across` has, for some axes, rows of weights that sum to zero. They are taken at each level
        of the axes in `at`, and averaged over the rest. A contrast that zeros send to infinity is
        ±∞, and one that they leave open is NaN.
        """
        weights = [
            across[k] if k in across else np.eye(n) if k in at else np.full((1, n), 1 / n)
            for k, n in enumerate(self.shape)
        ]
        estimates, shape = self.estimates, [len(rows) for rows in weights]
        parts = (
            estimates.finite[:, None],
            estimates.root,
            self._directions,
            estimates.diagonal[:, None],
        )
        totals = [np.zeros((math.prod(shape), part.shape[1])) for part in parts]
        stop = 0
        for term in self.terms:
            start, stop = stop, stop + math.prod(coding.shape[1] for coding in term.values())
            if across.keys() <= term.keys():
                maps = [
                    rows @ term[k] if k in term else np.ones((len(rows), 1))
                    for k, rows in enumerate(weights)
                ]
                for total, part, power in zip(totals, parts, (1, 1, 1, 2), strict=True):
                    total += _kronecker_times([m**power for m in maps], part[start:stop])
        estimate, root, moves, variance = totals[0][:, 0], totals[1], totals[2], totals[3][:, 0]
        std_error = np.sqrt(np.einsum("ij,ij->i", root, root) + variance)
        if moves.size:
            moves[np.abs(moves) < _ROUNDING * np.abs(self._directions).max(axis=0)] = 0
            signs = limits_of(estimates, moves)
            estimate[signs != 0], std_error[signs != 0] = signs[signs != 0] * np.inf, np.nan
        return estimate.reshape(shape), std_error.reshape(shape)


def _kronecker_times(maps: Sequence[Floats], columns: Floats) -> Floats:
    """Coefficients have the first axis changing fastest, and the result has the last."""
    result = columns.T.reshape(columns.shape[1], *(m.shape[1] for m in reversed(maps))).T
    for matrix in maps:
        result = np.tensordot(result, matrix, (0, 1))
    return result.reshape(columns.shape[1], math.prod(map(len, maps))).T
