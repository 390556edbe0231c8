import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from support import assert_close, dataset

import oddsmith as om
from oddsmith.sklearn import GLMClassifier, GLMRegressor
from oddsmith.solve import linear_programs
from oddsmith.solve.recession_cone import RecessionCone

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.sklearn.SeparationWarning")
BIRTHS = dataset("birthwt").to_pandas()
X, WEIGHTS = BIRTHS[["age", "lwt", "smoke"]], 0.5 + BIRTHS["ui"].to_numpy() + np.arange(189) % 3
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}
NO_PENALTY = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}


@pytest.mark.parametrize(
    "estimator",
    [
        GLMClassifier(),
        GLMClassifier("cloglog"),
        GLMRegressor(),
        GLMRegressor("poisson"),
        GLMClassifier(penalty="ridge", strength=0.01),
        GLMRegressor(penalty="lasso", strength=0.01),
    ],
    ids=str,
)
def test_scikit_learns_own_checks(estimator):
    if version("scikit-learn").startswith("1.6.") and estimator.link == "cloglog":
        pytest.skip("1.6 gives a binary classifier other labels with weights than with repeats")
    results = check_estimator(estimator, on_skip=None)
    # That one runs only if SciPy was imported with SCIPY_ARRAY_API=1.
    others = {r["check_name"] for r in results if r["status"] != "passed"}
    assert len(results) > 50 and others <= {"check_array_api_input"}


@pytest.mark.parametrize("response", ["low", "race"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_classifier_agrees_with_scikit_learns(response, fit_intercept):
    ours = GLMClassifier(fit_intercept=fit_intercept).fit(X, BIRTHS[response], WEIGHTS)
    theirs = LogisticRegression(**NO_PENALTY, fit_intercept=fit_intercept, **TIGHT)
    theirs.fit(X, BIRTHS[response], WEIGHTS)
    assert_close(ours.coef_, theirs.coef_)
    assert_close(ours.intercept_, theirs.intercept_)
    assert_close(ours.predict_proba(X), theirs.predict_proba(X))
    assert (ours.predict(X) == theirs.predict(X)).all()


def test_the_regressor_agrees_with_scikit_learns():
    y = BIRTHS["ftv"]
    ours = GLMRegressor("poisson").fit(X, y, WEIGHTS)
    theirs = PoissonRegressor(alpha=0, **TIGHT).fit(X, y, WEIGHTS)
    assert_close(ours.predict(X), theirs.predict(X))
    assert_close(ours.score(X, y, WEIGHTS), theirs.score(X, y, WEIGHTS))
    linear = GLMRegressor().fit(X, y)
    assert_close(linear.score(X, y, WEIGHTS), r2_score(y, linear.predict(X), sample_weight=WEIGHTS))


def test_the_whole_fit_is_there():
    labels = BIRTHS["low"].map({0: "usual", 1: "light"})
    model = GLMClassifier(cov="HC3").fit(X, labels)
    wanted = om.glm("low == 0 ~ age + lwt + smoke", BIRTHS, cov="HC3")
    assert model.fit_.names == wanted.names and "y = usual" in str(model.fit_)
    assert_close(model.fit_.anova()["p_value"], wanted.anova()["p_value"])
    assert_close(model.fit_.predict(X), model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("response", ["low", "race"])
def test_pipelines_and_cross_validation_with_weights(response):
    def scores(last, **encoding):
        columns = make_column_transformer(
            (OneHotEncoder(**encoding), ["smoke", "ui"]),
            (StandardScaler(), ["age", "lwt"]),
            sparse_threshold=1,
        )
        pipeline = make_pipeline(columns, last)
        weights = {f"{pipeline.steps[-1][0]}__sample_weight": WEIGHTS}
        found = cross_validate(
            pipeline, BIRTHS, BIRTHS[response], scoring="neg_log_loss", params=weights
        )
        return found["test_score"]

    wanted = scores(LogisticRegression(**NO_PENALTY, **TIGHT), drop="first")
    assert_close(scores(GLMClassifier()), wanted)


def test_a_search_over_links():
    search = GridSearchCV(GLMClassifier(), {"link": ["logit", "probit"]}, error_score="raise")
    best = search.fit(X, BIRTHS["low"], sample_weight=WEIGHTS).best_estimator_
    assert best.fit_.link.name == best.link


@pytest.mark.parametrize("seed", range(4))
def test_wholly_separated_classes_get_the_widest_margin(seed):
    random = np.random.default_rng(seed)
    z = StandardScaler().fit_transform(random.normal(size=(40, 3)))
    x, y = z * [1e-4, 1, 1e5] + [0, 2000, 0], z @ random.normal(size=3) > 0.3
    model, widest = GLMClassifier().fit(x, y), SVC(C=1e9, kernel="linear", tol=1e-9).fit(z, y)
    assert model.fit_.status == "separated"
    assert_close(model.predict_proba(x)[:, 1], y, atol=1.001e-8)
    assert_close(
        model.decision_function(x) / np.log(1e8 / 0.5), widest.decision_function(z), 0, 0.01
    )


@pytest.mark.parametrize("gap", [1.0, 1e-4, 1e-7])
def test_the_divide_is_midway_however_thin_the_gap(gap):
    x = np.array([[-3], [-2], [1], [1 + gap], [50]])
    model = GLMClassifier().fit(x, [0, 0, 0, 1, 1])
    assert_close(model.predict_proba([[1 + gap / 2], [-1e9], [1e9]])[:, 1], [0.5, 0, 1], atol=1e-5)
    assert np.isfinite(model.predict_log_proba([[-1e9], [1e9]])).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_partly_separated_classes_get_the_fits_own_limits(link):
    data = dataset("endometrial")
    x, model = data.drop("HG"), GLMClassifier(link)
    found = model.fit(x, data["HG"]).predict_proba(x)[:, 1]
    assert model.fit_.coef["NV"] == np.inf and np.isfinite(model.coef_).all()
    assert_close(found, model.fit_.predict(), atol=1e-8)
    assert (model.predict(x) == (found > 0.5)).all()


def test_one_class_of_three_is_separated():
    random = np.random.default_rng(1)
    y = np.arange(90) % 3
    x = random.normal(size=(90, 2)) + 10 * (y == 0)[:, None]
    model, renamed = GLMClassifier().fit(x, y), GLMClassifier().fit(x, 2 - y)
    assert_close(model.predict_proba(x), model.fit_.predict(), atol=1e-8)
    between = random.uniform(0, 10, (50, 2))
    assert_close(model.predict_proba(between), renamed.predict_proba(between)[:, ::-1], atol=1e-6)


def test_wide_classes_are_separated_without_a_linear_program(monkeypatch):
    monkeypatch.delattr(linear_programs, "_solve")
    monkeypatch.delattr(RecessionCone, "_implied")
    x, y = load_digits(n_class=4, return_X_y=True)
    model = GLMClassifier().fit(x[:300], y[:300])
    assert model.fit_.status == "separated" and model.score(x[:300], y[:300]) == 1
    assert model.score(x[300:], y[300:]) > 0.9


def test_a_group_with_no_counts_and_a_column_with_no_values():
    x = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]])
    model = GLMRegressor("poisson").fit(csr_array(x), [0, 0, 3, 5])
    assert_close(model.predict(x), [0, 0, 4, 4], atol=3e-8)
    assert model.coef_[2] == 0


