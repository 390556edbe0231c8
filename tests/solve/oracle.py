"""Answers that share no code with the library: 60-digit Newton steps, and plain linear programs."""

import mpmath as mp
import numpy as np
from scipy.optimize import linprog, nnls

mp.mp.dps = 60
HALF = mp.mpf(1) / 2

# For each link: μ, 1 − μ and dμ/dη.
LINKS = {
    "logit": lambda e: (1 / (1 + mp.exp(-e)), 1 / (1 + mp.exp(e)), 1 / (2 * mp.cosh(e / 2)) ** 2),
    "probit": lambda e: (mp.ncdf(e), mp.ncdf(-e), mp.npdf(e)),
    "cloglog": lambda e: (
        -mp.expm1(-mp.exp(min(e, 12))),
        mp.exp(-mp.exp(min(e, 12))),
        mp.exp(min(e, 12) - mp.exp(min(e, 12))),
    ),
    "cauchit": lambda e: (
        mp.atan2(1, -e) / mp.pi,
        mp.atan2(1, e) / mp.pi,
        1 / (mp.pi * (1 + e * e)),
    ),
    "log": lambda e: (mp.exp(e), -mp.expm1(e), mp.exp(e)),
    "identity": lambda e: (e, 1 - e, mp.mpf(1)),
    "inverse": lambda e: (1 / e, 1 - 1 / e, -1 / e**2),
    "inverse_squared": lambda e: (e**-HALF, None, -(e ** (-3 * HALF)) / 2),
    "sqrt": lambda e: (e * e, 1 - e * e, 2 * e),
}
POWERS = {"gaussian": 0, "poisson": 1, "tweedie(1.5)": 1.5, "gamma": 2, "inverse_gaussian": 3}


def row_terms(family, link, y, eta):
    """The score, the working weight and the deviance of one row."""
    mu, rest, slope = LINKS[link](eta)
    if family == "binomial":
        deviance = sum(a * mp.log(a / b) for a, b in ((y, mu), (1 - y, rest)) if a)
        variance = mu * rest
        return (y * rest - (1 - y) * mu) * slope / variance, slope**2 / variance, 2 * deviance
    if family == "negative_binomial(2)":
        variance = mu + mu**2 / 2
        deviance = (y * mp.log(y / mu) if y else 0) - (y + 2) * mp.log((y + 2) / (mu + 2))
    else:
        p = mp.mpf(POWERS[family])
        variance = mu**p
        if p == 1:
            deviance = (y * mp.log(y / mu) if y else 0) - (y - mu)
        elif p == 2:
            deviance = (y - mu) / mu - mp.log(y / mu)
        else:
            deviance = y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p)
            deviance += mu ** (2 - p) / (2 - p)
    return (y - mu) * slope / variance, slope**2 / variance, 2 * deviance


def exact_fit(X, y, family, link, start, weights=None, offset=None):
    """The coefficients, standard errors and deviance at the stationary point nearest `start`."""
    n, p = X.shape
    scales = np.abs(X).max(axis=0)
    rows = np.array(
        [[mp.mpf(v) / s for v, s in zip(row, scales, strict=True)] for row in X.tolist()]
    )
    y = [mp.mpf(v) for v in np.asarray(y, float).tolist()]
    w = np.ones(n) if weights is None else np.asarray(weights, float)
    beta = np.array([mp.mpf(b) * s for b, s in zip(start, scales, strict=True)])
    h = mp.mpf(10) ** -25

    def terms(eta):
        return np.array([row_terms(family, link, *pair) for pair in zip(y, eta, strict=True)]).T

    for _ in range(8):
        eta = rows @ beta + (0 if offset is None else offset)
        score, weight, deviance = terms(eta)
        observed = (score - terms(eta * (1 + h) + h * h)[0]) / (eta * h + h * h)
        hessian = mp.matrix(((rows.T * (w * observed)) @ rows).tolist())
        step = mp.lu_solve(hessian, mp.matrix((rows.T @ (w * score)).tolist()))
        beta = beta + np.array(list(step))
        if mp.norm(step) < 1e-16 * mp.norm(mp.matrix(beta.tolist())):
            break
    covariance = mp.inverse(mp.matrix(((rows.T * (w * weight)) @ rows).tolist()))
    known = family in ("binomial", "poisson", "negative_binomial(2)")
    dispersion = 1 if known else sum(w * score**2 / weight) / (n - p)
    se = [float(mp.sqrt(covariance[j, j] * dispersion)) for j in range(p)]
    return (beta / scales).astype(float), np.array(se) / scales, float(sum(w * deviance))


