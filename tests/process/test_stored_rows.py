"""What a writer stores beside the data changes no answer, and rows are paired only if in order."""

from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from three_groups import assert_right, frame

import oddsmith as om

RISKS = np.repeat([0.3, 0.6, 0.8], 10)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


INDEXES = {
    "counted": pd.RangeIndex(30),
    "filtered": pd.Index(np.arange(30) ** 2),
    "repeated": pd.Index(np.arange(30) % 7),
    "dates": pd.to_datetime(np.arange(30) % 4, unit="D"),
    "two levels": pd.MultiIndex.from_product([range(6), list("uvwxz")]),
}


@pytest.mark.parametrize("index", INDEXES)
def test_an_unnamed_index_is_no_predictor(index):
    rows = frame().set_axis(INDEXES[index])
    rows.to_csv("d.csv")
    rows.to_parquet("d.parquet")
    sources = ["d.csv", "*.csv", "d.parquet", pa.table(rows), pl.scan_parquet("d.parquet")]
    if rows.index.nlevels == 1:
        dd.from_pandas(rows, 3).to_parquet("parts")
        dd.from_pandas(rows, 3).to_csv("text/*.csv")
        sources += ["parts/*", "text/*", dd.read_parquet("parts"), pl.scan_parquet("parts")]
        sources += [pd.read_csv("d.csv"), pl.read_csv("d.csv"), dd.read_csv("d.csv")]
    for data in sources:
        assert_right(om.glm("y ~ .", data))


@pytest.mark.parametrize("memory", [None, "100kB"])
def test_a_named_index_is_used_only_by_name(memory):
    rows = frame(300).assign(patient=np.arange(9000) % 70).set_index("patient")
    rows.to_parquet("d.parquet")
    rows.rename_axis(None).to_csv("d.csv")
    assert_right(om.glm("y ~ .", "d.csv", memory=memory))
    for data in ("d.parquet", pa.table(rows)):
        assert_right(om.glm("y ~ .", data, memory=memory))
        assert om.glm("y ~ g", data, cluster="patient")._model.record.robust.n_clusters == 70


def test_working_files_are_no_parts():
    names = (
        "_temporary/0/part-0.csv .part-0.csv.crc _SUCCESS _started_1 ~$part-0.csv .~lock.part.csv# "
        "._part-0.csv .ipynb_checkpoints/part-0.csv part-0.csv~ part-0.csv.tmp part-0.csv.lock "
        "part-0.csv._COPYING_ part-0.csv year=1/part-0.csv"
    )
    for name in names.split():
        (path := Path("_runs/out", name)).parent.mkdir(parents=True, exist_ok=True)
        frame().to_csv(path, index=False)
    for pattern, n_files in {
        "_runs/out/**": 2,
        "./_runs/out/../out/**/*.csv": 2,
        "_r*/out/*": 1,
        "_runs/out/_temporary/*/*.csv": 1,
        "_runs/out/*.tmp": 1,
    }.items():
        assert om.glm("y ~ g", pattern).nobs == 30 * n_files, pattern