def test_a_mean_beyond_the_links_range_is_finite():
    model = GLMRegressor("gamma").fit([[1], [2], [3], [4]], [1, 1.5, 2, 5])
    with pytest.warns(om.OddsmithWarning, match="no finite mean"):
        assert model.predict([[100]]) == model.fit_.predict().max()


def test_any_column_name_will_do():
    names = ["y", "Intercept", "a b`c"]
    model = GLMRegressor().fit(X.set_axis(names, axis=1), BIRTHS["bwt"])
    assert_close(model.coef_, GLMRegressor().fit(X, BIRTHS["bwt"]).coef_)
    assert len(set(model.fit_.names)) == 4


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (GLMClassifier(), [1, 1, 1], None, "one class"),
        (GLMClassifier(), [0, 1, 1], [1, -1, 1], "negative"),
        (GLMClassifier("probit"), [0, 1, 2], None, "Only binary"),
        (GLMRegressor("poisson"), [0, -1, 2], None, "row 2"),
        (GLMRegressor("poison"), [0, 1, 2], None, "Unknown family"),
    ],
)
def test_bad_input(model, y, weights, message):
    with pytest.raises(ValueError, match=message) as caught:
        model.fit([[1], [2], [3]], y, weights)
    assert isinstance(caught.value, om.OddsmithError)


def test_a_missing_extra_gives_the_command():
    code = "import sys; sys.modules['sklearn'] = None; import oddsmith.sklearn"
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert found.stderr.strip().endswith("needs scikit-learn: pip install scikit-learn")
