"""Totals that sorting has put among the rows, and margins longer than a chunk."""

import numpy as np
import polars as pl
import pytest

import oddsmith as om


def rows(label, n, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"g": label, "y": rng.poisson(5, n), "t": rng.integers(1, 99, n)})


def fit(data, memory):
    return om.glm("y ~ 1", data, "poisson", exposure="t", memory=memory)


@pytest.mark.parametrize(("n", "memory"), [(20, None), (4000, "400kB")])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("label", ["Total", "Both sexes"])
def test_a_margin_is_refused_wherever_it_stands(tmp_path, n, memory, place, label):
    first, second = parts = [rows("Texas", n, 0), rows("Utah", n, 1)]
    margin = first.drop("g") + second.drop("g")
    margin = margin.sum() if label == "Total" else margin
    parts.insert(place, margin.select(g=pl.lit(label), y="y", t="t"))
    pl.concat(parts).write_csv(path := tmp_path / "d.csv")
    with pytest.raises(om.DataError, match=f"{label}.*drop_rows"):
        fit(path, memory)
    rate = np.exp(fit(om.read(path, drop_rows=[label]), memory).coef["Intercept"])
    assert rate == pytest.approx(margin["y"].sum() / margin["t"].sum())


@pytest.mark.parametrize(("n", "memory"), [(20, None), (4000, "400kB")])
def test_a_block_with_such_a_label_and_other_sums_is_data(tmp_path, n, memory):
    parts = [rows(label, n, k) for k, label in enumerate(["left", "both", "right"])]
    eyes = pl.when(pl.col("g") == "both").then(2).otherwise(1)
    pl.concat(parts).with_columns(eyes=eyes).write_csv(path := tmp_path / "d.csv")
    assert fit(path, memory).nobs == 3 * n
