"""Exact least-false values of a logistic model with normal or t covariates.

Conditional means are linear, so the slopes are one multiple c of the projection b. With s² the
variance of bᵀX and t² that of the true predictor, c and each arm's intercept solve equations in
one-dimensional integrals.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import root
from scipy.special import expit

from oddsmith.arrays import Floats, Integers
from oddsmith.misspec.covariates import Elliptical, Parametric
from oddsmith.misspec.limit import Limit, Projection, shrinkage
from oddsmith.misspec.quadrature import conditional_variance, increasing_root, rule


@dataclass(frozen=True)
class Split:
    """A true linear predictor, as a part that the kept covariates explain and a remainder."""

    # The kept covariates' means and covariance.
    mean: Floats
    cov: Floats
    slopes: Floats
    # The mean of the predictor in each arm of a trial, or its one mean.
    levels: Floats
    # The standard deviations of the two parts.
    explained: float
    omitted: float

    @classmethod
    def of(cls, covariates: Parametric, coef: Floats, levels: Floats, kept: Sequence[int]) -> Split:
        """`levels` has the intercept of each arm."""
        order = [*kept, *(j for j in range(len(coef)) if j not in kept)]
        size, cov = len(kept), covariates.cov[np.ix_(order, order)]
        # Orthogonalising the covariates in this order avoids cancellation.
        lower = np.linalg.cholesky(cov)
        loadings = coef[order] @ lower
        through_omitted = coef[order][size:] @ lower[size:, :size]
        slopes = coef[order][:size] + np.linalg.solve(lower[:size, :size].T, through_omitted)
        sizes = (float(np.linalg.norm(part)) for part in (loadings[:size], loadings[size:]))
        return cls(
            covariates.mean[order][:size],
            cov[:size, :size],
            slopes,
            levels + coef @ covariates.mean,
            *sizes,
        )

    def coefficients(self, levels: Floats, factor: float) -> Floats:
        """The intercept, slopes and treatment effect with these levels and multiple of b."""
        slopes = factor * self.slopes
        return np.concatenate([levels[:1] - slopes @ self.mean, slopes, np.diff(levels)])

    @property
    def total(self) -> float:
        return math.hypot(self.explained, self.omitted)

    @property
    def projection(self) -> Projection:
        return Projection(self.coefficients(self.levels, 1), self.omitted**2)

    @property
    def uncentre(self) -> Floats:
        """The map to the coefficients from those of centred covariates."""
        matrix = np.eye(len(self.slopes) + len(self.levels))
        matrix[0, 1 : len(self.slopes) + 1] = -self.mean
        return matrix

    def gram(self, u: Floats, arm: Integers | int, weights: Floats, orthogonal: Floats) -> Floats:
        """E[w xxᵀ] for centred covariates, from nodes of u = bᵀX / s.

        `orthogonal` is each node's weight times the variance there in the other directions.
        """
        # The kept covariates' regression on u. If b is zero, any direction serves.
        size = len(self.slopes)
        direction = self.slopes if self.explained else np.ones(size)
        along = self.cov @ direction / math.sqrt(direction @ self.cov @ direction or 1)
        arms = np.full((len(self.levels) - 1, len(u)), arm)
        x = np.vstack([np.ones_like(u), np.outer(along, u), arms])
        matrix = (x * weights) @ x.T
        matrix[1 : size + 1, 1 : size + 1] += orthogonal.sum() * (self.cov - np.outer(along, along))
        return matrix

    def limit(
        self,
        names: list[str],
        coef: Floats,
        divergence: float,
        covariances: Callable[[], tuple[Floats, Floats]],
        how: str,
    ) -> Limit:
        """A limit that was found by quadrature."""
        arms = np.ones(len(self.levels) - 1)
        centre = np.concatenate([[0], self.mean, arms / 2])
        sizes = np.concatenate([[1], np.sqrt(self.cov.diagonal()), arms])
        described = self.projection, divergence, covariances, how
        return Limit(names, coef, np.zeros(len(coef)), *described, None, centre, sizes)


class _ArmMoments(NamedTuple):
    """For each arm: the log odds of the outcome, and E[τ p(1 − p)] for Stein's kernel τ."""

    log_odds: Floats
    mean_variance: Floats


