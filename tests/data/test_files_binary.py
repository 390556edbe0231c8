"""Workbooks and Parquet."""

import gzip
from datetime import date

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from oddsmith.data.files import read
from oddsmith.errors import DataError


@pytest.fixture
def workbook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def workbook(**sheets):
        with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for i, row in enumerate(rows):
                    sheet.write_row(i, 0, row)
        return "book.xlsx"

    return workbook


def test_sheet_under_a_title(workbook):
    rows = [
        [],
        ["Trial 7"],
        [None, "dose", "ok", "day", "pain", "mass"],
        [None, 1.25e-12, True, date(2020, 4, 3), "None", 1.234],
        [],
        [None, " 2 ", "false", "2020-04-05", "NA", 2.345],
    ]
    file = read(workbook(Empty=[], Data=rows))
    assert file.to_polars().to_dict(as_series=False) == {
        "dose": [1.25e-12, 2],
        "ok": [True, False],
        "day": [date(2020, 4, 3), date(2020, 4, 5)],
        "pain": ["None", None],
        "mass": [1.234, 2.345],
    }
    assert file.where(1) == "row 2 (row 6 of sheet 'Data' in 'book.xlsx')"
    assert file.cells()["day"].to_list() == ["2020-04-03", "2020-04-05"]


def test_late_stray_cell(workbook):
    with pytest.raises(DataError, match=r"'x' has '>5' in row 1501 \(row 1502 of sheet"):
        read(workbook(Data=[["x"], *[[1]] * 1500, [">5"]])).column("x")


def test_decimal_comma_leaves_true_numbers_alone(workbook):
    path = workbook(Data=[["x"], [1.234], ["2,5"]])
    with pytest.raises(DataError, match="--decimal"):
        read(path).column("x")
    assert read(path, decimal=",").column("x").values.tolist() == [1.234, 2.5]


def test_choice_of_sheet(workbook):
    path = workbook(Old=[["x"], [1]], Empty=[], New=[["x"], [2]])
    with pytest.raises(DataError, match=r"2 sheets .*'Old', 'New'.*--sheet"):
        read(path)
    for sheet in ("New", "new", 3, "3"):
        assert read(path, sheet=sheet).column("x").values.tolist() == [2]
    with pytest.raises(DataError, match=r"no sheet 0 .*'Old', 'Empty', 'New'"):
        read(path, sheet=0)
    with pytest.raises(DataError, match="empty"):
        read(path, sheet="Empty")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet(tmp_path, pack):
    grade = pl.Series(["high", "low"], dtype=pl.Enum(["low", "high"]))
    frame = pl.DataFrame({"X": [1, None], "grade": grade, "^.*$": ["NA", "a"], "list": [[1], [2]]})
    path = tmp_path / "part[1].parquet"
    frame.write_parquet(tmp_path / "plain")
    path.write_bytes(pack((tmp_path / "plain").read_bytes()))
    file = read(path)
    assert len(file) == 2
    assert file.column("x").values[0] == 1
    assert file.column("grade").levels == ("low", "high")
    assert file.column("^.*$").levels == ("a", "NA")
    assert file.cells().equals(frame)
    with pytest.raises(DataError, match="missing does not apply"):
        read(path, missing="NA")


def test_pandas_index_is_no_variable(tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, index=[7, 3, 4]).to_parquet(tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet").names == ["x"]
