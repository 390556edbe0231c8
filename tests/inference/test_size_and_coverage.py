"""Error rates by simulation. Each must be within three standard errors of its nominal value."""

import numpy as np

import oddsmith as om


def assert_rates(trial, runs, nominal):
    errors = np.array([trial(np.random.default_rng(seed)) for seed in range(runs)], float)
    margin = 3 * np.sqrt(nominal * (1 - nominal) / runs)
    np.testing.assert_allclose(errors.mean(axis=0), nominal, atol=margin)


def misses(table, truth):
    return not table["conf_low"][-1] <= truth <= table["conf_high"][-1]


def test_logistic_tests_and_profiles():
    def trial(random):
        x = random.normal(size=150)
        y = random.random(150) < 1 / (1 + np.exp(0.5 - x))
        data = {"y": y, "x": x, "g": random.choice(list("abc"), 150)}
        fit = om.glm("y ~ g + x", data)
        tests = [fit.test("g", test)["p_value"][0] < 0.1 for test in ("lr", "wald", "score")]
        return [*tests, misses(fit.confint(level=0.9, terms="x"), 1)]

    assert_rates(trial, 400, 0.1)


def test_an_estimated_dispersion_in_a_small_sample():
    def trial(random):
        x = np.linspace(-1, 1, 7)
        fit = om.glm("y ~ x", {"y": random.gamma(10, np.exp(x) / 10), "x": x}, "gamma", "log")
        return fit.test("x = 1")["p_value"][0] < 0.1, misses(fit.confint(level=0.9, terms="x"), 1)

    assert_rates(trial, 400, 0.1)


def test_penalised_profiles_where_separation_is_common():
    def trial(random):
        x = random.normal(size=20)
        data = {"y": random.random(20) < 1 / (1 + np.exp(-2 * x)), "x": x}
        return misses(om.glm("y ~ x", data, method="firth").confint(level=0.9, terms="x"), 2)

    assert_rates(trial, 150, 0.1)


def test_robust_intervals_when_the_variance_is_wrong():
    def trial(random):
        cluster = np.arange(240) // 4
        x, shared = random.normal(size=(2, 60))[:, cluster]
        counts = {"y": random.poisson(random.gamma(2, 2 * np.exp(0.3 * x))), "x": x}
        grouped = {"y": x + shared + random.normal(size=240), "x": x}
        return (
            misses(om.glm("y ~ x", counts, "poisson", cov="HC3").confint(level=0.9), 0.3),
            misses(
                om.glm("y ~ x", grouped, "gaussian", cov="HC2", cluster=cluster).table(level=0.9), 1
            ),
        )

    assert_rates(trial, 400, 0.1)


def test_the_bootstrap(monkeypatch):
    monkeypatch.setenv("ODDSMITH_THREADS", "1")

    def trial(random):
        x = random.normal(size=80)
        fit = om.glm("y ~ x", {"y": x + random.normal(size=80), "x": x}, "gaussian")
        return misses(fit.confint("bootstrap", 0.8, replicates=19, seed=random.integers(99)), 1)

    assert_rates(trial, 120, 0.2)
