"""What hurdle and zero-inflated models get from the contracts, and their statistical properties."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from scipy import optimize, stats
from scipy.special import expit
from support import assert_close, dataset, dataset_path

import oddsmith as om

STUDENTS = dataset("biochemists")
either = pytest.mark.parametrize("keyword", ["hurdle", "zero_inflation"])


def students(keyword, family="negative_binomial", data=STUDENTS, **options):
    return om.glm("art ~ fem + ment", data, family, **{keyword: "~ kid5 + ment"}, **options)


def row_logliks(keyword, coef):
    """Those of `students`, from SciPy's distribution."""
    y, ment, kids = (STUDENTS[name].to_numpy() for name in ("art", "ment", "kid5"))
    mu = np.exp(coef[0] + coef[1] * (STUDENTS["fem"] == "Women").to_numpy() + coef[2] * ment)
    p, theta = expit(coef[3] + coef[4] * ment + coef[5] * kids), np.exp(coef[6])
    f, f0 = (stats.nbinom.pmf(k, theta, theta / (theta + mu)) for k in (y, 0))
    if keyword == "hurdle":
        return np.log(np.where(y > 0, p * f / (1 - f0), 1 - p))
    return np.log(p * (y == 0) + (1 - p) * f)


def jacobian(function, at):
    steps = 1e-5 * np.eye(len(at))
    return np.column_stack([(function(at + h) - function(at - h)) / 2e-5 for h in steps])


@either
def test_the_sandwich_allows_for_theta(keyword):
    fit = students(keyword)
    scores = jacobian(lambda coef: row_logliks(keyword, coef), np.asarray(fit.coef))
    assert_close(fit.with_cov("HC0").cov, fit.cov @ scores.T @ scores @ fit.cov, 1e-5)


def test_the_error_of_a_hurdle_s_effect_allows_for_theta():
    fit, ment, kids = students("hurdle"), STUDENTS["ment"].to_numpy(), STUDENTS["kid5"].to_numpy()

    def difference(coef):
        mu, theta = np.exp(coef[0] + [[0], [coef[1]]] + coef[2] * ment), np.exp(coef[6])
        means = (
            expit(coef[3] + coef[4] * ment + coef[5] * kids) * mu / (1 - (1 + mu / theta) ** -theta)
        )
        return np.diff(means.mean(axis=1))

    gradient, found = jacobian(difference, np.asarray(fit.coef)), fit.effects("fem")
    assert_close(found["std_error"], np.sqrt(gradient @ fit.cov @ gradient.T)[0])


@either
@pytest.mark.filterwarnings("ignore::RuntimeWarning:test_zeros_as_a_user")
def test_profile_limits_are_where_the_likelihood_has_fallen(keyword):
    fit = students(keyword)
    table, coef = fit.confint("profile"), np.asarray(fit.coef)
    for k in (1, 4, 6):
        for limit in (table["conf_low"][k], table["conf_high"][k]):

            def deviance(others, k=k, limit=limit):
                return -2 * row_logliks(keyword, np.insert(others, k, limit)).sum()

            bounds = [(value - 2, value + 2) for value in np.delete(coef, k)]
            least = optimize.minimize(
                deviance, np.delete(coef, k), method="SLSQP", bounds=bounds, tol=1e-10
            ).fun
            assert least + 2 * fit.loglik == pytest.approx(3.841459, abs=1e-3)


