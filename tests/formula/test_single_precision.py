"""A float32 column gives the model that the decimals it was made from would."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oddsmith as om

RNG = np.random.default_rng(0)
# As float32, 6.1 and 6.2 are stored too low, and 6.3 and 6.4 too high.
EXACT = pd.DataFrame(
    {"a": RNG.choice([6.0, 6.1, 6.2, 6.3, 6.4], 4000), "y": RNG.random(4000) < 0.4}
)
SHORT = EXACT.astype({"a": "float32"})
TERMS = [
    "I(a >= 6.1) + I(a > 6.3) + I(6.2 == a)",
    "I(a %in% c(6.1, 6.3))",
    "cut(a, c(0, 6.1, 6.3, 7))",
    "cut(a, seq(6, 6.5, 0.1), right=FALSE)",
    "cut(a, quantile(a, c(0, 0.3, 0.7, 1)), include.lowest=TRUE)",
    "I(a > median(a)) + I(a == max(a)) + I(a * 10 >= 61)",
    "as.integer(a * 10) + I(pmin(a, 6.2) == 6.1)",
    "C(a, ref=6.1)",
    "factor(a, levels=c(6.4, 6.3, 6.2, 6.1, 6))",
    "interaction(a, a > 6.1)",
]
SOURCES = {
    "pandas": lambda path: SHORT,
    "nullable": lambda path: SHORT.astype({"a": "Float32"}),
    "pandas with Arrow": lambda path: SHORT.astype({"a": "float[pyarrow]"}),
    "float16": lambda path: EXACT.astype({"a": "float16"}),
    "list": lambda path: {"a": list(SHORT.a.to_numpy()), "y": SHORT.y},
    "polars": lambda path: pl.from_pandas(SHORT),
    "arrow": lambda path: pa.table(SHORT),
    "parquet": lambda path: SHORT.to_parquet(path) or path,
}


@pytest.mark.parametrize("source", [*SOURCES, "streamed"])
def test_every_source(source, tmp_path):
    data = SOURCES.get(source, SOURCES["parquet"])(tmp_path / "short.parquet")
    options = {"memory": "100kB"} if source == "streamed" else {}
    for terms in TERMS[7:8] + TERMS[:1] if options else TERMS:
        found, wanted = om.glm(f"y ~ {terms}", data, **options), om.glm(f"y ~ {terms}", EXACT)
        assert found.names == wanted.names
        np.testing.assert_allclose(found.coef, wanted.coef, 1e-7, 1e-9, err_msg=terms)


@pytest.mark.parametrize("terms", TERMS)
def test_new_rows_may_have_either_precision(terms, tmp_path):
    wanted = om.glm(f"y ~ {terms}", EXACT).predict()
    for fitted, new in [(SHORT, EXACT), (EXACT, SHORT)]:
        om.glm(f"y ~ {terms}", fitted).save(tmp_path / "model.json")
        loaded = om.load(tmp_path / "model.json")
        np.testing.assert_allclose(loaded.predict(new), wanted, 1e-7)
        assert not loaded.extrapolates(new).any()


def test_categories_of_single_precision(tmp_path):
    categories = SHORT.astype({"a": "category"})
    categories.to_parquet(tmp_path / "categories.parquet")
    for data in (categories, pa.table(categories), tmp_path / "categories.parquet"):
        assert om.glm("y ~ a", data).names[1:] == ["a[6.1]", "a[6.2]", "a[6.3]", "a[6.4]"]


def test_two_columns_compare_as_in_the_frame():
    data = SHORT.assign(b=EXACT.a)
    found = om.glm("y ~ I(a > b)", data)
    np.testing.assert_allclose(found.coef, om.glm("y ~ c", data.assign(c=data.a > data.b)).coef)


def test_a_model_of_format_1_keeps_its_numbers():
    """Version 0.2.0 saved it, from float32 and a chained comparison, and predicted these."""
    loaded, short = (
        om.load(Path(__file__).with_name("format_1_model.json")),
        np.float32([6, 6.1, 6.2]),
    )
    new = {"a": short, "b": short, "c": pd.Categorical(short), "z": [-1, 0.5, 2]}
    np.testing.assert_allclose(loaded.predict(new), [-0.691647044, 0.4880191156, -0.2770391269])
