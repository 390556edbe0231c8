import numpy as np
import pytest

import oddsmith as om


def fit(term, levels):
    return om.glm(f"y ~ {term}", {"y": [1, 2, 4] * 2, "f": levels * 2}, "poisson")


@pytest.mark.parametrize(
    ("term", "levels", "baseline"),
    [
        ("relevel(f, ref=2)", ["a", "b", "c"], 2),
        ("relevel(factor(f), 2)", [1, 2, 3], 2),
        ("relevel(factor(f), 3)", [10, 20, 30], 4),
        ("relevel(factor(f), 30)", [10, 20, 30], 4),
        ("relevel(factor(f), '2')", [0, 1, 2], 4),
        ("relevel(relevel(f, 'c'), 2)", ["a", "b", "c"], 1),
        ("C(f, ref=2)", [0, 1, 2], 4),
    ],
)
def test_reference(term, levels, baseline):
    model = fit(term, levels)
    assert np.exp(model.coef["Intercept"]) == pytest.approx(baseline)
    np.testing.assert_allclose(model.predict({"f": levels[1:]}), [2, 4])


def test_a_number_with_two_readings_is_refused():
    with pytest.raises(om.FormulaError, match='Write ref="1" or ref="2"'):
        fit("relevel(factor(f), ref=2)", [0, 1, 2])