def separation(X, directions):
    """The separated rows, and each coefficient's limit: 0 if finite, ±1, or NaN for either sign.

    `directions` is ±1 where a row's likelihood rises for ever with ±η, and 0 elsewhere.
    """
    edge, (n, p) = directions != 0, X.shape
    signed = X[edge] * directions[edge, None]
    fixed = {"A_eq": X[~edge], "b_eq": np.zeros(n - edge.sum())}

    def can_raise(form):
        result = linprog(-form, -signed, np.zeros(len(signed)), **fixed, bounds=(-1, 1))
        return -result.fun > 1e-7

    if not edge.any() or not can_raise(signed.sum(axis=0)):
        return np.zeros(n, bool), np.zeros(p)
    rows = np.array([d != 0 and can_raise(d * x) for x, d in zip(X, directions, strict=True)])
    limits = {(False, False): 0, (True, False): 1, (False, True): -1, (True, True): np.nan}
    return rows, np.array([limits[can_raise(e), can_raise(-e)] for e in np.eye(p)])


def kkt_violation(X, y, family, link, coef, ends, weights=None):
    """How far a point is from a constrained optimum, as a share of the score's terms."""
    eta, (low, high) = X @ coef, ends
    if eta.min() < low - 1e-12 or eta.max() > high + 1e-12:
        return np.inf
    inward = (eta < low + 1e-9).astype(float) - (eta > high - 1e-9)
    inside = [
        mp.mpf(e) if not side else mp.mpf(low if side > 0 else high) + side * mp.mpf(10) ** -30
        for e, side in zip(eta, inward, strict=True)
    ]
    score = np.array(
        [float(row_terms(family, link, mp.mpf(a), e)[0]) for a, e in zip(y, inside, strict=True)]
    )
    score = score * (1 if weights is None else weights)
    # The constraints' pushes, none of them negative, must cancel the gradient.
    pushes = np.column_stack([(X * inward[:, None]).T, np.zeros(len(coef))])
    return nnls(pushes, -X.T @ score)[1] / (np.abs(X).T @ np.abs(score) + 1e-3).max()


def firth_residual(X, y, family, link, coef):
    """The length, in standard errors, of Firth's adjusted score."""
    eta = [mp.mpf(e) for e in X @ coef]
    terms = [row_terms(family, link, mp.mpf(a), e) for a, e in zip(y, eta, strict=True)]
    score, weight, _ = np.array(terms, float).T
    bend = np.array([mp.diff(lambda t: mp.log(LINKS[link](t)[2]), e) for e in eta], float)
    q, r = np.linalg.qr(X * np.sqrt(weight)[:, None])
    adjusted = X.T @ (score + 0.5 * np.square(q).sum(axis=1) * bend)
    return np.linalg.norm(np.linalg.solve(r.T, adjusted))


def count_loglik(y, mu, theta):
    """The negative binomial log-likelihood, which is Poisson's at θ = ∞."""
    t, total = mp.mpf(min(theta, 1e30)), 0
    for k, m in zip(y.tolist(), map(mp.mpf, mu), strict=True):
        total += mp.loggamma(k + t) - mp.loggamma(t) - mp.loggamma(k + 1) - t * mp.log1p(m / t)
        total += k * mp.log(m / (m + t)) if k else 0
    return float(total)
