"""Every kind of frame and column type gives the same fit."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oddsmith as om
from oddsmith.data import as_source

Y = [3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3]
NUMBERS = [1, 0, 120, None, 7, 100, 5, 7, 0, 64]
WHOLE = [n or 0 for n in NUMBERS]
WORDS = ["b", "a", None, "C", "a", "b", "C", "C", "a", "b"]
TRUTHS = [True, False, None, True, True, False, False, True, False, False]
DAYS = [None if n is None else dt.date(1970, 1, 1) + dt.timedelta(n) for n in NUMBERS]
MOMENTS = [None if n is None else dt.datetime(1970, 1, 1, 0, n // 60, n % 60) for n in NUMBERS]
SPANS = [None if n is None else dt.timedelta(n) for n in NUMBERS]
DECIMALS = [None if n is None else Decimal(n) for n in NUMBERS]
RANKS = ["b", "C", "a"]


def fit_to(column, term="x"):
    """A fit to the column in the frame that its library has."""
    columns = {"y": Y, "x": column}
    makers = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    data = makers.get(type(column).__module__.split(".")[0], dict)(columns)
    fit = om.glm(f"y ~ {term}", data, "gaussian")
    np.testing.assert_allclose(fit.predict(data), fit.predict())
    return fit


def assert_least_squares(fit, *columns):
    design = np.array([np.ones(len(Y)), *columns], float).T
    used = ~np.isnan(design).any(axis=1)
    assert fit.nobs == used.sum()
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(design[used], np.array(Y)[used])[0])


def dummies(values, levels):
    return [[None if v is None else v == level for v in values] for level in levels]


def kind(column):
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    return f"{type(column).__module__.split('.')[0]} {dtype}"


@pytest.mark.parametrize(
    "column",
    [
        *(NUMBERS, tuple(NUMBERS), DECIMALS, DAYS, MOMENTS, SPANS),
        *(np.array(NUMBERS, dtype) for dtype in ("f2", "f4", ">f8", np.longdouble, object)),
        np.array(NUMBERS, float)[:, None],
        np.ma.masked_invalid(np.array(NUMBERS, float)),
        *(np.array(DAYS, unit) for unit in ("M8[D]", "M8[ns]")),
        np.array(SPANS, "m8[h]"),
        *(pd.Series(NUMBERS, dtype=d) for d in ("Int8", "UInt64", "Float32", "int16[pyarrow]")),
        pd.Series([pd.NA if n is None else n for n in NUMBERS], dtype=object),
        pd.Series(NUMBERS, dtype="Sparse[float]"),
        *(pd.Series(values) for values in (NUMBERS, DECIMALS, DAYS, MOMENTS, SPANS)),
        pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        *(pd.Series(pd.arrays.ArrowExtensionArray(pa.array(v))) for v in (DECIMALS, DAYS, SPANS)),
        *(pl.Series(NUMBERS, dtype=d) for d in (pl.Int8, pl.UInt64, pl.Int128, pl.Float32)),
        *(pl.Series(values) for values in (DECIMALS, DAYS, MOMENTS, SPANS)),
        pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        *(pa.array(values) for values in (NUMBERS, DECIMALS, DAYS, MOMENTS, SPANS)),
        pa.chunked_array([NUMBERS[:4], NUMBERS[4:]], pa.uint8()),
    ],
    ids=kind,
)
def test_numbers_dates_and_durations(column):
    assert_least_squares(fit_to(column), NUMBERS)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8"])
def test_arithmetic_on_integers_does_not_overflow(dtype):
    assert_least_squares(fit_to(np.array(WHOLE, dtype), "I(-x^2)"), -np.square(WHOLE))


@pytest.mark.parametrize(
    "column",
    [
        WORDS,
        [np.nan if word is None else word for word in WORDS],
        np.array(WORDS, object),
        np.array(WORDS, np.dtypes.StringDType(na_object=None)),
        *(pd.Series(WORDS, dtype=d) for d in (None, object, "string[python]", "string[pyarrow]")),
        pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(WORDS).dictionary_encode())),
        *(pl.Series(WORDS, dtype=dtype) for dtype in (pl.String, pl.Categorical, pl.Object)),
        *(pa.array(WORDS, dtype) for dtype in (pa.string(), pa.large_string())),
        pa.array(WORDS).dictionary_encode(),
        pa.array(WORDS).dictionary_encode(null_encoding="encode"),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (WORDS[:2], WORDS[2:])]),
    ],
    ids=kind,
)
def test_text_is_in_dictionary_order(column):
    fit = fit_to(column)
    assert fit.names == ["Intercept", "x[b]", "x[C]"]
    assert_least_squares(fit, *dummies(WORDS, "bC"))


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(WORDS, ["unused", *RANKS]),
        pl.Series(WORDS, dtype=pl.Enum(["unused", *RANKS])),
    ],
    ids=kind,
)
def test_declared_levels_keep_their_order(column):
    fit = fit_to(column)
    assert fit.names == ["Intercept", "x[C]", "x[a]"]
    assert_least_squares(fit, *dummies(WORDS, "Ca"))


@pytest.mark.parametrize("convert", [pd.Series, pa.array])
def test_ordered_levels_are_ranks(convert):
    column = convert(pd.Categorical(WORDS, RANKS, ordered=True))
    assert fit_to(column).names == ["Intercept", "x[C]", "x[a]"]
    assert fit_to(column, "ordered(x)").names[1:] == ["ordered(x)[.L]", "ordered(x)[.Q]"]
    fit = fit_to(column, "I(x >= 'C')")
    assert_least_squares(fit, [word and word != "b" for word in WORDS])
    assert fit.predict({"x": ["a", "b"]}) == pytest.approx([sum(fit.coef), fit.coef[0]])


@pytest.mark.parametrize("convert", [pd.Categorical, lambda v: pa.array(v).dictionary_encode()])
def test_categories_that_are_numbers(convert):
    values = [10, 2, 2, 1, None, 10, 1, 1, 2, 10]
    fit = fit_to(convert(values))
    assert fit.names == ["Intercept", "x[2]", "x[10]"]
    assert_least_squares(fit, *dummies(values, [2, 10]))
    assert fit.predict({"x": [1.0]}) == pytest.approx([fit.coef[0]])


@pytest.mark.parametrize(
    "column",
    [
        TRUTHS,
        *(pd.Series(TRUTHS, dtype=d) for d in (object, "boolean", "bool[pyarrow]", "category")),
        pl.Series(TRUTHS),
        pa.array(TRUTHS),
    ],
    ids=kind,
)
def test_truth_values(column):
    assert fit_to(column).names == ["Intercept", "x[True]"]
    for term in ("x", "I(1 * x)"):
        assert_least_squares(fit_to(column, term), TRUTHS)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(10) * 1j,
        [[k] for k in Y],
        pd.Series([{k} for k in Y]),
        pd.Series(pd.period_range("2020", periods=10)),
        pl.Series([[k] for k in Y]),
        pl.Series([dt.time(k) for k in range(10)]),
        pa.array([{"k": k} for k in Y]),
        pa.array([b"ab"] * 10),
        set(range(10)),
    ],
    ids=kind,
)
def test_an_unusable_column_matters_only_if_it_is_used(column):
    assert_least_squares(fit_to(column, "1"))
    with pytest.raises(om.DataError, match="'x' holds"):
        fit_to(column)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_very_many_levels_keep_their_rows_and_order(frame):
    words = [f"{'aAbB'[k % 4]}{k * 7919 % 12_000:05}" for k in range(12_000)]
    column = as_source(frame({"x": [*words, None]})).column("x")
    assert list(column.levels) == sorted(words, key=str.lower)
    assert [column.levels[code] for code in column.codes[:-1]] == words
    assert column.codes[-1] == -1


def test_other_frames():
    columns = {"y": Y, "x": NUMBERS}
    table = pa.table(columns)
    for data in (pl.LazyFrame(columns), pa.record_batch(columns), table.to_reader()):
        assert_least_squares(om.glm("y ~ x", data, "gaussian"), NUMBERS)
    numbered = pd.DataFrame({0: Y, 1: NUMBERS}, index=[7] * 10)
    assert_least_squares(om.glm("`0` ~ .", numbered, "gaussian"), NUMBERS)


def test_series_that_do_not_line_up_are_refused():
    data = pd.DataFrame({"y": Y, "x": WHOLE})
    turned = data["y"][::-1]
    for mistake in (
        lambda: om.glm("y ~ x", data, "gaussian", weights=turned),
        lambda: om.glm("y ~ x", {"y": turned, "x": data["x"]}, "gaussian"),
        lambda: om.glm_arrays(data[["x"]], turned, "gaussian"),
        lambda: om.glm_arrays(data[["x"]], Y, "gaussian", weights=turned),
    ):
        with pytest.raises(om.DataError, match="index in another order"):
            mistake()


ASSAYS = [f"{k % 20 / 4}" for k in range(60)]
ASSAYS[41] = ">5"


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ .", "y ~ x:z", "x ~ z"])
def test_numbers_with_a_stray_are_no_silent_factor(frame, formula):
    data = frame({"y": np.sin(np.arange(60)), "x": ASSAYS, "z": np.arange(60)})
    with pytest.raises(om.DataError, match=r"'x' has '>5' in row 42.*not a number.*factor\(x\)"):
        om.glm(formula, data, "gaussian")


def test_numbers_with_a_stray_can_be_categories(tmp_path):
    data = {"y": np.sin(np.arange(60)), "x": ASSAYS}
    pl.DataFrame(data).write_csv(tmp_path / "assays.csv")
    for formula, given, size in [
        ("y ~ factor(x)", data, 21),
        ("y ~ I(x == '>5')", data, 2),
        ("y ~ x", data | {"x": pd.Categorical(ASSAYS)}, 21),
        ("y ~ x", om.read(tmp_path / "assays.csv", text="x"), 21),
        ("y ~ x", data | {"x": ["0", "1", "2", "3", "4+"] * 12}, 5),
        ("y ~ x", data | {"x": [f"{k % 20:03}" for k in range(60)]}, 20),
    ]:
        assert len(om.glm(formula, given, "gaussian").coef) == size
    pl.DataFrame(data).write_parquet(tmp_path / "assays.parquet")
    with pytest.raises(om.DataError, match="'>5' in row 42"):
        om.glm("y ~ x", tmp_path / "assays.parquet", "gaussian")


@pytest.mark.parametrize("rare", [None, "a rare one"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_long_text_columns_keep_a_level_that_a_glance_misses(rare, dtype):
    g, h = ["b", "c", "d"] * 20_001, ["v", "u"] * 30_001
    g[1], y = rare, [1.0, 2.0, 4.0] * 20_001
    frame = pl.DataFrame({"g": pl.Series(g, dtype=dtype), "h": h[:1] + h, "y": y})
    fit = om.glm("y ~ 0 + g + h", frame, "gaussian")
    means = {"g[b]": 1, "g[c]": 2, "g[d]": 4, "h[v]": 0} | ({f"g[{rare}]": 2} if rare else {})
    assert dict(fit.coef) == pytest.approx(means, abs=1e-9)
