"""Selection and the bootstrap for several categories. See reference/category_selection.R."""

import numpy as np
import polars as pl
import pytest
from support import assert_close, dataset, fixture

import oddsmith as om

R = fixture("category_selection")
FAMILIES = ["multinomial", "ordinal"]


def tenants(family, formula):
    housing = dataset("housing").cast({"Sat": pl.Enum(["Low", "Medium", "High"])})
    return om.glm(formula, housing, family, frequency="Freq")


@pytest.mark.parametrize("family", FAMILIES)
def test_stepwise_selection_against_r(family):
    full = tenants(family, "Sat ~ Infl * Type * Cont")
    chosen = om.select(full)
    assert chosen.formula == "Sat ~ " + " + ".join(R[family]["terms"])
    assert_close(chosen.path["aic"], R[family]["aic"])
    assert type(chosen.fit) is type(full)
    assert_close(chosen.fit.aic, R[family]["aic"][-1])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_step_by_tests_is_a_row_of_the_anova(family):
    full = tenants(family, "Sat ~ Infl * Cont + Type")
    step = om.select(full, criterion="test").path.to_dicts()[1]
    wanted = full.anova().to_dicts()[-1]
    assert (step["term"], step["df"]) == ("Infl:Cont", wanted["df"])
    assert_close(step["statistic"], wanted["statistic"])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bootstrap_takes_percentiles_of_fits_to_resampled_rows(family):
    random = np.random.default_rng(3)
    x = random.normal(size=150)
    y = np.digitize(x + random.logistic(size=150), [-0.7, 0.7])
    found = om.glm("y ~ x", {"x": x, "y": y}, family).confint("bootstrap", replicates=39, seed=5)
    rows = (np.random.default_rng([5, k]).integers(150, size=150) for k in range(39))
    draws = [om.glm("y ~ x", {"x": x[k], "y": y[k]}, family).coef.values for k in rows]
    assert_close(found["conf_low"], np.min(draws, axis=0))
    assert_close(found["conf_high"], np.max(draws, axis=0))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_resample_without_a_category_has_no_estimate(family):
    data = {"x": np.sin(np.arange(41.0)), "y": [0, 2] * 20 + [1]}
    found = om.glm("y ~ x", data, family).confint("bootstrap", replicates=39)
    assert np.all(found["conf_low"] == -np.inf) and np.all(found["conf_high"] == np.inf)
    assert "does not exist" in " ".join(found.notes)
