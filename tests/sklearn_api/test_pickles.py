import pickle

import numpy as np
import pytest
from support import assert_close

import oddsmith as om
from oddsmith.sklearn import GLMClassifier, GLMRegressor

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.sklearn.SeparationWarning")


def cases(n):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3))
    noisy = X[:, 0] + random.logistic(size=n)
    return X, {
        "two classes": (GLMClassifier(cov="HC1"), noisy > 0),
        "three classes": (GLMClassifier(), np.digitize(noisy, [-1, 1])),
        "separated": (GLMClassifier(), X[:, 0] + X[:, 1] > 0),
        "three separated": (GLMClassifier(), np.digitize(X[:, 0], [-0.5, 0.5])),
        "counts": (GLMRegressor("negative_binomial"), np.floor(np.exp(noisy / 3))),
    }


@pytest.mark.parametrize("name", cases(5)[1])
def test_a_pickle_predicts_the_same_and_holds_no_rows(name):
    sizes = []
    for n in (100, 1000):
        X, models = cases(n)
        model, y = models[name]
        model.fit(X, y, sample_weight=1 + np.arange(n) % 3)
        sizes.append(len(stored := pickle.dumps(model)))
        shipped = pickle.loads(pickle.dumps(pickle.loads(stored)))
        method = "predict_proba" if hasattr(model, "classes_") else "predict"
        assert np.array_equal(getattr(shipped, method)(X), getattr(model, method)(X))
        assert_close(np.asarray(shipped.fit_.coef), np.asarray(model.fit_.coef))
        assert shipped.fit_.aic == model.fit_.aic and str(shipped.fit_)
        # Like a saved model, it has each column's range.
        inner = X[(X.min(axis=0) < X) & (X.max(axis=0) > X)]
        assert not any(v.tobytes() in stored or v.byteswap().tobytes() in stored for v in inner)
    assert sizes[1] < sizes[0] + 100
    with pytest.raises(om.OddsmithError, match="needs the data"):
        shipped.fit_.iterations()
    assert model.fit_._model.require_data("The original")


def test_a_pickle_keeps_the_rows_if_asked():
    X, models = cases(100)
    model = GLMClassifier(pickle_data=True).fit(X, models["two classes"][1])
    assert str(pickle.loads(pickle.dumps(model)).fit_.anova()) == str(model.fit_.anova())


def test_a_pickle_keeps_the_mean_that_stands_in_for_an_infinite_one():
    model = GLMRegressor("gamma").fit([[1], [2], [3], [4]], [1.0, 1.5, 2.0, 6.0])
    shipped = pickle.loads(pickle.dumps(model))
    with pytest.warns(om.OddsmithWarning):
        assert shipped.predict([[50]]) == pytest.approx(model.predict([[4]]))
    with pytest.warns(om.OddsmithWarning):
        refitted = shipped.fit([[1], [2], [3], [4]], [10.0, 15.0, 20.0, 60.0]).predict([[50]])
    assert refitted == pytest.approx(10 * model.predict([[4]]))
