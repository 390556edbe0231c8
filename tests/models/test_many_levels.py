"""Ordinary models with factors of hundreds or thousands of levels."""

import json

import numpy as np
import polars as pl
import pytest
from support import REFERENCE, assert_close

import oddsmith as om
from oddsmith.inference.level_profiles import level_limits
from oddsmith.solve import starting_values

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
# The 95% point of chi-squared on 1 df.
CUT_OFF = 3.841458820694124


def levels(*sizes, n, seed=0, base=0.0):
    rng = np.random.default_rng(seed)
    rows = {"x": 50 + rng.normal(size=n), "w": rng.uniform(0.5, 2, n)}
    eta = base + 0.2 * (rows["x"] - 50)
    for name, size in zip("gh", sizes, strict=False):
        codes = rng.permutation(np.arange(n) % size)
        rows[name], eta = [f"L{k:04}" for k in codes], eta + rng.normal(0, 0.3, size)[codes]
    rows |= {"count": rng.poisson(np.exp(eta)), "yes": 1 * (rng.logistic(size=n) < eta)}
    return pl.DataFrame(rows | {"amount": rng.gamma(3, np.exp(eta) / 3)})


def with_reference_of_zeros(rows):
    return rows.with_columns(count=pl.col("count") * (pl.col("g") != "L0000"))


@pytest.mark.parametrize(
    ("formula", "options", "rows"),
    [
        ("yes ~ x + g", {}, levels(450, n=13_500)),
        ("count ~ x + g + h", {"family": "poisson"}, levels(450, 41, n=9000)),
        ("yes ~ g", {}, levels(450, n=13_500)),
        ("yes ~ g + x", {"link": "probit"}, levels(450, n=13_500)),
        ("amount ~ x + g", {"family": "gamma", "link": "log", "weights": "w"}, levels(450, n=9000)),
        ("count ~ x + g", {"family": "poisson", "exposure": "w"}, levels(450, n=13_500, base=-2.5)),
        ("count ~ x + g", {"family": "poisson"}, with_reference_of_zeros(levels(450, n=9000))),
    ],
)
def test_the_limits_of_all_levels_are_those_of_refits(formula, options, rows):
    fit = om.glm(formula, rows, **options)
    table, coef = fit.confint(), np.asarray(fit.coef)
    own = np.flatnonzero([name.startswith("g[") for name in fit.names])
    quick = level_limits(fit._model.likelihood(""), own, CUT_OFF * fit.dispersion)
    assert np.isfinite(quick).any(axis=0).mean() > 0.9
    for k in (own[0], own[coef[own].argmin()], own[coef[own].argmax()]):
        alone = fit.confint(terms=fit.names[k])
        for side in ("conf_low", "conf_high"):
            assert table[side][k] == pytest.approx(alone[side][0], abs=2e-6)


def test_a_level_held_at_its_limit_raises_the_deviance_by_the_cut_off():
    rows = levels(450, 4, n=13_500, base=-2.5)
    fit = om.glm("count ~ x + h + g", rows, "poisson")
    table, coef = fit.confint(), np.asarray(fit.coef)
    for k in (np.flatnonzero(np.isinf(coef))[0], np.flatnonzero(np.isfinite(coef))[-1]):
        is_level = pl.col("g") == fit.names[k][2:-1]
        merged = pl.when(is_level).then(pl.lit("L0000")).otherwise("g")
        held = rows.with_columns(g=merged, held=is_level * table["conf_high"][k])
        refit = om.glm("count ~ x + h + g", held, "poisson", offset="held")
        assert refit.deviance - fit.deviance == pytest.approx(CUT_OFF, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "base"),
    [
        ("count ~ x + g + h", 0.0),
        ("count ~ x + g + h", -1.5),
        ("count ~ x + I(2 * x) + g + h", 0.0),
    ],
)
def test_two_large_factors_give_the_fit_that_absorbs_them(formula, base):
    rows = levels(700, 520, n=8000, base=base)
    fit, absorbed = (om.glm(each, rows, "poisson") for each in (formula, "count ~ x | g + h"))
    assert starting_values.first_order_pays(fit._model.data[1].problem) or base
    assert_close([fit.coef["x"], fit.se["x"]], [absorbed.coef["x"], absorbed.se["x"]])
    assert_close(fit.predict(), absorbed.predict(), 1e-6, 1e-9)


@pytest.mark.parametrize(
    ("formula", "options", "form", "megabytes"),
    [
        ("count ~ x + g + h", {}, "information", 0.5),
        ("count ~ x + I(x + 1e-7 * w) + I(h == 'L0100') + g + h", {}, "information", 0.5),
        ("count ~ x + g", {"cov": "HC0"}, "packed", 6),
    ],
)
def test_a_large_covariance_is_saved_small_and_whole(formula, options, form, megabytes, tmp_path):
    rows, path = levels(700, 520, n=8000, base=-0.7), tmp_path / "model.json"
    fit = opened = om.glm(formula, rows, "poisson", **options)
    for _ in range(2):
        opened.save(path)
        saved = json.loads(path.read_text())["model"]["record"]["estimates"]["covariance_root"]
        assert saved["type"] == form and path.stat().st_size < megabytes * 1e6
        opened = om.load(path)
    assert_close([opened.coef, opened.se], [fit.coef, fit.se], 1e-9)
    found, wanted = (each.predict(rows[:50], interval="confidence") for each in (opened, fit))
    for column in wanted:
        assert_close(found[column], wanted[column], 1e-9)
    assert str(opened) == str(fit)


@pytest.mark.parametrize("form", ["information", "packed"])
def test_the_compact_forms_of_version_2_keep_opening(form):
    """Both files hold y ~ x + factor(g), for a Poisson fit to these rows."""
    place = np.arange(3000)
    g, x = place % 300, place % 7
    design = np.column_stack([np.ones(3000), x, g[:, None] == np.arange(1, 300)])
    fit = om.load(REFERENCE / "version_2" / "compact" / f"{form}.json")
    means = np.exp(design @ np.asarray(fit.coef))
    assert_close(design.T @ means, design.T @ (place % 11))
    assert_close(fit.se, np.sqrt(np.linalg.inv(design.T * means @ design).diagonal()))


def test_a_long_summary_keeps_its_short_terms():
    fit = om.glm("count ~ g + x + h", levels(600, 30, n=6000, base=1), "poisson")
    shown = [line.split()[0] for line in str(fit).splitlines() if line]
    assert {"Intercept", "x", "g[L0010]", "h[L0029]"} <= set(shown) and "g[L0011]" not in shown
    assert "599 coefficients of g" in " ".join(str(fit).split())
    assert len(fit.table()) == len(json.loads(fit.to_json())["coefficients"]) == 630