@either
def test_intervals_cover(keyword):
    rng, n, truth = np.random.default_rng(0), 500, np.array([1.2, 0.4, -0.6, 0.7, np.log(3)])
    covered, inside = [], []
    for _ in range(100):
        x, z = rng.normal(size=(2, 2 * n))
        counts = stats.nbinom(3, 3 / (3 + np.exp(truth[0] + truth[1] * x)))
        event = rng.random(2 * n) < expit(truth[2] + truth[3] * z)
        if keyword == "hurdle":
            y = event * counts.ppf(rng.uniform(counts.pmf(0), 1))
        else:
            y = ~event * counts.rvs(random_state=rng)
        frame = pl.DataFrame({"y": y, "x": x, "z": z})
        fit = om.glm("y ~ x", frame[:n], "negative_binomial", **{keyword: "~ z"})
        covered.append(np.abs(np.asarray(fit.coef) - truth) < 1.96 * np.asarray(fit.se))
        inside.append(y[-30:] <= fit.predict(frame[-30:], interval="prediction")["conf_high"])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025) and np.mean(covered, 0).min() > 0.87
    assert 0.97 < np.mean(inside) < 0.992


@either
def test_the_same_information_gives_the_same_fit(keyword):
    fit = students(keyword)
    table = STUDENTS.group_by("art", "fem", "ment", "kid5").len().sort(pl.all())
    # Eight copies are enough for identical rows to be collapsed.
    coarse = STUDENTS.with_columns(pl.col("ment").clip(0, 3))
    pairs = [
        (students(keyword, data=table, frequency="len"), fit),
        (students(keyword, data=table, weights="len"), fit),
        (students(keyword, data=STUDENTS.reverse()), fit),
        (
            students(keyword, data=pl.concat([coarse] * 8)),
            students(keyword, data=coarse, frequency=8),
        ),
        (students(keyword, exposure="phd"), students(keyword, offset="log(phd)")),
    ]
    for found, wanted in pairs:
        assert_close([*found.coef, *found.se, found.aic], [*wanted.coef, *wanted.se, wanted.aic])
    for found, wanted in (pairs[0], pairs[3]):
        assert_close(found.with_cov("HC1").se, wanted.with_cov("HC1").se)
        assert_close(found.effects()["std_error"], wanted.effects()["std_error"])


def test_each_formula_is_coded_on_its_own_and_on_the_same_rows():
    frame = STUDENTS.with_columns(phd=pl.when(pl.col("ment") != 3).then("phd"))
    fit = om.glm("art ~ 0 + fem + mar:ment", frame, "poisson", hurdle="~ fem * phd")
    logistic = om.glm("I(art > 0) ~ fem * phd", frame)
    assert fit.nobs == logistic.nobs < len(frame) and "count:fem[Men]" in fit.names
    assert_close([fit.coef[f"zero:{name}"] for name in logistic.names], logistic.coef)
    assert_close(
        fit.effects("phd", scale="zero")["std_error"], logistic.effects("phd")["std_error"]
    )


