"""Hurdle and zero-inflated models give the same answers when the data are read in chunks."""

import numpy as np
import polars as pl
import pytest
from awkward import SMALL, assert_same_table, both, table, write_files

import oddsmith as om


@pytest.mark.parametrize(
    "keyword, zeros, status",
    [
        ("hurdle", "~ z + k", "converged"),
        ("hurdle", "~ g", "separated"),
        ("zero_inflation", "~ z + k", "converged"),
        ("zero_inflation", "~ I(g == 'a')", "boundary"),
    ],
)
def test_fits_and_their_analyses(keyword, zeros, status, tmp_path):
    # Level a has too few zeros, the last has nothing else, and the others have too many.
    count, g = pl.col("count"), pl.col("g")
    inflated = count * ((g != "last") & ((g == "a") | ~pl.col("flag")))
    frame = table().with_columns(count=inflated + ((g == "a") & (count == 0) & (pl.col("k") == 1)))
    files = write_files(frame, tmp_path, "parquet")
    options = {"family": "negative_binomial", "exposure": "years", "frequency": "w", keyword: zeros}
    fits = both("count ~ scale(x) + h", files, frame, **options)
    assert repr(fits[0]) == repr(fits[1]) and fits[0].status == status
    for analysis in (
        lambda fit: fit.test("h"),
        lambda fit: fit.effects(["x", "h"], by="flag"),
        lambda fit: fit.with_cov(cluster="person").table(),
    ):
        assert_same_table(*map(analysis, fits), rtol=1e-6)
    new = frame.filter(pl.col("w") > 0, g != "lost")
    np.testing.assert_allclose(fits[0].predict(new), fits[1].predict(new), 1e-6)


def test_a_fraction_in_a_late_chunk_is_refused(tmp_path):
    frame = table().with_columns(count=pl.col("count") + 0.5 * (pl.int_range(6000) == 5000))
    with pytest.raises(om.DataError, match=r"whole counts.* row 5,?000"):
        om.glm(
            "count ~ z", write_files(frame, tmp_path, "csv"), "poisson", hurdle="~ 1", memory=SMALL
        )
