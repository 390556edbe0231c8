"""Multinomial and ordinal models give the same answers when the data are in parts."""

import numpy as np
import polars as pl
import pytest
from awkward import SMALL, assert_same_fit, assert_same_table, table, write_files

import oddsmith as om


@pytest.mark.parametrize("separated", [False, True])
@pytest.mark.parametrize("function", [om.multinomial, om.ordinal])
def test_fits_and_their_analyses(function, separated, tmp_path, monkeypatch):
    # The highest category occurs only in the last rows, and for separation is all that they have.
    is_late = (pl.int_range(pl.len()) > 5800) & (pl.col("k") == 1)
    is_highest = is_late | ((pl.col("g") == "last") & separated)
    frame = table().with_columns(grade=pl.when(is_highest).then(3).otherwise("grade"))
    formula = "grade ~ x + h + I(g == 'last')"
    files = write_files(frame, tmp_path, "parquet")
    monkeypatch.setattr("oddsmith.core.streamed.loaded", None)
    fits = [
        function(formula, rows, frequency="w", memory=SMALL if rows is files else None)
        for rows in (files, frame)
    ]
    assert_same_fit(*fits)
    assert repr(fits[0]) == repr(fits[1])
    assert (fits[0].status == "separated") == separated
    analyses = [
        lambda fit: fit.test("h"),
        lambda fit: fit.effects(["x", "h"], by="flag"),
        lambda fit: fit.with_cov("HC1").table(),
        lambda fit: fit.with_cov(cluster="person").table(),
    ]
    if not separated:
        analyses.append(lambda fit: fit.confint(terms=fit.names[-2]))
    if function is om.ordinal and not separated:
        analyses.append(lambda fit: fit.proportional_odds())
    for analysis in analyses:
        assert_same_table(*map(analysis, fits), rtol=1e-6)
    np.testing.assert_allclose(
        fits[0].predict(om.read(files, memory=SMALL)), fits[1].predict(frame), 1e-6
    )