@either
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "negative_binomial(2)"])
def test_saving(keyword, family, tmp_path):
    fit = students(keyword, family, cov="HC1")
    fit.save(tmp_path / "fit.json")
    for copy in (om.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        for interval in ("confidence", "prediction"):
            found, wanted = (each.predict(STUDENTS[:9], interval=interval) for each in (copy, fit))
            assert_close(found["conf_high"], wanted["conf_high"], 1e-12)


def test_saving_a_fit_at_its_limits(tmp_path):
    data = {"y": [0, 1, 2, 2, 3, 3, 2, 1, 2, 1] * 3, "x": np.arange(30.0)}
    fit = om.glm("y ~ x", data, "negative_binomial", zero_inflation="~ 1")
    assert list(fit.coef)[2:] == [-np.inf, np.inf]
    fit.save(tmp_path / "fit.json")
    copy = om.load(tmp_path / "fit.json")
    assert str(copy) == str(fit)
    assert_close(copy.predict(data), om.glm("y ~ x", data, "poisson").predict(data))


@either
def test_comparison_with_ordinary_fits(keyword):
    fits = [om.glm("art ~ fem + ment", STUDENTS, name) for name in ("poisson", "negative_binomial")]
    fits += [students(keyword, "poisson"), students(keyword)]
    table = om.compare(*fits)
    assert_close(table["aic"], [fit.aic for fit in fits])
    assert_close(table["bic"], [fit.bic for fit in fits])
    assert np.isnan(table["p_value"][2]) and table["model"][3].endswith(f"{keyword} ~ kid5 + ment")
    rise = 2 * (fits[3].loglik - fits[2].loglik)
    assert_close([table["df"][3], table["p_value"][3]], [1, stats.chi2.sf(rise, 1) / 2])


def test_a_hurdle_is_not_nested_in_zero_inflation():
    table = om.compare(students("hurdle", "poisson"), students("zero_inflation"))
    assert any("model the zeros differently" in note for note in table.notes)


def test_score_tests():
    found = students("hurdle").test("zero:ment = 0", test="score")
    wanted = om.glm("I(art > 0) ~ kid5 + ment", STUDENTS).test("ment = 0", test="score")
    assert_close(found["statistic"], wanted["statistic"])
    with pytest.raises(om.OddsmithError, match="no score test"):
        students("zero_inflation").anova(test="score")


def test_selection_keeps_a_formula_without_an_intercept():
    fit = om.glm("art ~ 0 + mar + fem + phd", STUDENTS, "negative_binomial", hurdle="~ ment")
    selection = om.select(fit, keep="fem")
    assert "count:Intercept" not in selection.fit.names and "count:phd" not in selection.fit.names
    assert selection.path["aic"][-1] == pytest.approx(selection.fit.aic)


@either
def test_selection(keyword):
    fit = om.glm(
        "art ~ fem + phd + ment", STUDENTS, "negative_binomial", **{keyword: "~ phd + ment"}
    )
    best = om.select(fit).fit
    wanted = om.glm("art ~ fem + ment", STUDENTS, "negative_binomial", **{keyword: "~ phd + ment"})
    assert best.names == wanted.names and best.aic == pytest.approx(wanted.aic)


@either
def test_theta_is_said_to_be_held_only_where_it_is(keyword):
    def held(fit):
        results = fit, fit.test("ment"), fit.anova(), om.select(fit, criterion="test")
        return ["θ is held" in " ".join(str(result.explain()).split()) for result in results]

    assert not any(held(students(keyword)))
    assert all(held(om.glm("art ~ fem + ment", STUDENTS, "negative_binomial")))


@either
def test_views(keyword, tmp_path):
    fit = students(keyword)
    event = "art > 0" if keyword == "hurdle" else "an excess zero"
    assert event in str(fit) and event in " ".join(str(fit.explain()).split())
    assert json.loads(fit.to_json())[keyword] == "~ kid5 + ment"
    fit.report(tmp_path / "report.html")
    assert f"{keyword}=" in (tmp_path / "report.html").read_text(encoding="utf-8")
    for kind in ("curve", "forest", "effects", "profile", "quantile"):
        axes = fit.plot(kind)
        assert axes.lines or axes.collections
        pyplot.close("all")
    assert stats.kstest(np.asarray(fit.residuals("quantile")), "norm").pvalue > 0.01


def test_commands(run, tmp_path):
    path, saved = dataset_path("biochemists"), tmp_path / "fit.json"
    model = path, "art ~ fem + ment", "--family", "poisson", "--zero-inflation", "~ kid5 + ment"
    fit = students("zero_inflation", "poisson")
    assert run("fit", *model, "--save", saved).out.split() == str(fit).split()
    assert "zero:kid5" in run("anova", *model).out
    assert "excess zero" in run("effects", *model, "--scale", "zero").out
    run("plot", *model, "--scale", "zero", "--output", tmp_path / "zero.svg")
    assert "of an excess zero" in (tmp_path / "zero.svg").read_text(encoding="utf-8")
    run("predict", saved, path, "--scale", "zero", "--output", tmp_path / "out.csv")
    assert_close(pl.read_csv(tmp_path / "out.csv")["estimate"], fit.predict(scale="zero"))
    assert "--hurdle" in run("fit", *model, "--hurdle", "~ 1", status=1).err
