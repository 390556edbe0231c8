"""A fit to data in parts is the fit to the whole."""

import datetime
import gzip

import numpy as np
import polars as pl
import pytest
from awkward import SMALL, N, assert_same_fit, both, is_streamed, table, write_files

import oddsmith as om
from oddsmith.execution import MemoryBudget


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    return write_files(table(), tmp_path_factory.mktemp("parquet"), "parquet")


@pytest.fixture(scope="module", params=["parquet", "csv", "gzip", "lazy", "dask"])
def data(request, tmp_path_factory, parquet):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "dask":
        import dask.dataframe as dd

        return dd.from_pandas(table().to_pandas(), npartitions=7)
    if request.param == "gzip":
        (folder / "all.csv.gz").write_bytes(gzip.compress(table().write_csv().encode()))
        return folder / "all.csv.gz"
    if request.param == "csv":
        return write_files(table(), folder, "csv")
    return parquet if request.param == "parquet" else table().lazy()


def test_every_source(data, storage):
    found, wanted = both("answer ~ scale(x) * g + factor(k) + flag + z:h", data)
    assert "g[last]" in found.names and "g[lost]" not in found.names
    assert str(found) == str(wanted)


MODELS = [
    ("y ~ poly(x, 3) + ns(z, 4) + bs(years, 5)", {}),
    ("y ~ ns(x, 3) + scale(z) + cut(years, 3)", {"frequency": "w"}),
    ("y ~ I(x - median(x)) + scale(log(z + mean(z))) + I(g == 'last')", {"weights": "w"}),
    ("y ~ C(g, ref='last') + relevel(h, 2) + ordered(k) + cut(z, c(-1, 2, 9, Inf))", {}),
    ("y ~ 0 + g + x", {"link": "probit"}),
    ("y ~ x + I(2 * x) + g", {"link": "cloglog"}),
    ("y ~ x + g", {"method": "firth"}),
    ("y ~ I(x + 1e6) + I((x + 1e3)^2)", {}),
    ("k > 1 ~ x", {}),
    ("pmin(k, 2) ~ x", {"event": 1}),
    ("cbind(hits, 5 - hits) ~ x + g", {}),
    ("hits ~ x", {"trials": 5, "family": "quasibinomial"}),
    ("count ~ x + g", {"family": "poisson", "exposure": "years"}),
    ("count ~ x + offset(log(years))", {"family": "negative_binomial"}),
    ("amount ~ x + h", {"family": "gamma"}),
    ("amount ~ x + h", {"family": "inverse_gaussian", "link": "log", "weights": "w / mean(w)"}),
    ("scale(amount) ~ x * h", {"family": "gaussian"}),
    ("count ~ x", {"family": om.Tweedie(1.5)}),
    ("y ~ 1", {}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_every_kind_of_model(parquet, formula, options):
    found, wanted = both(formula, parquet, **options)
    new = table()[100:110]
    np.testing.assert_allclose(found.predict(new), wanted.predict(new), 1e-7, 1e-10)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_sorted_by_the_response(tmp_path, suffix):
    frame = table().sort("answer")
    both("answer ~ x + g", write_files(frame, tmp_path, suffix), frame)


def test_a_large_fit_starts_from_a_sample(tmp_path):
    frame = pl.concat([table()] * 12).sort("y")
    frame.write_parquet(tmp_path / "long.parquet")
    found = om.glm("y ~ x + z + g", tmp_path / "long.parquet", memory="5MB")
    assert_same_fit(found, om.glm("y ~ x + z + g", frame))


def test_small_data_are_loaded_whole(data):
    fit = om.glm("y ~ x + g", data)
    assert is_streamed(fit) == (type(data).__module__.partition(".")[0] == "dask")
    np.testing.assert_allclose(fit.coef, om.glm("y ~ x + g", table()).coef, 1e-8)


def test_the_budget_decides(tmp_path, monkeypatch):
    def streams(formula, **options):
        return is_streamed(om.glm(formula, path, "gaussian", **options))

    table().write_parquet(path := tmp_path / "all.parquet")
    # The six columns take 288 kB.
    wide = "y ~ x + z + k + w + site"
    assert streams(wide, memory="1.1MB") and not streams(wide, memory="1.2MB")
    # Few columns can make a wide design.
    assert streams("y ~ ns(x, 30)", memory="2MB")
    monkeypatch.setenv("ODDSMITH_MEMORY", "1.1 mb")
    assert streams(wide)


@pytest.mark.parametrize("memory", ["lots", "1", -5, float("nan"), True, [1e9]])
def test_a_budget_that_is_no_size(parquet, memory):
    with pytest.raises(om.OddsmithError, match="such as 500MB"):
        om.glm("y ~ x", parquet, memory=memory)


def test_an_array_beside_the_data_loads_them(parquet):
    weights = table()["years"].to_numpy()
    found = om.glm("y ~ x", parquet, weights=weights, memory=SMALL)
    np.testing.assert_allclose(found.coef, om.glm("y ~ x", table(), weights="years").coef, 1e-10)


def test_only_the_columns_used_are_read():
    def poison(series):
        raise AssertionError("read")

    query = table().lazy().with_columns(pl.col("z").map_batches(poison, pl.Float64))
    both("y ~ x + g", query)


def test_a_small_query_is_run_once(tmp_path):
    table().write_parquet(path := tmp_path / "all.parquet")
    fit = om.glm("y ~ x", pl.scan_parquet(path))
    path.unlink()
    wanted = om.glm("y ~ x", table()).with_cov(cluster="site")
    np.testing.assert_allclose(fit.with_cov(cluster="site").se, wanted.se)


def test_work_that_partitions_share_is_done_once():
    import dask
    import dask.dataframe as dd

    runs, whole = [], table().select("y", "x").to_pandas()
    shared = dask.delayed(lambda: runs.append(1) or whole)()
    shares = [shared.iloc[k : k + N // 3] for k in range(0, N, N // 3)]
    both("y ~ x", dd.from_delayed(shares, meta=whole[:0]))
    assert len(runs) == 1


def test_a_long_row_group_is_decoded_once_in_a_pass(tmp_path, monkeypatch):
    from oddsmith.data.files import parquet

    frame = table().cast({"h": pl.Enum(["w", "never", "u", "v"]), "g": pl.Categorical})
    frame.write_parquet(path := tmp_path / "one.parquet", row_group_size=N)
    monkeypatch.setattr(parquet, "_LONG_GROUP", 0)
    monkeypatch.delattr(parquet.ParquetFile, "_collect")
    both("answer ~ x + g + h + flag", path, frame, cluster="site")


def test_ranks_that_some_rows_lack(tmp_path):
    frame = table().sort("k", "g").cast({"h": pl.Enum(["w", "u", "v"])})
    ranked = "y ~ I(ordered(k) > 2) + I(ordered(g) >= 'c') + I(ordered(h) > 'u')"
    found, _ = both(ranked, write_files(frame, tmp_path, "parquet"), frame)
    found.save(tmp_path / "model.json")
    new = {"k": [1, 3], "g": ["a", "d"], "h": ["w", "v"]}
    eta = om.load(tmp_path / "model.json").predict(new, "link")
    np.testing.assert_allclose(eta, [found.coef[0], np.sum(found.coef)])


def test_missing_values_are_listed_in_the_order_of_the_formula(tmp_path):
    frame = table().with_columns(pl.when(pl.int_range(N) < N - 9).then("y").alias("y"))
    found, wanted = both("y ~ x", write_files(frame, tmp_path, "parquet"), frame)
    assert str(found) == str(wanted)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_column_with_no_value_in_one_file(tmp_path, suffix):
    frame = table().with_columns(pl.when(pl.int_range(N) >= N // 3).then("h").alias("h"))
    both(
        "y ~ scale(x) + I(h == 'u')", write_files(frame, tmp_path, suffix), frame, cluster="h:site"
    )


def test_times_that_are_midnights_in_all_but_one_part(tmp_path):
    days = [datetime.datetime(2020, 1, 1) + datetime.timedelta(k % 400) for k in range(N - 1)]
    frame = table().with_columns(pl.Series("when", [*days, datetime.datetime(2020, 5, 1, 12)]))
    both("y ~ scale(when)", write_files(frame, tmp_path, "parquet"), frame)


def test_declared_levels_keep_their_order(tmp_path):
    frame = table().cast({"h": pl.Enum(["w", "never", "u", "v"])})
    found, _ = both("y ~ h", write_files(frame, tmp_path, "parquet"), frame)
    assert found.names == ["Intercept", "h[u]", "h[v]"]


def test_partitions_with_their_own_categories():
    import dask.dataframe as dd

    frame = dd.from_pandas(table().reverse().to_pandas(), npartitions=5)
    both("y ~ g + x", frame.astype({"g": "category"}))


def _as_saved(frame, path, **options):
    path.write_bytes(frame.write_csv(**options).encode())
    return path


def test_text_as_people_save_it(tmp_path):
    notes = pl.format('a "note",\nof {} lines', pl.lit(2)).alias("note")
    frame = table().with_columns(notes)
    body = frame.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    text = "Café survey\r\n\r\n" + body + "Source: the registry\r\n"
    (path := tmp_path / "saved.csv").write_bytes(text.encode("cp1252"))
    both("answer ~ x + g", om.read(path, skip_footer=1, memory=SMALL))


def test_wide_text_is_read_whole(tmp_path):
    (path := tmp_path / "wide.csv").write_bytes(table().write_csv().encode("utf-16"))
    both("answer ~ x + g", path)


def test_codes_that_are_numerals_until_the_end(tmp_path):
    codes = pl.Series("code", [f"0{k % 3}" for k in range(N - 40)] + ["X"] * 40)
    frame = table().with_columns(codes)
    found, _ = both("y ~ factor(code)", _as_saved(frame, tmp_path / "codes.csv"), frame)
    assert found.names[1] == "factor(code)[01]"


def test_an_unordered_query_can_be_analysed_later():
    query = table().lazy().with_columns(turn=pl.col("site").shuffle()).sort("turn")
    found, wanted = both("y ~ x + g", query)
    np.testing.assert_allclose(found.anova()["statistic"], wanted.anova()["statistic"], 1e-7)
    loaded = om.glm("y ~ x + g", query).with_cov(cluster="site")
    np.testing.assert_allclose(loaded.se, wanted.with_cov(cluster="site").se, 1e-8)


@pytest.mark.parametrize("sizes", [(50, 5000), (5000, 50)])
def test_a_tiny_file_beside_one_whose_responses_collapse(tmp_path, sizes):
    for k, size in enumerate(sizes):
        table()[:size].write_parquet(tmp_path / f"{k}.parquet")
    found = om.glm("count ~ z", tmp_path / "*", "poisson", memory=MemoryBudget(1e9, False, True))
    frame = pl.concat([table()[:size] for size in sizes])
    assert_same_fit(found, om.glm("count ~ z", frame, "poisson"))
