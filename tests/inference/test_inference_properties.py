"""What must hold of tests, intervals and covariances on any data."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import assert_close, dataset

import oddsmith as om

CUT = stats.chi2.ppf(0.95, 1)
BIRTHS = dataset("birthwt")


def limits(table):
    return np.column_stack([table["conf_low"], table["conf_high"]])


def counts(n=120, seed=0, levels=3):
    random = np.random.default_rng(seed)
    x, g = random.integers(0, 4, n), random.integers(0, levels, n)
    return pl.DataFrame(
        {
            "y": random.poisson(np.exp(0.3 * x + 0.2 * (g % 3))).clip(0, 5),
            "x": x,
            "g": [f"g{level}" for level in g],
            "id": random.integers(0, 15, n),
            "f": random.integers(1, 4, n),
        }
    )


@pytest.mark.parametrize("times", [1, 30], ids=["plain", "collapsed"])
@pytest.mark.parametrize("cluster", [None, "id"])
def test_frequencies_are_repeated_rows(times, cluster):
    data = counts().with_columns(f=pl.col("f") * times)
    rows = data[np.repeat(np.arange(len(data)), data["f"])]
    fits = [
        om.glm("y ~ x + g", data, "quasipoisson", frequency="f", cluster=cluster),
        om.glm("y ~ x + g", rows, "quasipoisson", cluster=cluster),
    ]
    assert (fits[1]._model.require_data("")[0].encoded.keys is not None) == (times > 1)
    for result in (
        *(lambda fit, kind=kind: fit.with_cov(kind).se for kind in ("HC0", "HC1", "HC2", "HC3")),
        lambda fit: fit.anova()["p_value"],
        lambda fit: limits(fit.confint()),
        lambda fit: limits(fit.confint("bootstrap", replicates=39)),
    ):
        assert_close(*map(result, fits))


def test_collapsed_rows_keep_their_own_frequencies_in_clusters(monkeypatch):
    data = counts(3000)
    collapsed = om.glm("y ~ x + g", data, "poisson", frequency="f").with_cov(cluster="id")
    monkeypatch.setattr("oddsmith.design.encoded.patterns.FEWEST_ROWS", 10**6)
    assert_close(collapsed.se, om.glm("y ~ x + g", data, "poisson", frequency="f", cluster="id").se)


@pytest.mark.parametrize("n_clusters", [20, 700])
def test_a_large_factor_in_several_blocks(monkeypatch, n_clusters):
    data = counts(1500, levels=160).with_columns(
        id=np.arange(1500) % n_clusters, h=np.arange(1500) % 7
    )

    def results():
        fit = om.glm("y ~ x + g + f:factor(h)", data, "gaussian")
        covariances = (("HC3", None), ("HC1", "id"), ("HC2", "id"))
        tests = (fit.anova(test=test)["statistic"] for test in ("lr", "wald", "score"))
        found = [*(fit.with_cov(*how).se for how in covariances), *tests]
        return np.concatenate([*found, limits(fit.confint(terms=["x", "g[g7]"])).ravel()])

    monkeypatch.setattr("oddsmith.design.encoded.layout.SMALL_WORK", 1e99)
    dense = results()
    monkeypatch.setattr("oddsmith.design.encoded.layout.SMALL_WORK", 0)
    monkeypatch.setattr("oddsmith.design.encoded.layout.BLOCK_ROWS", 500)
    assert_close(results(), dense)


def test_nearly_collinear_columns_lose_no_accuracy():
    data = BIRTHS.with_columns(year=pl.col("age") + 1990)
    raw = om.glm("low ~ year + I(year^2) + I(year^3) + smoke", data)
    tidy = om.glm("low ~ age + I(age^2) + I(age^3) + smoke", data)
    for result in (
        lambda fit: fit.with_cov("HC3").se[-2:],
        lambda fit: fit.with_cov(cluster="lwt").anova(1)["statistic"],
        lambda fit: fit.anova(1)["statistic"],
        lambda fit: fit.anova(1, "score")["statistic"],
        lambda fit: limits(fit.confint())[-2:],
    ):
        assert_close(result(raw), result(tidy), 1e-5)


def test_everything_follows_the_robust_covariance(tmp_path):
    model = om.glm("bwt ~ lwt + race", BIRTHS, "gaussian")
    fit = model.with_cov("HC3", "age")
    assert_close(fit.anova()["p_value"][0], fit.table()["p_value"][1])
    assert_close(limits(fit.confint()), limits(fit.table()))
    new = {"lwt": [0], "race": ["black"]}
    assert_close(fit.predict(new, interval="confidence")["std_error"], fit.se[0])
    assert "robust (HC3), clustered by age (24 clusters)" in str(fit)
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    assert_close(limits(loaded.confint()), limits(fit.table()))
    assert_close(loaded.anova()["statistic"], fit.anova()["statistic"])
    assert str(fit.with_cov("model")) == str(model)
    assert fit.with_cov("HC1")._model.record.robust.n_clusters == 24
    assert_close(fit.with_cov("HC1", cluster=False).se, model.with_cov("HC1").se)


def test_rows_with_no_cluster_are_dropped_at_the_fit():
    data = BIRTHS.with_columns(id=pl.when(pl.col("age") > 16).then("age"))
    fit = om.glm("low ~ .", data.select("low", "lwt", "id"), cluster="id")
    known = data.drop_nulls()
    arrays = om.glm_arrays(known["lwt"].to_numpy(), known["low"], cluster=known["id"])
    assert fit._model.record.row_counts.missing == {"id": len(data) - len(known)}
    assert_close(fit.se, arrays.se)
    with pytest.raises(om.DataError, match="'id' is missing in row"):
        om.glm("low ~ lwt", data).with_cov(cluster="id")


def test_changing_a_frame_after_the_fit_is_noticed_in_its_clusters():
    frame = BIRTHS.to_pandas()
    fit = om.glm("low ~ lwt", frame)
    frame["age"] = sorted(frame["age"])
    with pytest.raises(om.DataError, match="'age' have changed"):
        fit.with_cov(cluster="age")


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_a_row_of_leverage_one_harms_no_other_coefficient(kind):
    data = BIRTHS.with_columns(alone=np.arange(len(BIRTHS)) == 0)
    fit = om.glm("bwt ~ lwt + alone", data, "gaussian", cov=kind)
    assert_close(fit.se[:2], om.glm("bwt ~ lwt", data[1:], "gaussian", cov=kind).se)
    assert_close(fit.se[2], fit.with_cov("model").se[2], 0.01)
    assert "Leverage is 1 in 1 row" in str(fit)


@pytest.mark.parametrize("kind", ["HC1", "HC2", "HC3"])
def test_clusters_of_one_row_are_independent_rows(kind):
    fit = om.glm("low ~ lwt + race", BIRTHS, link="probit")
    assert_close(fit.with_cov(kind, np.arange(len(BIRTHS))).se, fit.with_cov(kind).se, 1e-9)


def test_too_few_clusters_give_no_joint_test():
    table = om.glm("low ~ age + lwt + smoke", BIRTHS, cluster="race").test()
    assert np.isnan(table["p_value"][0]) and "too few clusters" in table.notes[-1]


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
@pytest.mark.parametrize("shape", ["{a} * {b} * Lrn", "{a} * {b} * x", "Lrn/{a} + {b}"])
def test_type_three_does_not_depend_on_the_coding(shape, test):
    data = dataset("quine").with_columns(x=np.arange(146) % 7 - 2)
    codings = [("Age", "Eth"), ("C(Age, sum)", "C(Eth, sum)"), ("C(Age, helmert)", "C(Eth, poly)")]
    fits = [om.glm("Days ~ " + shape.format(a=a, b=b), data, "poisson") for a, b in codings]
    first, *others = (fit.anova(3, test) for fit in fits)
    for other in others:
        assert other["df"].tolist() == first["df"].tolist()
        assert_close(other["statistic"], first["statistic"], atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "family", "link", "data"),
    [
        ("y ~ x", "binomial", "log", {"x": range(8), "y": [0, 0, 1, 0, 1, 1, 1, 1]}),
        ("y ~ x", "poisson", "identity", {"x": range(6), "y": [0, 0, 1, 3, 2, 6]}),
    ],
)
def test_limits_on_a_boundary_invert_the_test(formula, family, link, data):
    fit = om.glm(formula, data, family, link)
    assert fit.status == "boundary"
    for limit in limits(fit.confint(terms="x"))[0]:
        held = om.glm("y ~ 1", data, family, link, offset=limit * np.array(data["x"]))
        assert_close(held.deviance - fit.deviance, CUT)


def test_a_limit_stops_where_the_means_stop_being_possible():
    fit = om.glm("y ~ x", {"x": range(6), "y": [0, 0, 1, 3, 2, 6]}, "poisson", "identity")
    assert_close(fit.confint(terms="Intercept")["conf_low"], 0, atol=1e-9)
    assert fit.test("Intercept = -1")["p_value"] == 0


def test_complete_separation_has_one_sided_limits():
    data = {"x": np.array([-3.0, -2, -1, 1, 2, 3]), "y": [0, 0, 0, 1, 1, 1]}
    (intercept, (low, high)) = limits(om.glm("y ~ x", data).confint())
    assert intercept.tolist() == [-np.inf, np.inf] and high == np.inf
    assert_close(om.glm("y ~ 1", data, offset=low * data["x"]).deviance, CUT)


def test_the_penalised_profile_of_a_poisson_mean():
    # Jeffreys' prior adds a half to the total count.
    fit, total = om.glm("y ~ 1", {"y": [0, 1, 0, 0]}, "poisson", method="firth", cov="model"), 1.5
    mean = 4 * np.exp(limits(fit.confint())[0])
    assert_close(2 * (total * np.log(total / mean) - total + mean), [CUT, CUT])


def test_the_bootstrap_depends_on_the_seed_alone(monkeypatch):
    fit, found = om.glm("low ~ lwt + smoke", BIRTHS), []
    for threads, seed in (("1", 5), ("3", 5), ("3", 6)):
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        found.append(limits(fit.confint("bootstrap", replicates=79, seed=seed)).tolist())
    assert found[0] == found[1] != found[2]


def test_the_bootstrap_does_not_measure_from_a_level_that_was_not_drawn():
    data = {"g": ["a"] + ["b", "c"] * 10, "y": np.arange(21.0)}
    table = om.glm("y ~ g", data, "gaussian").confint("bootstrap", replicates=39)
    assert np.isinf(limits(table)).all() and "does not exist" in table.notes[1]


@pytest.mark.parametrize("settings", [{"cov": "HC1"}, {"method": "firth"}])
def test_compare_tests_the_restriction_that_it_finds(settings):
    small = om.glm("low ~ I(lwt + 2*age) + offset(smoke)", BIRTHS, **settings)
    large = om.glm("low ~ lwt + age + smoke + race + I(2*lwt)", BIRTHS, **settings)
    wanted = large.test("age = 2*lwt, smoke = 1, race")
    for column in ("statistic", "df", "p_value"):
        assert_close(om.compare(small, large)[column][1], wanted[column])


@pytest.mark.parametrize(
    ("formula", "settings", "reason"),
    [
        ("low ~ lwt + race", {}, "neither is nested"),
        ("low ~ log(age) + race", {}, "neither is nested"),
        ("low ~ age + race + offset(lwt / 100)", {}, "neither is nested"),
        ("low ~ age + race", {"link": "probit"}, "links differ"),
        ("low ~ age + race", {"family": "quasibinomial"}, "families differ"),
        ("low ~ I(2*age - 1)", {}, "same model"),
    ],
)
def test_compare_tests_only_nested_models(formula, settings, reason):
    table = om.compare(om.glm("low ~ age", BIRTHS), om.glm(formula, BIRTHS, **settings))
    assert np.isnan(table["p_value"]).all() and reason in table.notes[-1]


def test_poisson_against_negative_binomial_is_a_test_on_the_boundary():
    fits = [om.glm("ftv ~ age", BIRTHS, family) for family in ("poisson", "negative_binomial")]
    statistic = 2 * (fits[1].loglik - fits[0].loglik)
    assert_close(om.compare(*fits)["p_value"][1], stats.chi2.sf(statistic, 1) / 2)


@pytest.mark.parametrize(
    ("start", "settings"),
    [
        ("low ~ 1", {}),
        ("low ~ 0", {}),
        ("low ~ 1", {"method": "firth"}),
        ("ftv ~ offset(log(age))", {"family": "negative_binomial"}),
    ],
)
def test_all_subsets_finds_what_fitting_every_formula_does(start, settings):
    terms, values = ["race", "factor(smoke)", "lwt", "ht", "race:factor(smoke)"], []
    for flags in itertools.product([0, 1], repeat=len(terms)):
        if flags[4] <= min(flags[:2]):
            formula = " + ".join([start, *itertools.compress(terms, flags)])
            values.append(om.glm(formula, BIRTHS, **settings).bic)
    found = om.select(formula, BIRTHS, direction="all", criterion="bic", **settings)
    assert_close(found.path["bic"], sorted(values)[:10])
    assert_close(found.fit.bic, min(values))


def test_selection_keeps_one_set_of_rows_and_the_settings():
    data = BIRTHS.with_columns(noise=pl.when(pl.col("age") > 17).then(pl.col("ftv")))
    weights = data["age"].to_numpy() / 20
    found = om.select("bwt ~ noise + ui + smoke", data, family="gamma", weights=weights)
    known = data.drop_nulls()
    wanted = om.glm("bwt ~ ui + smoke", known, "gamma", weights=known["age"] / 20)
    assert found.formula == "bwt ~ ui + smoke"
    assert_close(found.fit.coef, wanted.coef)
    assert_close(found.fit.predict(data[:3]), wanted.predict(data[:3]))


@pytest.mark.parametrize("direction", ["backward", "forward", "both"])
@pytest.mark.parametrize("settings", [{}, {"cluster": "lwt"}, {"method": "firth"}])
def test_selection_by_test_ends_with_significant_terms(direction, settings):
    fit = om.glm("low ~ age + race * smoke + ht + ftv", BIRTHS, **settings)
    found = om.select(fit, direction=direction, criterion="test", keep="ftv", alpha=0.1)
    final = {row["term"]: row["p_value"] for row in found.fit.anova().to_dicts()}
    assert final.pop("ftv") > 0.1 >= max(final.values())
    assert found.fit._model.record.robust == fit._model.record.robust
    if direction == "backward":
        assert found.path["p_value"][1] in fit.anova()["p_value"]


def test_selection_notices_data_that_were_written_to():
    data = {name: BIRTHS[name].to_numpy().astype(float) for name in ("low", "lwt", "ftv")}
    fit = om.glm("low ~ lwt + ftv", data)
    data["lwt"].sort()
    with pytest.raises(om.DataError, match="have changed"):
        om.select(fit)


def test_a_constant_column_is_the_intercept_of_the_null_model():
    X = np.column_stack([BIRTHS["ftv"], np.ones(len(BIRTHS))])
    fit = om.glm_arrays(X, BIRTHS["low"])
    assert_close(fit.test()["statistic"], fit.null_deviance - fit.deviance)
    assert om.select(fit).fit.names == ["x1"]
