"""Seeded generators of each kind of hard data, and the checks that a fit to them must pass."""

import numpy as np
import oracle
from numpy.testing import assert_allclose, assert_array_equal

import oddsmith as om

UNBOUNDED = [
    *(("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit")),
    *((family, "log") for family in ("poisson", "negative_binomial(2)", "tweedie(1.5)")),
]
CONTINUOUS = [
    ("gaussian", "identity"),
    ("gaussian", "log"),
    ("gamma", "log"),
    ("gamma", "inverse"),
    ("gamma", "identity"),
    ("inverse_gaussian", "inverse_squared"),
    ("inverse_gaussian", "log"),
]
BOUNDED = {
    ("binomial", "log"): (-np.inf, 0),
    ("binomial", "identity"): (0, 1),
    ("poisson", "identity"): (0, np.inf),
    ("poisson", "sqrt"): (0, np.inf),
    ("negative_binomial(2)", "identity"): (0, np.inf),
}


def draw(rng, family, eta):
    if family == "binomial":
        return (rng.random(len(eta)) < 1 / (1 + np.exp(-eta))).astype(float)
    mu = np.exp(np.minimum(eta, 30))
    if family in ("gamma", "inverse_gaussian", "gaussian"):
        return rng.gamma(8, mu / 8)
    return rng.poisson(mu) * (0.7 if "tweedie" in family else 1.0)


def recession_directions(family, link, y):
    if family in ("gamma", "inverse_gaussian", "gaussian") or link in ("identity", "sqrt"):
        return np.zeros(len(y))
    return (y == 1) * float(family == "binomial" and link != "log") - (y == 0)


def dummies(codes):
    return (codes[:, None] == np.unique(codes)[1:]).astype(float)


def sparse_table(rng):
    """A small design of whole numbers, with the data and formula that make it."""
    while True:
        n = rng.integers(8, 45)
        a, b = rng.integers(0, rng.integers(2, 7), n), rng.integers(0, 2, n)
        x, z = rng.integers(-3, 4, n).astype(float), rng.integers(0, 10, n).astype(float)
        ones, A, B = np.ones((n, 1)), dummies(a), dummies(b)
        formula, parts = [
            ("x", [ones, x]),
            ("x + z", [ones, x, z]),
            ("a + x", [ones, A, x]),
            ("a + b", [ones, A, B]),
            ("a * b", [ones, A, B, A * b[:, None]]),
            ("b * x + z", [ones, B, x, z, b * x]),
            ("a * x", [ones, A, x, A * x[:, None]]),
            ("0 + x + z", [x, z]),
        ][rng.integers(8)]
        X = np.column_stack(parts)
        if A.size and B.size and np.linalg.matrix_rank(X) == X.shape[1] < n - 1:
            return f"y ~ {formula}", {"a": a.astype(str), "b": b.astype(str), "x": x, "z": z}, X


def assert_exact(fit, X, y, family, link, **rows):
    coef, se, deviance = oracle.exact_fit(X, y, family, link, fit.coef, **rows)
    assert fit.status == "converged"
    assert (np.abs(fit.coef - coef) <= 1e-6 * np.abs(coef) + 1e-9 * se).all()
    assert_allclose(fit.se, se, rtol=1e-6)
    assert_allclose(fit.deviance, deviance, rtol=1e-6)


def check_separation(seed):
    rng = np.random.default_rng(seed)
    family, link = UNBOUNDED[seed % len(UNBOUNDED)]
    formula, data, X = sparse_table(rng)
    eta = X @ rng.normal(0, rng.choice([0.3, 1, 3]), X.shape[1])
    y = draw(rng, family, eta if family == "binomial" else np.minimum(eta - 1, 3))
    rows, signs = oracle.separation(X, recession_directions(family, link, y))
    fit = om.glm(formula, data | {"y": y}, family, link, cov="model")
    if not rows.any():
        return assert_exact(fit, X, y, family, link)
    assert fit.status == "separated"
    assert_array_equal(fit.separation.rows, np.flatnonzero(rows))
    finite = signs == 0
    assert_array_equal(fit.coef[~finite], signs[~finite] * np.inf)
    assert np.isnan(fit.se[~finite]).all()
    for predicted in fit.predict(), fit.predict(data):
        assert_array_equal(predicted[rows], y[rows])
    # The other rows, on columns that are independent there and include all the finite ones.
    rest, kept = X[~rows], []
    for j in np.argsort(~finite, kind="stable"):
        if len(rest) and np.linalg.matrix_rank(rest[:, [*kept, j]]) > len(kept):
            kept.append(j)
    assert fit.df_resid == len(rest) - len(kept)
    if kept and fit.df_resid:
        start = np.linalg.lstsq(rest[:, kept], fit.predict(data, scale="link")[~rows])[0]
        coef, se, deviance = oracle.exact_fit(rest[:, kept], y[~rows], family, link, start)
        assert_allclose(fit.coef[finite], coef[: finite.sum()], rtol=1e-6, atol=1e-9)
        assert_allclose(fit.se[finite], se[: finite.sum()], rtol=1e-6, atol=1e-9)
        assert_allclose(fit.deviance, deviance, rtol=1e-6, atol=1e-12)
    return None


