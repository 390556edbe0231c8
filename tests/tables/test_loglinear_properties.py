import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from table_cases import R, fit_of

import oddsmith as om


@pytest.mark.parametrize("seed", range(25))
def test_a_logit_model_agrees_with_its_loglinear_one(seed):
    random = np.random.default_rng(seed)
    counts = random.poisson(random.choice([1.5, 20]), (3, 2, 4)).astype(float)
    counts[1, seed % 2, 2] = np.nan if seed % 3 == 0 else 1
    fit = om.loglinear(
        random.choice(["[A][B][C]", "[AB][C]", "[AB][BC]", "~ .^2", "[ABC]"]), counts
    )
    if seed % 4 == 0:
        fit = fit.linear_by_linear("B", "C", {"C": [1, 2, 5, 9]})
    logit = fit.logit("B", event=1 + seed % 2)
    assert logit.agrees
    assert logit.fit.df_resid == logit.loglinear.df_resid
    assert logit.fit.deviance == pytest.approx(logit.loglinear.deviance, abs=1e-6)


@pytest.mark.parametrize("table", R["random"][:10])
def test_logit_models_agree_in_sparse_tables(table):
    fit = fit_of(table, "~ .^2")
    assert [fit.logit(name).agrees for name in fit.levels] == [True] * 3


@pytest.mark.parametrize("table", R["random"][:15])
def test_odds_ratios_are_those_of_the_fitted_counts(table):
    fit = fit_of(table, "[ABC]")
    with np.errstate(all="ignore"):
        logs = np.diff(np.diff(np.log(fit.observed), axis=0), axis=2).transpose(1, 0, 2)
        wanted = np.exp(logs).ravel()
    found = fit.odds_ratios("A", "C")
    np.testing.assert_allclose(found["estimate"], wanted, rtol=1e-6)
    assert np.array_equal(np.isfinite(found["std_error"]), np.isfinite(logs.ravel()))


def test_a_large_term_gives_woolfs_errors():
    counts = np.random.default_rng(0).poisson(30, (25, 20))
    found = om.loglinear("[AB]", counts).odds_ratios("A", "B", "reference")
    variance = 1 / counts[1:, 1:] + 1 / counts[:1, 1:] + 1 / counts[1:, :1] + 1 / counts[0, 0]
    np.testing.assert_allclose(found["std_error"], np.sqrt(variance).ravel(), rtol=1e-6)


def test_a_common_odds_ratio_survives_an_empty_margin():
    counts = np.array([[[9, 0, 7], [4, 0, 3]], [[3, 5, 6], [8, 2, 9]]])
    found, wanted = (
        om.loglinear("~ .^2", c).odds_ratios("A", "B") for c in (counts, counts[..., ::2])
    )
    assert found.to_dicts()[0] == pytest.approx(wanted.to_dicts()[0])


def test_nested_tests_count_only_what_the_data_can_test():
    counts = np.random.default_rng(0).poisson(9, (2, 2, 5))
    counts[0, 0] = 0
    # This is the test of independence in the 2 x 2 margin, whatever zero it holds.
    small, large = om.loglinear("[A][B][C]", counts), om.loglinear("[AB][C]", counts)
    assert (small.df_resid - large.df_resid, om.compare(small, large)["df"][1]) == (5, 1)
    # With no one in a cell of [AB], no stratum has an odds ratio.
    assert om.loglinear("[ABC]", counts).anova()["df"].tolist() == [0]
    path = om.select(om.loglinear("[ABC]", counts), criterion="test").path
    assert (path["term"][1], path["df"][1]) == ("A:B:C", 0)


def test_tests_have_their_size_and_intervals_their_coverage():
    random = np.random.default_rng(1)
    means = np.array([[[30, 12, 20], [15, 18, 8]], [[10, 9, 25], [10, 27, 20]]])  # a ratio of 2
    rejected, covered = [], []
    for counts in random.poisson(means, (400, *means.shape)):
        fit, strata = om.loglinear("~ .^2", counts), om.stratified(counts)
        ratio = fit.odds_ratios("A", "B")
        rejected.append([fit.p_value < 0.05, strata.tarone["p_value"] < 0.05])
        limits = [(ratio["conf_low"][0], ratio["conf_high"][0]), strata.interval]
        covered.append([low < 2 < high for low, high in limits])
    assert np.mean(rejected, axis=0) == pytest.approx(0.05, abs=0.03)
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("[A][B]", "independence: A and B are independent"),
        ("[AB][C]", "joint independence: (A, B) and C are independent"),
        ("[AC][BC]", "conditional independence: A and B are independent given C"),
        ("[ABC][BCD]", "A and D are independent given B and C"),
        (
            "[AB][BC][CD]",
            "A and C are independent given the other variables; so are A and D, B and D",
        ),
        ("~ .^2", "homogeneous association"),
        ("~ .^2 + A:B:D", "odds ratios vary through A:B:D"),
    ],
)
def test_structure_in_words(model, words):
    assert words in " ".join(str(om.loglinear(model, np.full((2, 2, 2, 2), 9))).split())


def test_expected_count_rule():
    # Equal rows are their own expected counts: a fifth of them under 5 is allowed, and no more.
    for row, suffice in [([4, 9, 9, 9, 9], True), ([4, 4, 9, 9, 9], False)]:
        fit = om.loglinear("[A][B]", [row, row])
        assert json.loads(fit.to_json())["expected_counts_suffice"] is suffice
        assert ("too small" in str(fit)) is not suffice


def test_mosaic_areas_follow_counts_and_shades_follow_residuals():
    fit, given = (
        fit_of("titanic", "[Class Sex Age][Survived]"),
        Figure(layout="constrained").subplots(),
    )
    assert fit.plot(ax=given) is given
    tiles, rings = given.collections
    areas = np.array([np.ptp(path.vertices, axis=0).prod() for path in tiles.get_paths()])
    seen = fit.observed > 0
    np.testing.assert_allclose(areas / areas.sum(), fit.observed[seen] / fit.nobs)
    np.testing.assert_allclose(tiles.get_array(), fit.residuals()[seen])
    assert len(rings.get_offsets()) == np.sum(~seen)


def test_labels_stay_text(tmp_path):
    axes = {"<b>$x^$": ["$\\nosuch$", "<i>"], "fitted": ["=1+1", "b"]}
    fit = om.loglinear("~ .", [[3, 4], [5, 9]], axes=axes)
    fit.plot("fitted", ax=Figure().subplots()).figure.savefig(tmp_path / "mosaic.png")
    assert "<i>" not in fit.to_html() + fit.table().to_html()
    assert "'=1+1" in fit.to_csv()
    assert fit["fitted_input"].tolist() == ["=1+1", "b"] * 2
