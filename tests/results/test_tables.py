import csv
import io
import json
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import oddsmith as om
from oddsmith.results import text
from oddsmith.results.vector import Vector

HOSTILE = [
    "<script>alert(1)</script>",
    r"\input{secret} $x_1^2$ 5% & #~",
    "[link](page) ![i](u) *a* _b_ `c` | \\",
    "=1+1",
    " +cmd",
    "@SUM(A1)",
    "-2+3",
    "a\r=1+1",
    'two\nlines, "quoted"',
    "\x1b[2J\u202e",
    "体重",
]


def holding(name):
    return om.Table({"term": [name], name: [1.5]}, title=name, notes=[name])


@pytest.mark.parametrize("name", HOSTILE)
class TestTextStaysText:
    def test_terminal(self, name):
        lines = holding(name).to_text().split("\n")
        assert len(lines) == 6
        assert all(line.isprintable() for line in lines)
        assert text.width(lines[2]) == text.width(lines[3])

    def test_html(self, name):
        markup = holding(name.replace("\x1b", "").replace("\r", "")).to_html()
        page = ElementTree.fromstring(f"<div>{markup}</div>")
        assert " ".join(part.tag for part in page.iter()) == (
            "div table caption thead tr th th tbody tr td td p"
        )
        assert page.find(".//td").text == name.replace("\x1b", "").replace("\r", "")

    def test_markdown(self, name):
        # An underscore within a word is no markup.
        unescaped = re.sub(r"\\.|x_1", "", holding(name).to_markdown())
        assert re.sub(r"[^<>\[\]*_`|&$]", "", unescaped) == "****" + "|||" * 3

    def test_latex(self, name):
        source = holding(name).to_latex()
        commands = set(re.findall(r"\\([a-z]+)", source.replace("\\\\", "")))
        own = {"begin", "end", "hline", "char"}
        own |= {"expandafter", "providecommand", "csname", "detokenize", "endcsname"}
        assert {c for c in commands if not c.startswith("text")} <= own
        assert re.sub(r"[^&%$#_^~]", "", re.sub(r"\\.", "", source)) == "&&"

    def test_csv(self, name):
        header, row = csv.reader(io.StringIO(holding(name).to_csv(), newline=""))
        assert header[1] == row[0] == ("'" + name if name.strip()[0] in "=+-@" else name)

    def test_json(self, name):
        assert json.loads(holding(name).to_json()) == [{"term": name, name: 1.5}]


TABLE = om.Table({"term": ["a", "b", None, "-3"], "estimate": [1 / 3, np.inf, -np.inf, np.nan]})


def test_exports_keep_every_digit_and_are_strict():
    assert TABLE.to_csv() == f"term,estimate\na,{1 / 3}\nb,inf\n,-inf\n-3,\n"
    rows = json.loads(TABLE.to_json(), parse_constant=pytest.fail)
    assert [row["estimate"] for row in rows] == [1 / 3, "inf", "-inf", None]
    for frame in (TABLE.to_polars(), TABLE.to_pandas()):
        assert list(frame.columns) == TABLE.columns
        np.testing.assert_array_equal(frame["estimate"], TABLE["estimate"])


def test_a_long_table_prints_its_ends_and_exports_all():
    table = om.Table({"n": np.arange(1000)})
    assert repr(table).split()[1:21] == [str(n) for n in (*range(10), *range(990, 1000))]
    assert "of 1,000 rows" in table._repr_html_()
    assert table.to_markdown().count("\n") == 1001


@pytest.mark.parametrize("form", ["text", "markdown", "latex", "html", "csv"])
def test_an_empty_table_has_its_header(form):
    assert "estimate" in getattr(om.Table({"estimate": []}), f"to_{form}")()


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0, "0"),
        (9.99996, "10.00"),
        (-0.00012346, "-0.0001235"),
        (123456.7, "123457"),
        (1e-7, "1.000e-07"),
    ],
)
def test_numbers_have_four_significant_digits(value, shown):
    assert text.number(value) == shown


VECTOR = Vector(["Intercept", "I(x^2)", "g[b]"], np.array([1.0, 2.0, 4.0]))


def test_a_vector_works_by_name_and_as_an_array():
    assert VECTOR["I(x ** 2)"] == VECTOR[1] == 2
    assert VECTOR[["g[b]", "(Intercept)"]].tolist() == [4, 1]
    assert dict(np.log2(VECTOR) + 1) == {"Intercept": 1, "I(x^2)": 2, "g[b]": 3}
    assert np.ones(3) @ VECTOR == np.sum(VECTOR) == 7
    assert VECTOR.to_pandas().to_dict() == dict(VECTOR)


@pytest.mark.parametrize("result", [TABLE, VECTOR], ids=["table", "vector"])
def test_without_pandas_the_error_says_how_to_install_it(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(om.OddsmithError, match="pip install pandas") as caught:
        result.to_pandas()
    assert isinstance(caught.value, ImportError)
