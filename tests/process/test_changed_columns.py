"""A column that is first named after the fit must be as it was at the fit."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from three_groups import frame

import oddsmith as om

LABELS = np.arange(6000) % 50
CONTAINERS = {
    "integers": np.array,
    "floats": lambda labels: labels / 10,
    "strided": lambda labels: np.c_[labels, labels][:, 0],
    "text": lambda labels: labels.astype(str),
    "objects": lambda labels: labels.astype(str).astype(object),
    "masked": np.ma.array,
    "list": np.ndarray.tolist,
    "pandas": pd.Series,
    "categorical": pd.Categorical,
    "polars": pl.Series,
}


def assert_refused(fit):
    for use in (
        lambda: fit.with_cov(cluster="k"),
        lambda: fit.with_cov(cluster="k:g"),
        lambda: fit.effects(by="k"),
    ):
        with pytest.raises(om.DataError, match="'k' have changed since the fit"):
            use()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_column_written_over(kind):
    data = dict(frame(200)) | {"k": CONTAINERS[kind](LABELS.copy())}
    fit = om.glm("y ~ g", data)
    assert fit.with_cov(cluster="k")._model.record.robust.n_clusters == 50
    data["k"][4001], data["k"][4002] = data["k"][4002], data["k"][4001]
    assert_refused(fit)


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_a_column_replaced(container):
    data = container(
        {name: column.tolist() for name, column in frame(200).assign(k=LABELS).items()}
    )
    fits = om.glm("y ~ g", data), om.glm("y ~ g", data, cluster="k"), om.multinomial("g ~ y", data)
    if container is pl.DataFrame:
        data.replace_column(2, pl.Series("k", LABELS // 2))
    else:
        data["k"] = LABELS // 2
    for fit in fits:
        assert_refused(fit)
        assert pickle.loads(pickle.dumps(fit)).coef.tolist() == fit.coef.tolist()


def test_weights_written_over():
    data = {name: np.array(column) for name, column in frame(200).items()} | {"w": 1 + LABELS % 2}
    fit = om.glm("y ~ g", data, weights="w")
    assert set(fit.effects(by="w")["w"].astype(float)) == {1, 2}
    data["w"][:] = data["w"][::-1].copy()
    with pytest.raises(om.DataError, match="changed since the fit"):
        fit.effects(by="w")


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("ignore_index", [False, True])
def test_a_frame_sorted_in_place_keeps_its_clusters(ignore_index):
    data = frame(200).assign(k=LABELS)
    fit, wanted = om.glm("y ~ g", data), om.glm("y ~ g", data, cluster="k").se
    data.sort_values("k", inplace=True, ignore_index=ignore_index)
    np.testing.assert_allclose(fit.with_cov(cluster="k").se, wanted)
