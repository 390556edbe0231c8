"""A fit's several linear predictors on given rows, with their limits and their uncertainty."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self, cast

import numpy as np

from oddsmith.arrays import Floats, Mask, Matrix
from oddsmith.core.parameters import Parameters
from oddsmith.design.encoding import EncodedDesign
from oddsmith.design.matrices import without_residue
from oddsmith.design.matrix import Design
from oddsmith.effects.standardisation import at_limits
from oddsmith.families import Family
from oddsmith.inference.degrees_of_freedom import DegreesOfFreedom
from oddsmith.models.categories.families import Categories
from oddsmith.prediction.linear_predictor import limits_of, open_directions
from oddsmith.solve.solution import Estimates

# For predictors k < j, of which 0 is zero: where each row's j less k goes, as from `limits_of`.
Limits = dict[tuple[int, int], Floats]
# How many entries of the rows' products with the covariance's root are held at once.
_PRODUCT_VALUES = 1 << 20


class Predictors:
    """The estimates as coefficients of stored columns, with a set for each linear predictor."""

    def __init__(
        self, family: Family, parameters: Parameters, estimates: Estimates, to_stored: Matrix
    ) -> None:
        self.parameters, self.estimates, self.to_stored = parameters, estimates, to_stored
        self.family = cast(Categories, family)
        self.coef = to_stored @ self._of_each(estimates.finite[:, None])[:, :, 0].T

    @classmethod
    def on_fitted_rows(
        cls, family: Family, parameters: Parameters, estimates: Estimates, rows: EncodedDesign
    ) -> Self:
        """For the fit's own blocks, of which aliasing leaves no row open, whatever the rounding."""
        estimates = replace(estimates, null=estimates.null[:, :0])
        return cls(family, parameters, estimates, rows.to_stored @ rows.shift(+1))

    def _of_each(self, rows: Floats) -> Floats:
        """A matrix with a row for each coefficient, as one for each predictor."""
        return rows[self.parameters.places] * self.parameters.signs[:, :, None]

    def finite(self, design: Design, offset: Floats | None) -> Floats:
        """The predictors from the finite part of the coefficients."""
        eta = np.ascontiguousarray(design.times(self.coef).T)
        return eta if offset is None else eta - offset

    def limits(self, design: Design) -> Limits:
        """Where aliasing and separation send the rows. It has only the pairs that they move."""
        return {
            pair: limits_of(self.estimates, design.moves(directions))
            for pair, directions in self._directions.items()
        }

    @cached_property
    def _directions(self) -> dict[tuple[int, int], Matrix]:
        estimates, count = self.estimates, len(self.parameters.labels)
        own = self._of_each(np.hstack([estimates.null, estimates.recession_directions]))
        if not own.size:
            return {}
        own, found = np.concatenate([0 * own[:1], own]), {}
        pairs: Iterable[tuple[int, int]] = ((0, j + 1) for j in range(count))
        if estimates.cone is not None and not self.family.ranked:
            pairs = combinations(range(count + 1), 2)
        for k, j in pairs:
            if (apart := without_residue(own[j] - own[k], np.abs(own[j]))).any():
                null, recession_directions = np.hsplit(apart, [estimates.null.shape[1]])
                between = replace(estimates, null=null, recession_directions=recession_directions)
                found[k, j] = open_directions(between, self.to_stored)
        return found

    def links(self, finite: Floats, limits: Limits) -> Floats:
        """Each predictor: ±∞ where separation sends it there, NaN where the fit leaves it open."""
        if not limits:
            return finite
        return np.array([at_limits(own, limits.get((0, j))) for j, own in enumerate(finite, 1)])

    def eta(self, finite: Floats, limits: Limits) -> Floats:
        """What the family makes probabilities from.

        Baseline logits may be infinite while the odds between other categories are not, so for
        those there is a row for every category, which is −∞ where another one outruns it.
        """
        if self.family.ranked:
            return self.links(finite, limits)
        eta = np.vstack([np.zeros(finite.shape[1]), finite])
        for (k, j), signs in limits.items():
            eta[k, signs > 0] = eta[j, signs < 0] = -np.inf
        for (k, j), signs in limits.items():
            eta[k, np.isnan(signs) & (eta[k] != -np.inf) & (eta[j] != -np.inf)] = np.nan
        return eta

    def variances(
        self,
        design: Design,
        count: int,
        jacobian: Callable[[slice], Iterable[tuple[int, int, Floats]]],
    ) -> Floats:
        """Those of `count` functions of each row's predictors, given their derivatives."""
        roots, diagonal = self._covariance
        result = np.empty((count, len(design)))
        for rows, part in _chunks(design, count * roots[0].shape[1]):
            spread, total = _gradients_times(roots, part, count, jacobian(rows))
            result[:, rows] = np.einsum("kij,kij->ki", spread, spread)
            if diagonal.any():  # a large factor's, in a model whose predictors share it
                result[:, rows] += total**2 * part.entrywise(np.square).times(diagonal)
        return result

    def degrees_of_freedom(
        self,
        degrees: DegreesOfFreedom,
        design: Design,
        count: int,
        jacobian: Callable[[slice], Iterable[tuple[int, int, Floats]]],
    ) -> Floats | float:
        """Those of the `variances`."""

        def times(part: Design, rows: slice, matrix: Floats) -> Floats:
            own = [self.to_stored @ each for each in self._of_each(matrix)]
            return np.vstack(list(_gradients_times(own, part, count, jacobian(rows))[0]))

        found = [np.empty((count, 0))]
        for rows, part in _chunks(design, count * len(self.parameters)):
            df = degrees.of(partial(times, part, rows))
            if not isinstance(df, np.ndarray):
                return df
            found.append(df.reshape(count, -1))
        return np.hstack(found)

    @cached_property
    def _covariance(self) -> tuple[list[Floats], Floats]:
        diagonal = self.estimates.diagonal[self.parameters.places[0]]
        roots = [self.to_stored @ root for root in self._of_each(self.estimates.root)]
        return roots, (self.to_stored * self.to_stored) @ diagonal


def _chunks(design: Design, width: int) -> Iterator[tuple[slice, Design]]:
    run = max(16, _PRODUCT_VALUES // max(width, 1))
    for start in range(0, len(design), run):
        yield (rows := slice(start, start + run)), design.take(rows)


def _gradients_times(
    matrices: list[Floats], design: Design, count: int, jacobian: Iterable[tuple[int, int, Floats]]
) -> tuple[Floats, Floats]:
    """Each function's gradient times a matrix for each predictor, and the sum of its slopes."""
    products = [design.times(matrix) for matrix in matrices]
    spread, total = np.zeros((count, *products[0].shape)), np.zeros((count, len(design)))
    for k, j, slopes in jacobian:
        spread[k] += slopes[:, None] * products[j]
        total[k] += slopes
    return spread, total


def fitted_limits(classes: Floats, separated: Mask) -> Limits:
    """For a multinomial fit's own rows, the limits that decide their probabilities.

    A row's own category outruns just those against which its margin is `separated`.
    """
    count = separated.shape[1]
    # The reference is in the place of the row's own category.
    of_reference = separated[np.arange(len(classes)), classes.astype(np.intp) - 1] & (classes > 0)
    outrun = [of_reference, *separated.T]
    return {
        (k, j): 1.0 * (outrun[k] & (classes == j)) - (outrun[j] & (classes == k))
        for k, j in combinations(range(count + 1), 2)
    }
