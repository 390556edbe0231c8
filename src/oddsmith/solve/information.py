"""The information matrix and its inverse, with one large factor kept as a diagonal block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from oddsmith.arrays import Floats, Integers

# The normal equations lose this factor of accuracy on a column that the earlier ones nearly
# explain. Beyond it the column is suspect, and is looked at again in the data.
MOST_INFLATION = 1e6
_PANEL = 96
_NONE = np.zeros(0, np.intp)


@dataclass(slots=True)
class Information:
    """A symmetric matrix in which the `absorbed` coordinates have no entries with one another."""

    core: Floats
    # Core against lone coordinates, and the lone ones against themselves.
    cross: Floats
    diagonal: Floats
    core_at: Integers
    absorbed_at: Integers

    def add_diagonal(self, extra: Floats) -> None:
        self.core[np.diag_indices_from(self.core)] += extra[self.core_at]
        self.diagonal += extra[self.absorbed_at]

    def lengths(self) -> Floats:
        """The weighted length of each coordinate's column."""
        squares = np.empty(len(self.core) + len(self.diagonal))
        squares[self.core_at], squares[self.absorbed_at] = self.core.diagonal(), self.diagonal
        return np.sqrt(squares)

    def __add__(self, other: Information) -> Information:
        parts = self.core + other.core, self.cross + other.cross, self.diagonal + other.diagonal
        return Information(*parts, self.core_at, self.absorbed_at)

    def whole(self) -> Floats:
        """As one square matrix."""
        core_at, absorbed_at = self.core_at, self.absorbed_at
        if not len(absorbed_at):
            return self.core
        matrix = np.zeros((len(core_at) + len(absorbed_at),) * 2)
        matrix[np.ix_(core_at, core_at)] = self.core
        matrix[np.ix_(core_at, absorbed_at)] = self.cross
        matrix[np.ix_(absorbed_at, core_at)] = self.cross.T
        matrix[absorbed_at, absorbed_at] = self.diagonal
        return matrix

    def scaled(self, factor: float) -> Information:
        parts = self.core * factor, self.cross * factor, self.diagonal * factor
        return Information(*parts, self.core_at, self.absorbed_at)


class Inverse:
    """The inverse of the information, as FᵀF plus a diagonal, leaving out suspect coordinates."""

    def __init__(self, information: Information) -> None:
        self.information = information
        core, absorbed_at = information.core, information.absorbed_at
        self.size = len(core) + len(absorbed_at)
        self.absorbed_variance = information.diagonal
        self.suspects: Integers = _NONE
        if len(absorbed_at):
            # Eliminate the lone coordinates first, which leaves their Schur complement.
            filled = information.diagonal > 0
            self.absorbed_variance = np.where(filled, 1 / information.diagonal, 0.0)
            self._means = information.cross * self.absorbed_variance
            core = core - self._means @ information.cross.T
            self.suspects = absorbed_at[~filled]
        self._schur = core
        self._core_root, skipped = _inverse_cholesky(core, information.core.diagonal())
        if skipped:
            self.suspects = np.append(self.suspects, information.core_at[skipped])
        self.root = self._spread(self._core_root)

    @property
    def trusted(self) -> bool:
        return not len(self.suspects)

    def solve(self, vector: Floats) -> Floats:
        result = self.root.dot(vector).dot(self.root)
        if len(absorbed_at := self.information.absorbed_at):
            result[absorbed_at] += self.absorbed_variance * vector[absorbed_at]
        return result

    def log_determinant(self) -> float:
        """That of the information, if it is trusted."""
        return float(
            -2 * np.log(self._core_root.diagonal()).sum() - np.log(self.absorbed_variance).sum()
        )

    def solve_before(self, vector: Floats, coordinate: int) -> Floats:
        """`solve` with only the lone coordinates, and the core ones before the given one."""
        root = self.root[: self.information.core_at.searchsorted(coordinate)]
        result, absorbed_at = root.dot(vector).dot(root), self.information.absorbed_at
        result[absorbed_at] += self.absorbed_variance * vector[absorbed_at]
        return result

    def residual_recipes(self) -> Floats:
        """For each suspect, the combination that takes from it what earlier columns explain."""
        core_at = self.information.core_at
        in_core = np.flatnonzero(np.isin(self.suspects, core_at))
        places = core_at.searchsorted(self.suspects[in_core])
        earlier = np.arange(len(core_at)) < places[:, None]
        fitted = (self._schur[places] @ self._core_root.T * earlier) @ self._core_root
        fitted[np.arange(len(places)), places] = -1
        recipes = np.zeros((len(self.suspects), self.size))
        recipes[in_core] = self._spread(-fitted)
        recipes[np.arange(len(recipes)), self.suspects] = 1
        return recipes.T

    def round_recipes(self) -> Floats:
        """`residual_recipes` to eight digits, so that what should cancel does so exactly."""
        recipes, lengths = self.residual_recipes(), self.information.lengths()
        grain = 2.0 ** np.floor(np.log2(lengths[self.suspects] / lengths[:, None]) - 26)
        usable = np.isfinite(grain) & (grain > 0)
        return np.where(usable, np.round(recipes / grain) * grain, recipes)

    def _spread(self, rows: Floats) -> Floats:
        """Combinations of core coordinates, net of the lone ones, in all the coordinates."""
        if not len(self.information.absorbed_at):
            return rows
        result = np.empty((len(rows), self.size))
        result[:, self.information.core_at] = rows
        result[:, self.information.absorbed_at] = -(rows @ self._means)
        return result


def _inverse_cholesky(matrix: Floats, sizes: Floats) -> tuple[Floats, list[int]]:
    """L⁻¹ for the Cholesky factor L, taking columns in order and skipping the suspect ones.

    Row j of L⁻¹, measured in the columns' own `sizes`, is how much column j amplifies rounding.
    """
    whole = _small_root(matrix) if len(matrix) <= _PANEL else None
    if whole is not None and (whole * whole).dot(sizes).max(initial=0) < MOST_INFLATION:
        return whole, []
    root, skipped = np.zeros_like(matrix), []
    start, width = 0, _PANEL
    while start < len(matrix):
        stop = min(start + width, len(matrix))
        done = root[:start, :start]
        lower = matrix[start:stop, :start] @ done.T
        corner = _small_root(matrix[start:stop, start:stop] - lower @ lower.T)
        if corner is not None:
            rows = np.hstack([-(corner @ lower) @ done, corner])
            if (rows * rows).dot(sizes[:stop]).max() < MOST_INFLATION:
                root[start:stop, :stop] = rows
                start, width = stop, min(2 * width, _PANEL)
                continue
        if stop - start == 1:
            skipped.append(start)
            start = stop
        width = max(1, (stop - start) // 2)
    return root, skipped


def _small_root(matrix: Floats) -> Floats | None:
    # Inverting the upper factor needs no row exchanges, which would mix columns of unlike units.
    try:
        return np.linalg.inv(np.linalg.cholesky(matrix).T).T
    except np.linalg.LinAlgError:
        return None


@cache
def whole_core(size: int) -> tuple[Integers, Integers]:
    """`core_at` and `absorbed_at` for a matrix with no lone coordinates."""
    return np.arange(size), _NONE
