"""Names that look like markup stay text, as columns and as levels, wherever they are shown."""

import csv
import io
import os
import subprocess
import sys
from html import unescape

import numpy as np
import pytest
from matplotlib import rc_context
from picture_cases import DATA, drawn, reported

import oddsmith as om
from oddsmith.plots.kinds import make_plot
from oddsmith.report import page as report
from oddsmith.results.plot import image_of

IN_LATEX = {
    "<script>": r"\textless{}script\textgreater{}",
    "[red]": "{[}red]",
    "a_b%$": r"a\_b\%\$",
    "$x$": r"\$x\$",
    "=1+1": "=1+1",
}
NAMES = list(IN_LATEX)
ROWS = np.arange(len(DATA["y"]))
COLUMNS = {name: np.roll(DATA["x"], k) for k, name in enumerate(NAMES)}
COLUMNS |= {"level": np.array(NAMES)[ROWS % 5], "$y$": DATA["y"]}
FORMULA = f"`$y$` ~ level + {' + '.join(f'`{name}`' for name in NAMES)}"


@pytest.fixture(scope="module")
def fit():
    return om.glm(FORMULA, COLUMNS)


def test_in_the_report(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_png", lambda picture: "")
    page = reported(fit, tmp_path, title="</title><script>")
    assert "script" not in {tag for tag, _ in page.tags}
    for name in NAMES:
        assert f"for each increase of 1 in {name}" in page["Findings"] and name in page["Data"]
        assert f"level is {name}" in page["Findings"] or f"rather than {name}" in page["Findings"]
        assert f"Probability of $y$ = 1 against {name}" in page.plots


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("forest", {}),
        ("effects", {}),
        ("curve", {"x": "level"}),
        ("curve", {"x": "$x$", "by": "level"}),
    ],
)
def test_in_plots(fit, kind, options):
    # Here text is written as it is read, and mathematics would be split into its letters.
    with rc_context({"svg.fonttype": "none"}):
        svg = image_of(make_plot(fit._model, kind, options).figure(), "svg").decode()
    written = unescape(" ".join(line for line in svg.splitlines() if "<text" in line))
    assert "<script" not in svg and "<tspan" not in svg
    assert all(name in written for name in [*NAMES, "$y$"])


def test_a_level_with_a_leading_underscore_is_in_the_legend():
    ax = drawn(om.glm("y ~ x + g", DATA | {"g": np.array(["_a", "b\n"])[ROWS % 2]}))
    assert [item.get_text() for item in ax.get_legend().get_texts()] == ["_a", r"b\n"]


def test_in_the_terminal(tmp_path):
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *zip(*COLUMNS.values(), strict=True)])
    command = [sys.executable, "-m", "oddsmith"]
    options = {"capture_output": True, "text": True, "env": os.environ | {"FORCE_COLOR": "1"}}
    shown = subprocess.run([*command, "fit", tmp_path / "rows.csv", FORMULA], **options).stdout
    assert all(f"\n{name} " in shown for name in NAMES) and "\x1b" not in shown
    mistake = ["plot", tmp_path / "rows.csv", FORMULA, "--x", "qqq", "--output", tmp_path / "a.png"]
    told = subprocess.run([*command, *mistake], **options).stderr
    assert all(repr(name) in told for name in NAMES) and "\x1b" not in told


def test_in_latex(fit):
    for result in (fit.summary(), fit.effects(), fit.anova(), fit.check(), om.odds_table(fit)):
        latex = result.to_latex()
        assert all(escaped in latex for escaped in IN_LATEX.values())
        assert not any(name in latex for name in NAMES[:-1])


def test_in_csv(fit):
    for table in (fit.table(), fit.effects(), fit.anova(), fit.check(), om.odds_table(fit)):
        cells = {cell for row in csv.reader(io.StringIO(table.to_csv())) for cell in row}
        assert {*NAMES[:-1], "'=1+1"} <= cells
        assert not any(cell.startswith("=") for cell in cells)
