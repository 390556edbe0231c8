import numpy as np
import pytest
from picture_cases import DATA, dots, drawn, reloaded, reported, words_on
from support import assert_close

import oddsmith as om
from oddsmith.report import page as report

ORDER = ["low", "mid", "high"]
# A table that a multinomial model fits exactly, and whose odds are far from proportional.
COUNTS = np.array([[40, 20, 40], [10, 70, 20]])
TABLE = {"arm": np.repeat(["a", "b"], 3), "pain": ORDER * 2, "n": COUNTS.ravel()}


@pytest.fixture(autouse=True)
def blank_plots(monkeypatch):
    monkeypatch.setattr(report, "_png", lambda picture: "")


def test_each_category_has_its_probabilities_and_its_data(tmp_path):
    fit = om.multinomial("pain ~ arm", TABLE, reference="low", frequency="n")
    ax, saved = drawn(fit), drawn(reloaded(fit, tmp_path))
    for index, label in enumerate(ax.get_legend().get_texts()):
        shares = COUNTS[:, ORDER.index(label.get_text())] / 100
        found = ax.lines[index].get_ydata(), saved.lines[index].get_ydata(), dots(ax, index)[:, 1]
        assert_close(found, [shares] * 3)


def test_multinomial_ratios_are_against_the_reference(tmp_path):
    fit = om.multinomial("pain ~ arm", TABLE, reference="low", frequency="n")
    ax = drawn(fit, "forest")
    assert_close(ax.lines[1].get_xdata(), [2, 14])
    assert "each category of pain against low" in words_on(ax)
    findings = reported(fit, tmp_path)["Findings"]
    assert (
        "14.0 (" in findings
        and "being mid rather than low, where arm is b rather than a" in findings
    )


def test_an_ordinal_report_warns_of_odds_that_are_not_proportional(tmp_path):
    page = reported(om.ordinal("pain ~ arm", TABLE, order=ORDER, frequency="n"), tmp_path)
    assert "coefficients differ between thresholds" in page["Findings"]
    assert "order=['low', 'mid', 'high']" in page["To reproduce"]
    assert "Odds ratio for a higher category of pain" in page.plots


def test_ordinal_curves_add_up_and_lean_the_right_way(tmp_path):
    fit = om.ordinal("pmin(k, 2) ~ x + g", DATA, "probit")
    curves = np.array([line.get_ydata() for line in drawn(fit).lines])
    assert_close(curves.sum(axis=0), np.ones(curves.shape[1]))
    assert curves[2, 0] < curves[2, -1]
    assert "rises as x increases" in reported(reloaded(fit, tmp_path), tmp_path)["Findings"]
    for kind, options in (("roc", {}), ("curve", {"by": "g"})):
        with pytest.raises(om.OddsmithError, match=r"not available for this model|no by="):
            drawn(fit, kind, **options)
