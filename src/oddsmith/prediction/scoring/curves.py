"""The columns of a polynomial or a spline, as polynomials between the knots."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.expression import NotExpressibleError, choice, intervals, polynomial

# Beyond this, a sum of powers loses more than six digits.
_HIGHEST_DEGREE = 14


@dataclass(frozen=True)
class Curve:
    """Several columns, each a piecewise polynomial of `x`."""

    x: Any
    knots: Sequence[float]
    # For each piece: x less its origin, and a row of coefficients for each power of that.
    pieces: Sequence[tuple[Any, Floats]]
    # The columns' values where `x` has none and the condition holds.
    fill: Sequence[float] | None = None
    is_missing: Any = 0.0

    def combination(self, weights: Floats) -> Any:
        """The expression for a weighted sum of the columns."""
        within = [polynomial(x, (powers @ weights).tolist()) for x, powers in self.pieces]
        missing = (
            choice(self.is_missing, float(weights @ self.fill), np.nan) if self.fill else np.nan
        )
        return intervals(self.x, [(knot, False) for knot in self.knots], within, missing)


def curve_of(function: str, x: Any, state: Any, columns: Callable[[Floats], Floats]) -> Curve:
    """The curve of a call of `poly`, `bs`, `ns` or `s`, given its `columns` at any points."""
    degree = n_columns = len(columns(np.zeros(1)))
    if function == "poly" and state is None:
        return Curve(x, [], [(x, np.eye(degree + 1)[:, 1:])])
    if function == "poly":
        if degree > _HIGHEST_DEGREE:
            raise NotExpressibleError(f"The highest degree is {_HIGHEST_DEGREE}.")
        centre, deviation = state["centre"][0], state["norms"][1]
        spans, knots = [(centre - 2 * deviation, centre + 2 * deviation, degree)], []
    else:
        knots = sorted({*state["knots"], *state.get("boundary", ())})
        # With an intercept, this is one more than the degree, which does no harm.
        degree = n_columns - len(state["knots"]) if function == "bs" else 3
        spans = [(low, high, degree) for low, high in pairwise(knots)]
        if function == "bs":
            knots = knots[1:-1]
        else:
            low, high = knots[0], knots[-1]
            spans = [(2 * low - high, low, 1), *spans, (high, 2 * high - low, 1)]
    return Curve(x, knots, [_interpolated(x, columns, *span) for span in spans])


def _interpolated(
    x: Any, columns: Callable[[Floats], Floats], low: float, high: float, degree: int
) -> tuple[Any, Floats]:
    origin, radius = (low + high) / 2, (high - low) / 2
    points = origin + radius * np.polynomial.chebyshev.chebpts1(degree + 1)
    powers = np.vander((points - origin) / radius, increasing=True)
    scaled = np.linalg.solve(powers, columns(points).T)
    return x - origin, scaled / radius ** np.arange(degree + 1)[:, None]