def _moments(df: float, levels: Floats, slope: float) -> _ArmMoments:
    z, weights = rule(df, levels, np.full(len(levels), slope))
    eta = levels[:, None] + slope * z
    events, others = weights * expit(eta), expit(-eta)
    log_odds = np.log(events.sum(axis=1) / (weights * others).sum(axis=1))
    return _ArmMoments(log_odds, (events * others * conditional_variance(df, z * z)).sum(axis=1))


def prevalence(df: float, levels: Floats, slope: float) -> float:
    """P(Y = 1) over all the arms."""
    return float(expit(_moments(df, levels, slope).log_odds).mean())


def _solve(df: float, split: Split) -> tuple[Floats, float]:
    """Each arm's level, and c."""
    s, true = split.explained, _moments(df, split.levels, split.total)

    def gaps(unknown: Floats) -> Floats:
        # By Stein's identity the slope's equation is c E[τ w*] = E[τ w], which holds at s = 0 too.
        fitted = _moments(df, unknown[:-1], np.exp(unknown[-1]) * s)
        ratio = fitted.mean_variance.sum() / true.mean_variance.sum()
        return np.append(fitted.log_odds - true.log_odds, unknown[-1] + np.log(ratio))

    def profile(log_c: float) -> Floats:
        def level(odds: float) -> float:
            slope = np.exp(log_c) * s
            return increasing_root(lambda a: _moments(df, np.array([a]), slope).log_odds[0] - odds)

        return np.array([*map(level, true.log_odds), log_c])

    shrunk = shrinkage(split.omitted**2, "logit")
    found = root(gaps, np.append(split.levels * shrunk, math.log(shrunk)), tol=1e-13).x
    if not np.abs(gaps(found)).max() < 1e-10:
        # Far from the closed form, nested bracketing is slower but always converges.
        found = profile(increasing_root(lambda log_c: gaps(profile(log_c))[-1]))
    return found[:-1], math.exp(found[-1])


def limit(covariates: Elliptical, split: Split, names: list[str]) -> Limit:
    """The limit, and what follows from it."""
    df, s, t = covariates.df, split.explained, split.total
    levels, factor = _solve(df, split)
    coef = split.coefficients(levels, factor)
    # At the limit the fitted model's cross-entropy is its own entropy.
    divergence = max(_entropy(df, levels, factor * s) - _entropy(df, split.levels, t), 0.0)
    covariances = partial(_covariances, df, split, levels, factor)
    how = "one-dimensional quadrature"
    return split.limit(names, coef, divergence if split.omitted else 0.0, covariances, how)


def _entropy(df: float, levels: Floats, slope: float) -> float:
    z, weights = rule(df, levels, np.full(len(levels), slope))
    size = np.abs(levels[:, None] + slope * z)
    return float(np.sum(weights * (np.log1p(np.exp(-size)) + size * expit(-size)))) / len(levels)


def _covariances(df: float, split: Split, levels: Floats, factor: float) -> tuple[Floats, Floats]:
    """A⁻¹ and A⁻¹BA⁻¹. B needs a second integral, over the omitted part of the predictor."""
    size, s = len(split.slopes), split.explained
    bread, meat = np.zeros((2, size + len(levels), size + len(levels)))
    for arm, (level, true_level) in enumerate(zip(levels, split.levels, strict=True)):
        u, weights = rule(df, level, factor * s, order=8)
        u, weights = u[weights > 0], weights[weights > 0] / len(levels)
        p, q = expit(level + factor * s * u), expit(-level - factor * s * u)
        spread = conditional_variance(df, u * u)
        shift, slope = true_level + s * u, split.omitted * np.sqrt(spread)
        z, inner = rule(df + 1, shift, slope, order=6)
        eta = shift[:, None] + slope[:, None] * z
        squares = inner * (expit(eta) * q[:, None] ** 2 + expit(-eta) * p[:, None] ** 2)
        wider = conditional_variance(df, u[:, None] ** 2 + spread[:, None] * z * z, given=2)
        bread += split.gram(u, arm, weights * p * q, weights * p * q * spread)
        meat += split.gram(
            u, arm, weights * squares.sum(axis=1), weights * (squares * wider).sum(axis=1)
        )
    influence = split.uncentre @ np.linalg.inv(bread)
    return influence @ split.uncentre.T, influence @ meat @ influence.T