def test_a_file_that_may_be_data_is_not_passed_over_in_silence():
    for name in ("_id=1/a.csv", "_id=2/a.csv", "_id=2/_b.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        frame().to_csv(name, index=False)
    with pytest.raises(om.DataError, match=r"_b\.csv.*\[!_\]\*\.csv"):
        om.glm("y ~ g", "*/*.csv")
    assert om.glm("y ~ g", "*/[!_]*.csv").nobs == 60


def test_parts_come_in_the_order_of_their_numbers():
    dd.from_pandas(frame(), 15).to_parquet("parts")
    np.testing.assert_allclose(om.glm("y ~ g", "parts/*").predict("parts/*"), RISKS)
    np.testing.assert_allclose(om.glm("y ~ g", "parts/*").predict(), RISKS)


ODD = {
    "zone": pa.array([0], pa.timestamp("ms", "+05:30")),
    "unknown zone": pa.array([0], pa.timestamp("ms", "Mars/Gale")),
    "nested zone": pa.array([{"t": 0}], pa.struct([("t", pa.timestamp("ms", "+05:45"))])),
    "wide decimal": pa.array([Decimal(1)], pa.decimal256(50, 2)),
    "list view": pa.array([[1]], pa.list_view(pa.int8())),
}


@pytest.mark.parametrize("kind", ODD)
def test_a_column_that_polars_cannot_read(kind, run):
    table = pa.table(frame(300)).append_column("odd", pa.concat_arrays([ODD[kind]] * 9000))
    parquet.write_table(table, "d.parquet", row_group_size=700)
    for data in (
        "d.parquet",
        table,
        table.to_reader(),
        table.to_pandas(types_mapper=pd.ArrowDtype),
    ):
        assert_right(om.glm("y ~ g", data))
    assert_right(fit := om.glm("y ~ g", "d.parquet", memory="100kB"))
    fit.save("m.json")
    for options in ((), ("--memory", "100kB")):
        printed = pl.read_csv(run("predict", "m.json", "d.parquet", *options).out.encode())
        assert printed.columns[:3] == ["y", "g", "odd"]
        np.testing.assert_allclose(printed["estimate"], np.tile(RISKS, 300))
    if kind in ("nested zone", "list view"):
        for data in ("d.parquet", table, table.to_pandas(types_mapper=pd.ArrowDtype)):
            with pytest.raises(om.DataError, match="'odd' holds"):
                om.glm("y ~ odd", data)


def test_times_in_a_half_hour_zone(capfd):
    times = pd.date_range("2020-01-01T10:00+05:30", periods=30, freq="7h")
    rows = frame().assign(t=times, seconds=(times - pd.Timestamp(0, tz="UTC")).total_seconds())
    rows.to_parquet("d.parquet")
    for data in (rows, pa.table(rows), "d.parquet"):
        assert om.glm("y ~ t", data).deviance == pytest.approx(om.glm("y ~ seconds", rows).deviance)
    assert not capfd.readouterr().err


def test_dask_keeps_numbers_that_were_objects():
    doses = [Decimal(k % 4) / 2 for k in range(29)] + [None]
    rows = frame().assign(
        dose=doses, on=[k % 3 == 0 or None if k < 9 else False for k in range(30)]
    )
    for formula in ("y ~ dose", "y ~ on"):
        found, wanted = (om.glm(formula, data) for data in (dd.from_pandas(rows, 2), rows))
        assert found.names == wanted.names
        np.testing.assert_allclose(found.predict(), wanted.predict(), atol=1e-8)


ROWS = frame().assign(k=np.arange(30))
LEFT, RIGHT = pl.from_pandas(ROWS).lazy(), pl.LazyFrame({"k": np.arange(30), "w": 1})
PARTS = dd.from_pandas(ROWS, 3)
IN_NO_ORDER = {
    "join": LEFT.join(RIGHT, on="k"),
    "left join": LEFT.join(RIGHT, on="k", how="left").filter(pl.col("w") > 0),
    "group_by": LEFT.group_by("k").first(),
    "unique": LEFT.unique(),
    "sort with ties": LEFT.join(RIGHT, on="k").sort("g"),
    "concat": pl.concat([LEFT.head(0), LEFT.unique()]),
    "merge": PARTS.merge(PARTS[["k"]], on="k", broadcast=False, shuffle_method="disk"),
}
IN_ORDER = {
    "filter": LEFT.filter(pl.col("k") >= 0).with_columns(z=1),
    "join": LEFT.join(RIGHT.unique(), on="k", how="left", maintain_order="left"),
    "group_by": LEFT.group_by("k", maintain_order=True).first(),
    "sort": LEFT.join(RIGHT, on="k").sort("k"),
    "stable sort": LEFT.sort("g", maintain_order=True),
    "collected": LEFT.join(RIGHT, on="k").collect().sort("k").lazy(),
    "partitions": PARTS[PARTS.k >= 0],
}


@pytest.mark.parametrize("name", IN_NO_ORDER)
def test_nothing_is_paired_with_rows_in_no_order(name):
    query = IN_NO_ORDER[name]
    assert_right(fit := om.glm("y ~ g", query))
    for role in ("weights", "offset", "frequency", "cluster"):
        with pytest.raises(om.DataError, match=f"a column of the query, and .* {role}="):
            om.glm("y ~ g", query, **{role: np.ones(30)})
    for paired in (
        lambda: fit.with_cov(cluster=np.arange(30) % 10),
        lambda: om.glm("y ~ g", ROWS).predict(query),
        lambda: fit.predict(new=query, interval="confidence"),
        lambda: om.multinomial("g ~ y", ROWS).predict(query),
        lambda: om.multinomial("g ~ y", query).predict(),
        lambda: fit.extrapolates(query),
        lambda: om.online_logistic("y ~ g", query),
        fit.predict,
        fit.residuals,
        fit.influence,
    ):
        with pytest.raises(om.DataError, match="order may differ"):
            paired()
    np.testing.assert_allclose(fit.predict(ROWS), RISKS)


def test_analyses_need_no_order():
    fit = om.glm("y ~ k", IN_NO_ORDER["join"])
    assert fit.check().to_text() == om.glm("y ~ k", ROWS).check().to_text()
    fit.sensitivity("k", 0.5, 0.1)
    fit.report("report.html")
    assert "order may differ" not in Path("report.html").read_text(encoding="utf-8")
    from matplotlib.figure import Figure

    assert fit.plot(ax=Figure().subplots()).lines


@pytest.mark.parametrize("name", IN_ORDER)
def test_rows_in_a_fixed_order_are_paired(name):
    fit = om.glm("y ~ g", IN_ORDER[name], frequency=1 + ROWS.y.to_numpy())
    for found in (fit.predict(), fit.predict(IN_ORDER[name])):
        np.testing.assert_allclose(found, 2 * RISKS / (1 + RISKS))
