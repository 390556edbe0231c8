"""The marginal likelihood of a mixed model, as a function of all of its parameters.

They are the fixed part's, then the free entries of each Λ, then the family's ψ if it has one. The
sign of a column of Λ is free, so a variance of zero is a stationary point and needs no constraint.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, reduce
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.encoded.blocks import add_parts
from oddsmith.execution.threads import thread_map
from oddsmith.models.mixed.integration import Integral
from oddsmith.models.mixed.modes import IndependentRows, Mode
from oddsmith.models.mixed.response import ConditionalFamily
from oddsmith.solve.parametrisation import Parametrisation

# Modes this close, as a change in η, give a gradient that can be differenced.
EXACT = 1e-7


class Curvature(Enum):
    """Which second derivatives an evaluation gives."""

    NONE = auto()
    # XᵀV⁻¹X and the average information, which are enough to choose a step.
    APPROXIMATE = auto()
    # The observed information about the coefficients. It needs one grouping factor.
    EXACT = auto()


@dataclass
class MarginalPoint:
    """The deviance at some parameters, and the derivatives of half of it."""

    params: Floats
    deviance: float
    gradient: Floats
    # How far the modes were from convergence, as a change in η.
    error: float
    curvature: Curvature
    # The blocks for the coefficients, with any ridge penalty, and for the other parameters.
    fixed_information: Any = None
    other_information: Any = None
    # For REML, the derivative of the first in each of the other parameters.
    information_slopes: Any = None


@dataclass(frozen=True)
class MarginalLikelihood:
    """The likelihood with the random effects integrated out. Its deviance is −2 log L."""

    parts: Sequence[IndependentRows]
    parametrisation: Parametrisation
    response: ConditionalFamily
    # For each grouping factor, which entries of its lower triangular Λ are free.
    masks: Sequence[Mask]
    # The size of a change in η that matters, which is the unit of Λ.
    unit: float
    # Of quadrature, in each dimension. 1 is Laplace's approximation.
    points: int = 1
    # Whether the coefficients are integrated out too, which is exact for the Gaussian family.
    is_reml: bool = False
    # A quadratic penalty on the fixed part's parameters: this matrix, added to their information.
    penalty: Floats | None = None

    @cached_property
    def n_fixed(self) -> int:
        """The number of the fixed part's parameters."""
        return len(self.parametrisation)

    @cached_property
    def free(self) -> list[tuple[int, int, int]]:
        """The factor, row and column of each free entry."""
        return [(k, r, c) for k, m in enumerate(self.masks) for r, c in np.argwhere(m).tolist()]

    @cached_property
    def _places(self) -> Integers:
        """Where the other parameters are among the entries of every Λ and ψ."""
        psi = np.ones(int(self.response.has_parameter), bool)
        return np.concatenate([*(mask.ravel() for mask in self.masks), psi]).nonzero()[0]

    @cached_property
    def _units(self) -> Floats:
        return np.array([self.unit] * len(self.free) + [1.0] * self.response.has_parameter)

    @cached_property
    def is_even(self) -> Mask:
        """The other parameters whose square is a variance, so that 0 is their boundary."""
        family, psi = self.response.family, self.response.has_parameter
        return np.array([r == c for _, r, c in self.free] + [family.estimates_theta] * psi, bool)

    def roots(self, params: Floats) -> list[Floats]:
        """Each factor's Λ."""
        roots = [np.zeros(mask.shape) for mask in self.masks]
        for (k, r, c), value in zip(self.free, params[self.n_fixed :].tolist(), strict=False):
            roots[k][r, c] = self.unit * value
        return roots

    def response_at(self, params: Floats) -> ConditionalFamily:
        """The family at the parameters' ψ."""
        return self.response.at(params[-1]) if self.response.has_parameter else self.response

    def mode(self, part: IndependentRows, params: Floats) -> Mode:
        """A part's modes, at parameters where they are known to exist."""
        coef = self.parametrisation.to_stored(params[: self.n_fixed])
        mode = part.mode(coef, self.roots(params), self.response_at(params), 1e-10)
        assert mode is not None
        return mode

    def evaluate(
        self, params: Floats, curvature: Curvature = Curvature.NONE, tolerance: float = EXACT
    ) -> MarginalPoint | None:
        """One pass over the parts, or None where the likelihood is not finite."""
        beta, roots, response = params[: self.n_fixed], self.roots(params), self.response_at(params)
        coef = self.parametrisation.to_stored(beta)

        def of_part(part: IndependentRows) -> Sequence[Any] | None:
            if (mode := part.mode(coef, roots, response, tolerance)) is None:
                return None
            integral = Integral(part, mode, self.points)
            information: Sequence[Any] = None, None
            if curvature is Curvature.EXACT and not response.family.is_normal:
                information = integral.exact_information()
            elif curvature is not Curvature.NONE or self.is_reml:
                information = integral.schur_information()
            is_approximate = curvature is Curvature.APPROXIMATE
            average = integral.average_information(self.free) if is_approximate else None
            slopes = integral.schur_derivatives() if self.is_reml else None
            return *integral.first_order(), *information, average, slopes, [mode.error]

        results: list[Any] = list(thread_map(of_part, self.parts))
        if not all(results):
            return None
        deviance, by_coef, others, gram, taken, average, slopes, errors = reduce(add_parts, results)
        constant, by_psi = response.constant()
        if response.has_parameter:
            others[-1] += by_psi / 2
        gradient = [self.parametrisation.pullback(by_coef), others[self._places] * self._units]
        point = MarginalPoint(
            params, float(deviance + constant), np.concatenate(gradient), max(errors), curvature
        )
        if gram is not None:
            own = self.parametrisation.information(gram).whole()
            point.fixed_information = own - self._in_parameters(taken)
        if average is not None:
            point.other_information = average * self._units * self._units[:, None]
        if slopes is not None:
            point.information_slopes = self._information_slopes(point, slopes)
        if self.penalty is not None:
            point.deviance += float(beta @ self.penalty @ beta)
            point.gradient[: self.n_fixed] += self.penalty @ beta
            if gram is not None:
                point.fixed_information += self.penalty
        if self.is_reml:
            self._restrict(point)
        return point if math.isfinite(point.deviance + point.gradient.sum()) else None

    def _in_parameters(self, matrix: Floats) -> Floats:
        """A symmetric matrix for the stored coefficients, as one for the parameters."""
        pullback = self.parametrisation.pullback
        return pullback(pullback(matrix).T)

    def _information_slopes(self, point: MarginalPoint, of_entries: Floats) -> Floats:
        slopes = np.empty((len(self._places), self.n_fixed, self.n_fixed))
        for slope, place in zip(slopes[:-1], self._places, strict=False):
            slope[:] = self.unit * self._in_parameters(of_entries[place])
        # Multiplying ΛΛᵀ and the dispersion by a number divides the information by it.
        with_roots = np.tensordot(point.params[self.n_fixed : -1], slopes[:-1], 1)
        slopes[-1] = -point.fixed_information - with_roots / 2
        return slopes

    def _restrict(self, point: MarginalPoint) -> None:
        """Add REML's log |XᵀV⁻¹X|, with X in the parameters' own columns."""
        sign, log_determinant = np.linalg.slogdet(point.fixed_information)
        if not sign > 0:
            point.deviance = math.nan
            return
        point.deviance += log_determinant - self.n_fixed * math.log(2 * math.pi)
        inverse = np.linalg.inv(point.fixed_information)
        point.gradient[self.n_fixed :] += np.tensordot(point.information_slopes, inverse, 2) / 2
