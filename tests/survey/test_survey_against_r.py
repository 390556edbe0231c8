"""Survey fits beside R's survey package."""

import numpy as np
import polars as pl
import pytest
from support import assert_close, dataset, fixture

import oddsmith as om
from oddsmith.execution import MemoryBudget

R = fixture("survey")
SCORE, TARGET = "api00 ~ ell + meals", "sch.wide ~ ell + meals"
CHOLESTEROL = "HI_CHOL ~ factor(race) + agecat + RIAGENDR"
STRATIFIED = om.Survey("pw", "stype", fpc="fpc")
HEALTH = {"weights": "WTMEC2YR", "strata": "SDMVSTRA", "psu": "SDMVPSU"}
STAGES = {"psu": ["dnum", "snum"], "fpc": ["fpc1", "fpc2"]}
GAUSSIAN = {"family": "gaussian"}
CASES = {
    "weights": (TARGET, "apistrat", om.Survey("pw"), {}),
    "stratified": (SCORE, "apistrat", STRATIFIED, GAUSSIAN),
    "stratified_domain": (
        "enroll ~ ell + stype",
        "apistrat",
        STRATIFIED,
        {"family": "poisson", "subset": "meals > 50"},
    ),
    "probit": (TARGET, "apistrat", STRATIFIED, {"link": "probit"}),
    "clustered": (TARGET, "apiclus1", om.Survey("pw", psu="dnum", fpc="fpc"), {}),
    "two_stages": (SCORE, "apiclus2", om.Survey(**STAGES), GAUSSIAN),
    "two_stages_missing": ("api00 ~ enroll", "apiclus2", om.Survey("pw", **STAGES), GAUSSIAN),
    "nhanes": (CHOLESTEROL, "nhanes", om.Survey(**HEALTH), {}),
    "nhanes_domain": ("HI_CHOL ~ agecat", "nhanes", om.Survey(**HEALTH), {"subset": "race == 3"}),
}


def assert_agrees(fit, wanted):
    assert_close(fit.coef, wanted["coef"])
    sizes = np.outer(fit.se, fit.se)
    assert_close(fit.cov / sizes, np.array(wanted["cov"]) / sizes, 0, 1e-6)
    assert fit.df_test == wanted["df"]


def health(formula=CHOLESTEROL):
    return om.glm(formula, dataset("nhanes"), survey=om.Survey(**HEALTH))


@pytest.mark.parametrize("name", CASES)
def test_linearisation(name, storage):
    formula, data, survey, options = CASES[name]
    assert_agrees(om.glm(formula, dataset(data), survey=survey, **options), R[name])


