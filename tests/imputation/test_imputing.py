"""The imputations themselves: their types, their distributions, and awkward data."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import oddsmith as om
from oddsmith.execution.threads import computing
from oddsmith.imputation.categorical import BaselineLogits, CumulativeLogits
from oddsmith.imputation.linear import match


def with_gaps(rng, values, share=0.25):
    return pd.Series(values).mask(rng.random(len(values)) < share)


def frame(n=120, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    grade = pd.cut(z + rng.normal(size=n), [-9, -1, 0, 1, 9], labels=["low", "mid", "high", "top"])
    columns = {
        "x": (z + rng.normal(size=n)).astype("float32"),
        "count": pd.array(rng.poisson(np.exp(1 + z / 2)), "Int16"),
        "flag": pd.array(z + rng.normal(size=n) > 0, "boolean"),
        "label": rng.choice(list("abc"), n),
        "grade": grade,
    }
    data = pd.DataFrame({"z": z} | {k: with_gaps(rng, v) for k, v in columns.items()})
    return data.set_axis(np.arange(n) // 2)


def test_each_type_gets_its_method_and_is_kept():
    data = frame()
    imputed = om.impute(data, 3)
    assert list(imputed["method"]) == ["pmm", "pmm", "logistic", "multinomial", "ordinal"]
    assert list(imputed["missing"]) == data.isna().sum().tolist()[1:]
    assert len(imputed) == len(list(imputed)) == 3 and not imputed[0].equals(imputed[-1])
    for completed in imputed:
        assert completed.notna().all(axis=None) and completed["x"].isin(data["x"]).all()
        pd.testing.assert_frame_equal(completed.mask(data.isna().to_numpy()), data)


def test_every_container_gives_the_same_imputations(tmp_path):
    data = frame().drop(columns="grade").reset_index(drop=True)
    data.to_parquet(tmp_path / "data.parquet")
    polars, wanted = pl.from_pandas(data), om.impute(data, 2)[1]
    others = polars, polars.lazy(), pa.table(polars), polars.to_dict(as_series=False)
    for other in (*others, tmp_path / "data.parquet"):
        found = om.impute(other, 2)[1]
        assert all(list(found[name]) == list(wanted[name]) for name in data)


def test_only_the_seed_decides(monkeypatch):
    data = frame(6000)
    first = om.impute(data, 3, iterations=2)[2]
    monkeypatch.setenv("ODDSMITH_THREADS", "1")
    assert om.impute(data, 3, iterations=2)[2].equals(first)
    assert not om.impute(data, 3, iterations=2, seed=1)[2].equals(first)
    rescaled = om.impute(data.assign(z=1e9 + data["z"] * 1e6), 3, iterations=2)[2]
    assert (rescaled["label"] == first["label"]).mean() > 0.99


def test_later_changes_to_the_data_change_nothing():
    data = {"x": frame()["x"].to_numpy(float, copy=True), "z": frame()["z"].to_numpy(copy=True)}
    imputed = om.impute(data, 2)
    before = imputed[0]["x"].copy()
    data["x"][:] = 0
    np.testing.assert_array_equal(imputed[0]["x"], before)


def test_columns_that_cannot_help_are_left_alone_and_listed():
    rng, n = np.random.default_rng(0), 120
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(n)]
    extra = {
        "patient_id": with_gaps(rng, rng.permutation(n) + 500),
        "number": np.arange(1, n + 1),
        "comment": with_gaps(rng, [f"text {k}" for k in range(n)]),
        "discharged": with_gaps(rng, pd.to_datetime(days)),
        "constant": with_gaps(rng, np.ones(n)),
        "empty": np.full(n, np.nan),
        "lists": [[k] for k in range(n)],
    }
    data = frame().reset_index(drop=True).assign(admitted=pd.to_datetime(days), **extra)
    imputed = om.impute(data, 2)
    assert list(imputed.to_dict()["left_out"]) == list(extra)
    assert all(name in str(imputed) for name in extra)
    assert imputed.to_dict()["complete"] == ("z", "admitted")
    pd.testing.assert_frame_equal(imputed[0][list(extra)], data[list(extra)])
    assert om.impute(data, 2, columns=["z", "discharged"])[0]["discharged"].notna().all()


def test_the_user_chooses_columns_methods_and_predictors():
    data = frame()
    chosen = {"methods": {"x": "normal", "count": "ordinal"}, "predictors": {"flag": ["z"]}}
    imputed = om.impute(data, 2, exclude="label", **chosen)
    assert imputed[0].isna().any().tolist() == [name == "label" for name in data]
    assert not imputed[0]["x"].isin(data["x"]).all()
    assert imputed.to_dict()["imputed"]["flag"]["predictors"] == ("z",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "m must be a whole number of 2 or more"),
        ({"m": 10**6}, "limit"),
        ({"columns": ["cuont"]}, "no column 'cuont'.*count"),
        ({"columns": []}, "No column can be used"),
        ({"methods": "pmm"}, "dict by column"),
        ({"methods": {"x": "mean"}}, "method for 'x'"),
        ({"methods": {"label": "pmm"}}, "'label' holds categories"),
        ({"methods": {"label": "ordinal"}}, "have no order"),
        ({"methods": {"x": "logistic"}}, "at most 2"),
        ({"methods": {"x": "normal"}, "exclude": ["x"]}, "'x' must take part"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.impute(frame(), **options)


def test_an_infinite_value_is_named():
    with pytest.raises(om.DataError, match="'x' is inf in row 3"):
        om.impute({"x": [1, 2, np.inf, np.nan], "y": [1, 2, 3, 5]})


def test_separation_is_respected():
    rng = np.random.default_rng(1)
    z = rng.normal(size=400)
    truth = {"flag": z > 0, "label": np.array(list("bac"))[np.digitize(z, [-0.5, 0.5])]}
    truth["grade"] = np.digitize(z, [-1, 0, 1])
    for name, values in truth.items():
        data = pd.DataFrame({"z": z, name: with_gaps(rng, values.astype(object))})
        imputed = om.impute(data, 10, methods={"grade": "ordinal"} if name == "grade" else None)
        right = [(each[name] == values)[data[name].isna()].mean() for each in imputed]
        assert min(right) > 0.7 and np.mean(right) > 0.82, name


def test_collinear_columns_do_not_stall_the_chains():
    rng = np.random.default_rng(2)
    z, noise = rng.normal(size=(2, 600))
    kilograms = with_gaps(rng, z + noise / 2, 0.5)
    data = pd.DataFrame({"z": z, "same": 3 * z, "kg": kilograms, "lb": (2.2 * kilograms).round(2)})
    imputed = om.impute(data, 5)
    assert "lb: almost the same information as kg" in str(imputed)
    assert om.glm("lb ~ z", imputed, "gaussian").coef["z"] == pytest.approx(2.2, abs=0.15)


def test_chains_that_cannot_move_are_reported():
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(2, 300))
    data = pd.DataFrame({"a": a, "b": b, "total": a + b}).mask(
        np.tile(rng.random((300, 1)) < 0.4, 3)
    )
    imputed = om.impute(data.assign(y=a + rng.normal(size=300)), 10)
    assert "may not have converged for a" in str(imputed)
    assert "may not have converged" in str(om.glm("y ~ a", imputed, "gaussian"))


def test_more_columns_than_rows():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(15, 40))).mask(rng.random((15, 40)) < 0.1)
    imputed = om.impute(data.assign(label=with_gaps(rng, list("abc") * 5)), 3, iterations=3)
    assert imputed[0].notna().all(axis=None) and "shrunk towards zero" in str(imputed)


def test_donors_are_the_nearest():
    rng = np.random.default_rng(5)
    fitted, wanted = rng.normal(size=(3, 40)), 2 * rng.normal(size=(3, 200))
    ranks = np.abs(fitted[:, None] - wanted[..., None]).argsort().argsort()
    chosen = np.take_along_axis(ranks, match(fitted, wanted, 5, rng)[..., None], axis=2)
    assert np.bincount(chosen.ravel()) == pytest.approx([120] * 5, rel=0.25)


def test_tied_donors_give_the_variance_of_the_observed_mean():
    """With no predictor, imputing adds no information, and must lose none."""
    rng = np.random.default_rng(6)
    x = with_gaps(rng, rng.exponential(size=400), 0.5)
    for method in ("pmm", "normal"):
        fit = om.glm(
            "x ~ 1", om.impute({"x": x}, 300, methods={"x": method}, iterations=1), "gaussian"
        )
        assert fit.se["Intercept"] == pytest.approx(x.sem(), rel=0.08)


@pytest.mark.parametrize(
    ("regression", "family"), [(BaselineLogits, "multinomial"), (CumulativeLogits, "ordinal")]
)
def test_with_no_prior_the_posterior_is_the_maximum_likelihood_fit(regression, family):
    rng = np.random.default_rng(7)
    x = rng.normal(size=5000)
    y = np.digitize(x + rng.logistic(size=5000), [0, 1, 2])
    fit, model = om.glm("y ~ x", {"x": x, "y": y}, family), regression(y, np.zeros(2), 1)
    with computing():
        for _ in range(3):
            information = model._maximise(np.array([[np.ones(5000), x]]))
    np.testing.assert_allclose(model.mode[0], fit.coef, atol=1e-4)
    np.testing.assert_allclose(np.linalg.inv(information[0]).diagonal() ** 0.5, fit.se, 0.02)


def test_intervals_cover_when_values_are_missing_at_random():
    rng, estimates, covered, dropped = np.random.default_rng(8), [], [], []
    for replicate in range(150):
        z, x = rng.normal(size=(2, 250))
        b = 1.0 * (rng.random(250) < expit(z))
        y = z + x + b + 1.5 * rng.normal(size=250)
        is_missing = rng.random((2, 250)) < expit(y - 1.7)
        data = dict(zip("xb", np.where(is_missing, np.nan, [x, b]), strict=True), y=y, z=z)
        imputed = om.impute(data, 5, seed=replicate, iterations=4)
        table = om.glm("y ~ z + x + b", imputed, "gaussian").table()
        estimates.append(table["estimate"][1:])
        covered.append((table["conf_low"][1:] < 1) & (table["conf_high"][1:] > 1))
        dropped.append(om.glm("y ~ z + x + b", data, "gaussian").coef["x"])
    assert np.mean(estimates, axis=0) == pytest.approx([1, 1, 1], abs=0.06)
    assert 0.91 < np.mean(covered) < 0.98 and np.mean(dropped) < 0.85


def test_the_plot_has_a_line_for_each_chain():
    imputed = om.impute(frame().rename(columns={"x": "$x"}), 4, iterations=6)
    figure = imputed.plot(figure=Figure())
    figure.draw_without_rendering()
    assert [len(ax.lines) for ax in figure.axes] == [5] * 5
    last = imputed[1]["$x"][frame()["x"].isna().to_numpy()].mean()
    assert figure.axes[0].lines[1].get_ydata()[-1] == pytest.approx(last, abs=1e-6)


def test_a_file_beyond_its_budget_is_refused(tmp_path):
    rng = np.random.default_rng(9)
    pl.DataFrame(rng.normal(size=(200_000, 5))).write_parquet(tmp_path / "large.parquet")
    with pytest.raises(om.OddsmithError, match="Multiple imputation needs its rows in memory"):
        om.impute(om.read(tmp_path / "large.parquet", memory="20MB"))


def test_the_command_keeps_identifiers_and_codes_as_they_were_typed(run, tmp_path):
    rows = [f"{2**62 + k};0{k % 2}12;{k},5;{k % 3 or ''};{'<3' if k == 1 else k}" for k in range(9)]
    (tmp_path / "in.csv").write_text("\n".join(["Patient ID;zip;x;n;lab", *rows]))
    printed = run("impute", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")).out
    assert "Patient ID looks like an identifier" in printed
    assert (tmp_path / "out.csv").read_text().splitlines()[2] == f"{2**62 + 1},0112,1.5,1,<3,1"


@pytest.mark.parametrize(
    ("method", "shares"),
    [
        ("logistic", [0.975, 0.025]),
        ("multinomial", [0.85, *[0.015] * 10]),
        ("ordinal", [0.97, 0.02, 0.01]),
    ],
)
def test_rare_categories_are_imputed_as_rarely_as_they_are_observed(method, shares):
    rng, n = np.random.default_rng(10), 1000
    codes = with_gaps(rng, rng.choice(len(shares), n, p=shares), 0.5)
    data = pd.DataFrame(rng.normal(size=(n, 12))).assign(code=codes)
    imputed = om.impute(data, 60, iterations=1, methods={"code": method})
    found = np.mean([(each["code"][codes.isna()] > 0).mean() for each in imputed])
    assert found == pytest.approx((codes.dropna() > 0).mean(), rel=0.2)
