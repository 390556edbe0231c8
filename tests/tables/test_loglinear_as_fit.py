"""What a log-linear model has from being a fit: saving, the shared analyses and the report."""

import html
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import assert_close
from table_cases import BERKELEY, R, fit_of

import oddsmith as om
from oddsmith.storage.model_file import _checksum

SPARSE = np.array([[[9, 0, 7], [4, 0, 3]], [[3, 5, 6], [8, 2, 9]]])


def scored():
    fit = fit_of("status", "[O][D]", structural="origin == destination")
    return fit.linear_by_linear("origin", "destination", {"origin": np.arange(1, 9) ** 2})


@pytest.mark.parametrize(
    "make",
    [
        scored,
        lambda: om.loglinear("[AD][GD]", BERKELEY, levels={"admit": ["rejected", "admitted"]}),
        lambda: om.loglinear("~ .^2", SPARSE),
        lambda: om.loglinear("[ABC]", SPARSE),
    ],
)
def test_a_saved_model_opens_whole(make, tmp_path):
    fit = make()
    fit.save(path := tmp_path / "model.json")
    loaded, pair = om.load(path), list(fit.levels)[:2]
    assert (str(loaded), loaded.to_json()) == (str(fit), fit.to_json())
    assert str(loaded.anova()) == str(fit.anova())
    assert str(loaded.odds_ratios(*pair)) == str(fit.odds_ratios(*pair))
    assert str(om.compare(loaded, fit)) == str(om.compare(fit, fit))


def test_a_saved_model_keeps_the_order_and_scores_of_its_levels(tmp_path):
    axes = {"dose": [0, 1, 5], "ill": ["no", "yes"]}
    fit = om.loglinear("~ .", [[9, 2], [7, 5], [3, 8]], axes=axes)
    fit.save(path := tmp_path / "model.json")
    found, wanted = (each.linear_by_linear("dose", "ill") for each in (om.load(path), fit))
    assert str(found) + str(found.logit("ill")) == str(wanted) + str(wanted.logit("ill"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["counts"].pop(),
        lambda saved: saved["counts"].__setitem__(1, -1),
        lambda saved: saved["axes"][0]["levels"].__setitem__(0, "2"),
        lambda saved: saved["axes"][0]["ranks"].pop(),
        lambda saved: saved["axes"].clear(),
        lambda saved: saved["structure"]["margins"].append(["other"]),
        lambda saved: saved["structure"]["linear"][0][0][1].pop(),
        lambda saved: saved["structure"]["linear"][0].pop(),
    ],
)
def test_a_saved_model_whose_parts_disagree_is_refused(damage, tmp_path):
    scored().save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())

    def open_again():
        path.write_text(json.dumps(content | {"sha256": _checksum(content["model"])}))
        return om.load(path)

    assert open_again().deviance == scored().deviance
    damage(content["model"]["details"])
    with pytest.raises(om.ModelFileError, match="damaged"):
        open_again()


def test_the_shared_tests_and_intervals_are_those_of_the_equivalent_logit_model():
    fit = fit_of("berkeley", "[AG][AD][GD]")
    logit, case = fit.logit("Admit", "Rejected").fit, R["logits"]["berkeley"]
    wald = fit.test("Admit:Gender", "wald")
    assert_close(wald["statistic"], [(case["estimate"][1] / case["std_error"][1]) ** 2])
    found, wanted = fit.confint(terms="Admit:Gender"), logit.confint(terms="Gender")
    for limit in ("conf_low", "conf_high"):
        assert_close(found[limit], wanted[limit], 1e-5)
    assert_close(fit.anova(2)["statistic"][3:], fit.anova()["statistic"])


def test_the_score_test_of_independence_is_pearsons():
    small, large = fit_of("hair", "[H][E]"), fit_of("hair", "[HE]")
    assert om.compare(small, large, test="score")["statistic"][1] == pytest.approx(small.pearson)


def test_a_saturated_model_is_compared_without_fitting_its_coefficients():
    counts = np.random.default_rng(0).poisson(9, (300, 300))
    small, large = (om.loglinear(model, counts) for model in ("[A][B]", "[AB]"))
    assert om.compare(small, large)["df"][1] == 299**2
    assert "poisson" not in vars(large._model)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.effects(),
        lambda fit: fit.with_cov("HC0"),
        lambda fit: fit.confint("bootstrap"),
        lambda fit: fit.performance(),
        lambda fit: fit.misspecification(),
        lambda fit: fit.plot("curve", ax=Figure().subplots()),
    ],
)
def test_cells_are_not_taken_for_a_sample(call):
    with pytest.raises(om.OddsmithError, match="cells of a table"):
        call(fit_of("berkeley", "[AG][AD][GD]"))


def test_the_report_has_the_mosaic_and_a_script_that_gives_the_model(tmp_path):
    fit = scored()
    fit.report(path := tmp_path / "report.html")
    page = html.unescape(path.read_text("utf-8"))
    assert f'alt="Linear-by-linear association: {fit.formula}' in page
    script = re.search(r"import oddsmith.*?(?=fit\.report)", page, re.DOTALL)[0]
    names = {"data": fit.to_polars().rename({"observed": "count"})}
    exec(script, names)
    assert_close(names["fit"].coef.values, fit.coef.values)