@pytest.mark.parametrize("name", CASES)
def test_streamed(name, tmp_path):
    formula, data, survey, options = CASES[name]
    rows = dataset(data).sample(fraction=1, shuffle=True, seed=1)
    rows.write_parquet(path := tmp_path / "rows.parquet", row_group_size=len(rows) // 3)
    budget = MemoryBudget(2e6, is_binding=False, always_streams=True)
    fit = om.glm(formula, path, survey=survey, memory=budget, **options)
    assert (fit._model.data[0].streamed is None) == (survey.weights is None)
    assert_agrees(fit, R[name])
    wanted = om.glm(formula, rows, survey=survey, **options)
    assert_close(fit.effects()["std_error"], wanted.effects()["std_error"])


@pytest.mark.parametrize("choice", ["adjust", "average", "certainty"])
def test_strata_with_one_psu(choice):
    rows = dataset("nhanes").filter((pl.col("SDMVSTRA") > 76) | (pl.col("SDMVPSU") == 1))
    with pytest.raises(om.DataError, match=f'stratum SDMVSTRA = 75 .as in 1 more.*"{choice}"'):
        om.glm(CHOLESTEROL, rows, survey=om.Survey(**HEALTH))
    fit = om.glm(CHOLESTEROL, rows, survey=om.Survey(**HEALTH, lonely_psu=choice))
    assert_agrees(fit, R[choice])
    assert "one sampling unit (2 in all)" in " ".join(str(fit).split())


def test_wald_and_rao_scott_tests():
    fit, wanted = health(), R["tests"]
    wald, rao_scott = fit.anova().to_dicts()[0], fit.anova(test="lr").to_dicts()[0]
    assert_close([wald["statistic"], wald["p_value"]], [wanted["wald"], wanted["wald_p"]], 1e-5)
    assert_close(rao_scott["p_value"], wanted["rao_scott_p"], 1e-5)
    compared = om.compare(health("HI_CHOL ~ agecat + RIAGENDR"), fit, test="rao-scott")
    assert_close(compared["p_value"][1], rao_scott["p_value"])


def test_effects_allow_for_the_sampling_of_the_covariates():
    tables = [health().effects({"RIAGENDR": [1, 2]}, how) for how in ("difference", "ratio")]
    assert_close([table["estimate"][0] for table in tables], R["effects"]["estimate"])
    assert_close([table["std_error"][0] for table in tables], R["effects"]["se"])
    assert_close(health().effects("agecat")["std_error"], R["slope_se"])


def test_average_predictions_are_the_surveys_own_means():
    means = health().effects(measure="prediction", by="race")
    assert_close(
        [means["estimate"], means["std_error"]], [R["means"]["estimate"], R["means"]["se"]]
    )
    assert_close(health().effects(measure="prediction")["std_error"], R["means"]["overall_se"])


def test_a_slope_is_the_limit_of_differences_with_several_categories():
    fit = om.multinomial(
        "stype ~ fine",
        dataset("apistrat").with_columns(fine=1e4 * pl.col("meals")),
        survey=STRATIFIED,
    )
    slope, step = (fit.effects("fine", how, by="sch.wide") for how in ("slope", "difference"))
    assert_close(slope["std_error"], step["std_error"], 1e-4)


def test_ordinal():
    formula = "cut(api00, c(0, 600, 750, 1000)) ~ I(ell / 10) + I(mobility / 10)"
    fit = om.ordinal(formula, dataset("apistrat"), survey=STRATIFIED)
    assert_close([fit.coef, fit.se], [R["ordinal"]["coef"], R["ordinal"]["se"]], 1e-5)


def factors(name, psu):
    return np.array(R[name]["factors"])[[R[name]["psu"].index(label) for label in psu]]


@pytest.mark.parametrize(
    ("method", "formula", "options"), [("jk1", TARGET, {}), ("bootstrap", SCORE, GAUSSIAN)]
)
def test_replicates_as_a_matrix_or_as_columns(method, formula, options):
    rows = dataset("apiclus1")
    matrix = factors(method, rows["dnum"])
    rows = rows.with_columns(
        pl.col("pw").mul(own).alias(f"pw{k}") for k, own in enumerate(map(pl.Series, matrix.T))
    )
    for given in {"replicates": matrix, "combined": False}, {"replicates": "pw*"}:
        survey = om.Survey("pw", method=method, **given)
        assert_agrees(om.glm(formula, rows, survey=survey, **options), R[method])


def test_the_stratified_jackknife():
    rows = dataset("nhanes")
    matrix = factors("jkn", 10 * rows["SDMVSTRA"] + rows["SDMVPSU"])
    given = {"weights": "WTMEC2YR", "replicates": matrix, "combined": False, "mse": True}
    survey = om.Survey(**given, method="jkn", scale=R["jkn"]["scale"])
    assert_agrees(om.glm(CHOLESTEROL, rows, survey=survey), R["jkn"])
    with pytest.raises(om.DataError, match="this jackknife is stratified"):
        om.glm(CHOLESTEROL, rows, survey=om.Survey(**given, method="jackknife"))


@pytest.mark.parametrize("method", ["brr", "fay", "sdr", "jk2"])
def test_half_samples(method):
    halves = np.array(R["scd"]["halves"])
    matrix = halves if method == "brr" else 0.3 + 0.7 * halves
    survey = om.Survey(replicates=matrix, method=method, fay=0.3 if method == "fay" else None)
    fit = om.glm("alive ~ arrests", R["scd"]["data"], "poisson", survey=survey)
    assert_agrees(fit, R["scd"][method])


def test_a_multinomial_jackknife():
    rows = dataset("apiclus1")
    survey = om.Survey("pw", replicates=factors("jk1", rows["dnum"]), method="jk1", combined=False)
    fit = om.multinomial("stype ~ I(meals / 10)", rows, survey=survey)
    assert_close([fit.coef, fit.se], [R["multinomial"]["coef"], R["multinomial"]["se"]], 1e-5)
