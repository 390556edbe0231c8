"""One row is scored without arrays, and gets what it would get among others."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scoring_cases import MODELS, fitted, new_rows, predicted, rows

import oddsmith as om
from oddsmith.prediction.scoring.one_row import score_one_row


@pytest.mark.parametrize("name", MODELS)
def test_one_row_gets_the_same_prediction(name):
    fit = fitted(name)
    new = new_rows().drop("day", "moment").cast({"narrow": float})
    # Dates, and numbers that are written as text, go the usual way.
    is_left_out = "day" in MODELS[name][0] or "as.numeric(digits)" in name
    for scale in fit._model.predictor.scales:
        found = [score_one_row(fit._model, row, scale) for row in new.iter_rows(named=True)]
        scored = [k for k, value in enumerate(found) if value is not None]
        assert not scored if is_left_out else len(scored) > 20
        if scored:
            wanted = predicted(fit, new, scale=scale)[scored]
            found = np.concatenate([found[k] for k in scored])
            np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["probit", "multinomial"])
def test_each_form_of_one_row(name):
    fit, frame = fitted(name), rows().select("x", "g", "day")
    wanted, row = fit.predict(frame[:2])[:1], frame.drop("day").row(0, named=True)
    forms = [row, {k: [v] for k, v in row.items()}, frame[:1], pd.DataFrame([row])]
    for form in forms:
        assert score_one_row(fit._model, form, "response") is not None
        np.testing.assert_allclose(fit.predict(form), wanted, rtol=1e-12, strict=True)


def test_any_other_row_gets_the_usual_errors_and_answers():
    fit = fitted("probit")
    for row, message in [
        ({"x": 1, "g": "z"}, "has not seen"),
        ({"g": "a"}, "'x'"),
        ({"x": "1", "g": "a"}, "held numbers"),
        ({"x": np.inf, "g": "a"}, "inf"),
    ]:
        with pytest.raises(om.OddsmithError, match=message):
            fit.predict(row)
    assert np.isnan(fit.predict({"x": None, "g": "a"})).all()
    assert len(fit.predict({"x": 1, "g": "a", "unused": [1, 2]})) == 2


def test_a_fit_that_has_scored_can_be_pickled():
    fit, row = om.glm("binary ~ x", rows()), {"x": 2.0}
    wanted = fit.predict(row)
    again = pickle.loads(pickle.dumps(fit))
    assert score_one_row(again._model, row, "response") == wanted
