"""Multinomial and ordinal fits from explicit matrices, plain linear programs and SciPy."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import null_space, orth
from scipy.optimize import linprog, minimize

CDF = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda t: -np.expm1(-np.exp(t))}


@dataclass
class Model:
    """`x` has the intercept first. The link is None for a multinomial model."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    link: str | None

    def __post_init__(self):
        count, eye = self.y.max(), np.eye(self.y.max() + 1)
        if self.link is None:
            rows = [[np.kron((eye[y] - other)[1:], x) for other in eye] for x, y in self.pairs()]
        else:
            rows = [
                [
                    np.append(eye[y, :-1], -x[1:]) * (y < count),
                    np.append(-eye[y, 1:], x[1:]) * (y > 0),
                ]
                for x, y in self.pairs()
            ]
        # For each observation, the directions in which its likelihood rises.
        self.margins = np.array(rows)
        self.flat = self.margins.reshape(-1, self.margins.shape[2])
        self.real = self.margins.any(axis=2)

    def pairs(self):
        return zip(self.x, self.y, strict=True)

    def separated(self):
        """The margins that some direction raises without lowering any."""
        size, count = self.flat.shape[1], len(self.flat)
        bounds = [(None, None)] * size + [(0, 1)] * count
        cost = np.append(np.zeros(size), -np.ones(count))
        best = linprog(cost, np.hstack([-self.flat, np.eye(count)]), np.zeros(count), bounds=bounds)
        return best.x[size:].reshape(self.real.shape) > 0.5

    def sign(self, form):
        """0 if the form's estimate is finite, ±1 if infinite, and NaN if it has no sign."""
        rows, ways = self.flat, []
        for side in (1, -1):
            best = linprog(-side * form, -rows, np.zeros(len(rows)), bounds=(-1, 1))
            ways.append(-best.fun > 1e-7)
        return np.nan if all(ways) else ways[0] - int(ways[1])

    def chances(self, coef, gone):
        """The probability of each row's own category, with some margins at infinity."""
        margins = np.where(gone, np.inf, self.margins @ coef)
        if self.link is None:
            return np.exp(-special.logsumexp(-margins, axis=1))
        upper, lower = np.where(self.real, margins, np.inf).T
        return CDF[self.link](upper) - CDF[self.link](-lower)

    def deviance(self, coef, gone):
        with np.errstate(all="ignore"):
            value = -2 * self.weights @ np.log(self.chances(coef, gone))
        return value if np.isfinite(value) else 1e10

    def fit(self):
        """The least deviance, coefficients that give it, and each row's own probability."""
        gone, start = self.separated(), np.zeros(self.flat.shape[1])
        if self.link is not None:
            start[: self.y.max()] = np.linspace(-1, 1, self.y.max())
        left = self.flat[~gone.ravel()]
        if left.any():
            # Coordinates in which the margins that are left are orthonormal.
            basis = np.linalg.pinv(left, 1e-10) @ orth(left, 1e-10)
            best = minimize(
                lambda u: self.deviance(start + basis @ u, gone),
                np.zeros(basis.shape[1]),
                jac="3-point",
                options={"gtol": 1e-8},
            )
            start = start + basis @ best.x
        with np.errstate(over="ignore"):
            return self.deviance(start, gone), start, self.chances(start, gone)

    def rank(self):
        return self.flat.shape[1] - null_space(self.flat, 1e-10).shape[1]


def hard_case(seed):
    """A small data set with empty cells, separation or collinear columns, in any units.

    Gives the formula, the data, each column's unit and the oracle's model, which has units of 1.
    """
    rng = np.random.default_rng(seed)
    n, count = int(rng.integers(8, 45)), int(rng.integers(2, 6))
    x = rng.integers(-3, 4, n) * 1.0 if rng.random() < 0.5 else rng.normal(size=n).round(2)
    z = [rng.normal(size=n).round(1), 2 * x - 1, 1.0 * (rng.random(n) < 0.2)][rng.integers(3)]
    g = np.append([0, 1, 2], rng.integers(0, 3, n - 3))
    latent = (
        rng.choice([0, 1, 4, 30]) * x + rng.choice([0, 1, 20]) * (g == 1) + rng.logistic(size=n)
    )
    y = np.searchsorted(np.quantile(latent, np.sort(rng.random(count - 1))), latent)
    link = [None, None, None, "logit", "probit", "cloglog"][rng.integers(6)]
    y = np.unique(y if link else rng.permutation(count)[y], return_inverse=True)[1]
    weights = rng.integers(1, 4, n) * 1.0 if rng.random() < 0.4 else np.ones(n)
    a, b = 10.0 ** rng.choice([0, 0, -8, 9], 2)
    levels = [g == 1, g == 2]
    formula, columns, units = [
        ("x", [x], [a]),
        ("g", levels, [1, 1]),
        ("x + z", [x, z], [a, b]),
        ("x + z + g", [x, z, *levels], [a, b, 1, 1]),
        ("x * g", [x, *levels, *(x * level for level in levels)], [a, 1, 1, a, a]),
    ][rng.integers(5)]
    data = {"y": y, "x": a * x, "z": b * z, "g": np.array(list("abc"))[g], "w": weights}
    model = Model(np.column_stack([np.ones(n), *columns]), y, weights, link)
    units = np.append(np.ones(y.max()), units) if link else np.tile([1, *units], y.max())
    return f"y ~ {formula}", data, units, model