def check_boundary(seed):
    rng = np.random.default_rng(seed)
    (family, link), ends = list(BOUNDED.items())[seed % len(BOUNDED)]
    formula = "0"
    while "0" in formula:
        formula, data, X = sparse_table(rng)
    eta = X @ rng.normal(0, 0.4, X.shape[1])
    y = draw(rng, family, eta if family == "binomial" else np.minimum(eta, 3))
    rows, _ = oracle.separation(X, recession_directions(family, link, y))
    fit = om.glm(formula, data | {"y": y}, family, link)
    eta = fit.predict(data, scale="link")
    assert_array_equal(np.isinf(eta), rows)
    if (~rows).any():
        coef = np.linalg.lstsq(X[~rows], eta[~rows])[0]
        assert oracle.kkt_violation(X[~rows], y[~rows], family, link, coef, ends) < 1e-6
    touches = np.isclose(eta[~rows, None], ends, rtol=0, atol=1e-9).any()
    assert fit.status == ("separated" if rows.any() else "boundary" if touches else "converged")


EXTREMES = [
    "timestamps",
    "raw powers",
    "units",
    "far point",
    "weights",
    "heavy level",
    "offset",
    "large offset",
    "nearly collinear",
    "response scale",
    "time by group",
]


def check_extremes(seed):
    rng = np.random.default_rng(seed)
    kind = EXTREMES[seed % len(EXTREMES)]
    models = UNBOUNDED + CONTINUOUS
    family, link = models[rng.integers(len(models))]
    n = 90
    x, z, g = rng.normal(size=n), rng.normal(size=n), np.arange(n) % 3
    eta, rows = 0.5 + 0.5 * x - 0.3 * z, {}
    y, columns = draw(rng, family, eta), [x, z, *dummies(g).T]
    if kind == "timestamps":
        columns[0] = 1.7e9 + np.round(x * 10 ** rng.uniform(1, 7))
    elif kind == "raw powers":
        year = 2000 + np.round(10 * x)
        columns = [year, year**2, year**3, z]
    elif kind == "units":
        columns[:2] = x * 10 ** rng.uniform(-60, 60), z * 10 ** rng.uniform(-60, 60)
    elif kind == "far point" and (family, link) in UNBOUNDED:
        x[0], y[0] = -(10 ** rng.uniform(2, 4 if link == "cauchit" else 20)), 0
    elif kind == "weights":
        rows["weights"] = 10 ** rng.uniform(-2, 2, n) * 10 ** rng.uniform(-30, 30)
    elif kind == "heavy level":
        rows["weights"] = np.where(g == rng.integers(3), 10 ** rng.uniform(6, 14), 1.0)
    elif kind == "offset" and (family, link) in UNBOUNDED:
        rows["offset"] = rng.normal(0, rng.choice([1, 3] if link == "cloglog" else [3, 10]), n)
    elif kind == "large offset" and link not in ("inverse", "inverse_squared"):
        rows["offset"] = rng.normal(0, 0.1, n) + rng.choice([-1, 1]) * 10 ** rng.uniform(1, 4)
    elif kind == "nearly collinear":
        columns[1] = x + z * 10 ** rng.uniform(-7, -3)
    elif kind == "response scale" and family != "binomial":
        y = y * 10 ** rng.uniform(-15, 15)
    elif kind == "time by group":
        time = 1.7e9 + np.round(x * 1e4)
        columns = [time, *dummies(g).T, *(dummies(g).T * time)]
    X = np.column_stack([np.ones(n), *columns])
    fit = om.glm_arrays(X[:, 1:], y, family, link, cov="model", **rows)
    assert_exact(fit, X, y, family, link, **rows)


def check_disguised_separation(seed):
    """Units and origins change neither the separated rows nor the slopes' limits."""
    rng = np.random.default_rng(seed)
    family, link = UNBOUNDED[seed % len(UNBOUNDED)]
    formula, data, X = sparse_table(rng)
    eta = X @ rng.normal(0, 3, X.shape[1])
    y = draw(rng, family, eta if family == "binomial" else np.minimum(eta - 2, 3))
    rows, signs = oracle.separation(X, recession_directions(family, link, y))
    data["z"] = data["z"] * 10 ** rng.uniform(-40, 40)
    data["x"] = data["x"] * 0.1 if "0" in formula or "*" in formula else data["x"] * 60 + 1.7e9
    fit = om.glm(formula, data | {"y": y}, family, link)
    assert_array_equal(np.isinf(fit.predict(data, scale="link")), rows)
    assert_array_equal(np.where(np.isfinite(fit.coef), 0, np.sign(fit.coef))[1:], signs[1:])


