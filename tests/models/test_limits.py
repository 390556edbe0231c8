"""Input past a limit is refused before it takes time or memory, and input within it is not."""

import tracemalloc

import numpy as np
import pytest

import oddsmith as om
from oddsmith import limits

ROWS = np.arange(60_000)
LONG = {"y": ROWS % 2, "x": np.sin(ROWS), "a": ROWS % 300, "b": ROWS // 200, "c": ROWS % 7001}
LONG["id"] = [f"p{row}" for row in ROWS]
WIDE = {"y": [0, 1, 1]} | {f"x{k}": [k, 1, 2] for k in range(200)}


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ x + id", LONG, "'id' has 60,000 levels .* identifier"),
        ("y ~ factor(x)", LONG, r"'factor\(x\)' has .* identifier"),
        ("y ~ factor(a) * factor(b)", LONG, r"'factor\(a\):factor\(b\)' makes 89,401"),
        ("y ~ factor(c):poly(x, 3)", LONG, r"'factor\(c\):poly\(x, 3\)' makes 21,003"),
        ("y ~ ordered(a)", LONG, r"'ordered\(a\)' has 300 levels; the limit .* 30"),
        ("y ~ bs(x, 100000)", LONG, r"bs\(\): df .* 500"),
        ("y ~ cut(x, 1e9)", LONG, r"cut\(\): breaks .* 500"),
        ("y ~ poly(x, 1000)", LONG, r"poly\(\): degree .* 30"),
        ("y ~ I(x %in% 1:1e9)", LONG, "range"),
        ("y ~ (.)^10", WIDE, r"\(\.\)\^10 expands to too many terms; the limit is 10,000"),
        ("y ~ .:.:.", WIDE, r"\.:\.:\. expands"),
        ("y ~ " + "*".join(list(WIDE)[1:]), WIDE, r"x0 \* x1 .* expands"),
        ("y ~ " + "(" * 5000 + "x0" + ")" * 5000, WIDE, "nested more than 40"),
        ("y ~ " + "-" * 5000 + "x0", WIDE, "nested more than 40"),
        ("y ~ " + "log(" * 5000 + "x0" + ")" * 5000, WIDE, "nested more than 40"),
        ("y ~ I(x0" + "^2" * 5000 + ")", WIDE, "nested more than 40"),
        ("y ~ x0" + " + x1" * 30_000, WIDE, "the limit is 100,000"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_refused_before_memory_is_taken(formula, data, message):
    tracemalloc.start()
    try:
        with pytest.raises(om.OddsmithError, match=message) as caught:
            om.glm(formula, data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6
    assert len(str(caught.value)) < 500


def test_input_at_the_limits_is_fitted():
    data = {"y": [0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5]}
    wanted = om.glm("y ~ x", data).deviance
    depth = limits.FORMULA_NESTING - 1
    for right in ("I(" * depth + "x" + ")" * depth, "x" + "+x" * 10_000, f"I(x{'+x' * 5000})"):
        assert om.glm(f"y ~ {right}", data).deviance == pytest.approx(wanted)


def test_many_levels_with_counts_are_no_identifier():
    data = {"site": [f"s{k}" for k in range(600)], "cases": 1 + np.arange(600) % 5}
    fit = om.glm("cases ~ 0 + site", data, trials=10)
    assert fit.predict(data) == pytest.approx(data["cases"] / 10)
