"""Transforms outside the predictors are also fitted to all the chunks."""

from awkward import both, table, write_files


def test_transforms_in_the_weights_response_and_offset(tmp_path):
    frame = table()
    formula = "I(x > median(x)) ~ scale(k) + offset(scale(as.integer(factor(g))))"
    both(formula, write_files(frame, tmp_path, "parquet"), frame, weights="k / mean(k)")