def check_near_separation(seed):
    """Classes that overlap by a hair have a finite estimate, and classes a hair apart have none."""
    rng = np.random.default_rng(seed)
    link = ("logit", "probit", "cloglog")[seed % 3]
    n, hair = int(rng.choice([10, 60])), 10 ** rng.uniform(-8, -1)
    x = np.append(rng.normal(size=n), [-hair, hair]) + rng.normal()
    y = (x > x[-2:].mean()).astype(float)
    y[:2], x[:2] = (0, 1), x[-1] + np.array([-1, 1])
    assert om.glm_arrays(x, y, "binomial", link).coef[1] == np.inf
    y[-2:] = 1, 0
    X = np.column_stack([np.ones(n + 2), x])
    assert_exact(om.glm_arrays(x, y, "binomial", link), X, y, "binomial", link)


def check_firth(seed):
    rng = np.random.default_rng(seed)
    family, link = UNBOUNDED[seed % 5]
    formula, data, X = sparse_table(rng)
    eta = X @ rng.normal(0, rng.choice([0.3, 3]), X.shape[1])
    y = draw(rng, family, eta if family == "binomial" else np.minimum(eta - 1, 3))
    fit = om.glm(formula, data | {"y": y}, family, link, method="firth")
    assert fit.status == "converged"
    assert oracle.firth_residual(X, y, family, link, np.asarray(fit.coef)) < 1e-7


def check_theta(seed):
    """No θ on a wide grid beats the estimate."""
    rng = np.random.default_rng(seed)
    formula, data, X = sparse_table(rng)
    mu = np.exp(np.clip(X @ rng.normal(0, 0.3, X.shape[1]), -3, 3)) * 10 ** rng.uniform(-0.5, 4)
    theta = 10 ** rng.uniform(-1.5, 3)
    data["y"] = y = rng.poisson(rng.gamma(theta, mu / theta))
    fit = om.glm(formula, data, "negative_binomial")
    assert (fit.status == "converged") == (fit.theta < np.inf and fit.separation is None)
    assert_allclose(fit.loglik, oracle.count_loglik(y, fit.predict(), fit.theta), 1e-9, 1e-12)
    rivals = [*np.logspace(-3, 6, 19), np.inf, fit.theta * 1.01, fit.theta / 1.01]
    best = max(om.glm(formula, data, om.NegativeBinomial(rival)).loglik for rival in rivals)
    assert fit.loglik >= best - 1e-8


def check_shifted_separation(seed):
    """Calendar years and timestamps give the same limits as numbers near zero."""
    rng = np.random.default_rng(seed)
    terms, origin = [
        ("v + I(v^2) + I(v^3) + g", 2015),
        ("g * (v + I(v^2))", 2015),
        ("g * v", 1.7e9),
    ][seed % 3]
    g, x, v = rng.choice(list("abc"), 60), rng.normal(size=60), rng.integers(0, 6, 60) * 1.0
    v, y = v * (1 if origin == 2015 else 600), rng.random(60) < 0.4
    if seed % 2:
        y[g == rng.choice(list("abc"))] = False
    else:
        y = np.where(v == v[0], y, v > v[0])
    near, far = ({"y": y, "g": g, "x": x, "v": v + shift} for shift in (0, origin))
    plain, fit = (om.glm(f"y ~ {terms} + x", data) for data in (near, far))
    assert (fit.status, fit.df_resid) == (plain.status, plain.df_resid)
    assert_allclose([fit.coef["x"], fit.se["x"]], [plain.coef["x"], plain.se["x"]], rtol=1e-6)
    assert_allclose(fit.predict(far), plain.predict(near), atol=1e-5)  # year³ is 8e9


def check_saturated_table(seed):
    """With empty cells, zero cells and very unequal sizes, each prediction is the cell's count."""
    rng = np.random.default_rng(seed)
    g, a = np.divmod(np.flatnonzero(rng.random(24) > 0.1), 3)
    size = np.ceil(rng.lognormal(4, 3, len(g))).clip(1, 1e6)
    y = rng.poisson(0.1 * size * (rng.random(len(g)) > 0.1))
    table = {"g": g.astype(str), "a": a.astype(str), "n": size, "y": y}
    for formula in "y ~ g * a", "y ~ g:a", "y ~ C(g, sum) * C(a, sum)":
        assert_allclose(om.glm(formula, table, "poisson", exposure="n").predict(table), y, 1e-7)
