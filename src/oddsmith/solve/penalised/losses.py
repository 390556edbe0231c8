"""Half the deviance of some rows, and its derivatives, at many linear predictors at once.

`eta` has a row for each observation. It has a column for each coefficient vector, or for each
category of each one. A *residual* is the derivative of the loss in `eta`.
"""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.families import Binomial, Family, Gaussian, Link, Poisson, is_built_in
from oddsmith.families.domain import domain_of

# Where the observed information is small or negative, this share of the expected one is used.
_LEAST_INFORMATION = 0.05


class Loss:
    """That of any family and link. Subclasses are quicker for the commonest ones."""

    # The number of linear predictors.
    n_outputs = 1
    is_quadratic = False
    # Whether `evaluate` may be given `eta` in float32.
    takes_float32 = False

    def __init__(self, family: Family, link: Link) -> None:
        self.family, self.link, self.domain = family, link, domain_of(family, link)

    def constant(self, y: Floats, weights: Floats | None) -> float:
        """The part of the loss that `evaluate` leaves out, since it does not depend on `eta`."""
        return 0.0

    def evaluate(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        """The losses, which are infinite outside the link's domain, and the residuals."""
        losses, residuals = np.full(eta.shape[1], np.inf), np.zeros(eta.shape[::-1])
        used, weights = _used_rows(weights, len(y))
        y = y[used]
        for k, own in enumerate(np.ascontiguousarray(eta[used].T)):
            if not (self.domain.bounded and len(own)) or self.domain.contains(own):
                point = self.family.at(self.link, y, own)
                losses[k] = weights @ point.deviance() / 2
                residuals[k, used] = -weights * point.score
        return losses, residuals.T

    def derivatives(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        """For one coefficient vector, with a row for each output: the residuals and curvatures."""
        used, weights = _used_rows(weights, len(y))
        point, both = self.family.at(self.link, y[used], eta[0, used]), np.zeros((2, 1, len(y)))
        curvature = point.expected()
        if self.link.name != self.family.canonical_link:
            curvature = np.fmax(point.observed(), _LEAST_INFORMATION * curvature)
        both[0, 0, used], both[1, 0, used] = -weights * point.score, weights * curvature
        return both[0], both[1]

    def coupling(self, weights: Floats | None, eta: Floats) -> Floats:
        """With several outputs, the u for which the second derivative in two is −uₖuₗ."""
        raise NotImplementedError

    def typical(self, y: Floats, weights: Floats | None) -> Floats:
        """The weighted total of the response, for each output."""
        return np.array([_total(weights, y)])

    def start(self, means: Floats) -> Floats:
        """The constant linear predictors that give these means, or valid ones near them."""
        low, high = sorted(self.domain.means)
        if not low < means[0] < high and not (np.isnan(low) and means[0]):
            means = np.array([(low + high) / 2 if np.isfinite(low + high) else 1.0])
        return self.link.link(means)

    def unit(self, start: Floats) -> float:
        """A change in η that is large, in that the working weights may change with it."""
        if self.is_quadratic:
            return np.inf
        return 1.0 if self.link.is_unitless else abs(float(start[0])) or 1.0


class _CanonicalLoss(Loss):
    """b(η) − yη, from the cumulant function b, in a few passes over memory that is in cache."""

    takes_float32 = True

    def cumulant(self, eta: Floats) -> tuple[Floats, Floats]:
        """b(η), and the mean, which may be the same array."""
        raise NotImplementedError

    def constant(self, y: Floats, weights: Floats | None) -> float:
        zero = np.zeros((len(y), 1))
        return float(
            (Loss.evaluate(self, y, weights, zero)[0] - self._sums(y, weights, zero)[0])[0]
        )

    def _sums(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        cumulant, residuals = self.cumulant(eta)
        y = y.astype(eta.dtype, copy=False)
        if weights is not None:
            weights = weights.astype(eta.dtype, copy=False)
        losses = _total(weights, cumulant) - (y if weights is None else weights * y).dot(eta)
        residuals -= y[:, None]
        if weights is not None:
            residuals *= weights[:, None]
        return losses, residuals

    def evaluate(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        losses, residuals = self._sums(y, weights, eta)
        if np.isfinite(losses.sum()):
            return losses, residuals
        losses, residuals = super().evaluate(y, weights, eta.astype(np.float64))  # no overflow
        return losses - self.constant(y, weights), residuals


class _LogisticLoss(_CanonicalLoss):
    def derivatives(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(np.minimum(eta, 300))
        complement = 1 / (1 + odds)
        mean = odds * complement
        both = mean - y, mean * complement
        return both if weights is None else (both[0] * weights, both[1] * weights)

    def cumulant(self, eta: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(eta)
        total = odds + 1
        odds /= total
        return np.log(total, out=total), odds


class _PoissonLoss(_CanonicalLoss):
    def derivatives(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(np.minimum(eta, 300))
        return (mean - y, mean) if weights is None else ((mean - y) * weights, mean * weights)

    def cumulant(self, eta: Floats) -> tuple[Floats, Floats]:
        return (mean := np.exp(eta)), mean


class _SquaredLoss(Loss):
    is_quadratic = True

    def evaluate(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        errors = eta - y[:, None]
        residuals = errors if weights is None else errors * weights[:, None]
        return np.einsum("ij,ij->j", errors, residuals) / 2, residuals


class SoftmaxLoss(Loss):
    """A multinomial response, with a linear predictor for every category. `y` holds their codes."""

    def __init__(self, family: Family, link: Link, n_categories: int) -> None:
        super().__init__(family, link)
        self.n_outputs = n_categories

    def evaluate(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        eta = eta.reshape(len(y), -1, self.n_outputs)
        if max(eta.max(), -eta.min()) > 300:
            eta = eta - eta.max(axis=2, keepdims=True)
        odds, own = np.exp(eta), (np.arange(len(y)), slice(None), y.astype(np.intp))
        totals = odds.reshape(-1, self.n_outputs).dot(np.ones(self.n_outputs)).reshape(len(y), -1)
        odds /= totals[:, :, None]
        odds[own] -= 1
        if weights is not None:
            odds *= weights[:, None, None]
        return _total(weights, np.log(totals) - eta[own]), odds.reshape(len(y), -1)

    def derivatives(self, y: Floats, weights: Floats | None, eta: Floats) -> tuple[Floats, Floats]:
        shares, factor = _softmax(eta), 1.0 if weights is None else weights
        residuals = shares - (y == np.arange(self.n_outputs)[:, None])
        return factor * residuals, factor * shares * (1 - shares)

    def coupling(self, weights: Floats | None, eta: Floats) -> Floats:
        return _softmax(eta) * (1.0 if weights is None else np.sqrt(weights))

    def typical(self, y: Floats, weights: Floats | None) -> Floats:
        return np.bincount(y.astype(np.intp), weights, self.n_outputs).astype(np.float64)

    def start(self, means: Floats) -> Floats:
        return np.log(means) - np.log(means).mean()


def loss_of(family: Family, link: Link) -> Loss:
    """The quickest loss for a family with one linear predictor."""
    if is_built_in(family) and is_built_in(link) and link.name == family.canonical_link:
        quick = {Binomial: _LogisticLoss, Poisson: _PoissonLoss, Gaussian: _SquaredLoss}
        for base, loss in quick.items():
            if isinstance(family, base):
                return loss(family, link)
    return Loss(family, link)


def _softmax(eta: Floats) -> Floats:
    odds = np.exp(eta - eta.max(axis=0))
    return odds / odds.sum(axis=0)


def _total(weights: Floats | None, values: Floats) -> Floats:
    return (np.ones(len(values), values.dtype) if weights is None else weights).dot(values)


def _used_rows(weights: Floats | None, n_rows: int) -> tuple[slice | np.ndarray, Floats]:
    """The rows of positive weight, and their weights. The others may be outside the domain."""
    if weights is None:
        return slice(None), np.ones(n_rows)
    used = slice(None) if weights.all() else np.flatnonzero(weights)
    return used, weights[used]
