"""The one reader and writer of tables."""

import io
import random
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from wayside_envs.errors import InputError
from wayside_envs.spreadsheet import read_columns, write_csv, write_workbook


def workbook(*rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


def column(data, is_workbook=False):
    return [cells["a"] for _, cells in read_columns(data, is_workbook, ["a", "b"])]


def test_the_cells_of_a_workbook_become_text_with_one_meaning():
    values = {
        "12": 12,
        "1.25": 1.25,
        "1.2340": 1.234,
        "0.3": 0.1 + 0.2,
        "2027-03-15": date(2027, 3, 15),
        "2027-03-15 00:00:00": datetime(2027, 3, 15),
        "06:30": time(6, 30),
        "30:15": timedelta(hours=30.25),
    }
    data = workbook(["Week 11"], [], [" A ", "B"], *([value, 1] for value in values.values()))
    assert column(data, True) == [*values]


def test_a_formula_without_a_result_is_no_empty_cell():
    with pytest.raises(InputError, match="row 2: cell A2 has a formula without a result"):
        column(workbook(["a", "b"], ["=1+1", 1]), True)


@pytest.mark.parametrize("name", ["Köln", "Liège €", "Århus", "São Paulo", "Größe m³", "£12"])
def test_western_windows_text_is_read(name):
    assert column(f"a;b\n{name};1\n".encode("cp1252")) == [name]


@pytest.mark.parametrize(
    "name", ["Łódź".encode("cp1250"), "Москва".encode("cp1251"), "Αθήνα".encode("cp1253"), "Köln".encode() + b"\xf6"]
)
def test_other_code_pages_and_damaged_text_are_refused(name):
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        column(b"a;b\n" + name + b";1\n")


def test_text_stays_text_and_comes_back(tmp_path):
    texts = ["=1+1", "+49 30", "-a", "@b", "x;=c", "#N/A", "007"]
    rows = [["a", "b"], *([text, 1] for text in texts)]
    write_csv(tmp_path / "t.csv", rows)
    write_workbook(tmp_path / "t.xlsx", {"T": rows})
    assert "\n'=1+1," in (tmp_path / "t.csv").read_text("utf-8")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx")["T"]["A"]} == {"s"}
    assert column((tmp_path / "t.csv").read_bytes()) == column((tmp_path / "t.xlsx").read_bytes(), True) == texts


def test_a_damaged_workbook_is_read_or_refused():
    rng, refused = random.Random(0), 0
    with zipfile.ZipFile(io.BytesIO(workbook(["a", "b"], [1, 2]))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(40):
        name, stream = rng.choice([name for name in parts if name.startswith("xl/w")]), io.BytesIO()
        part = bytearray(parts[name])
        part[rng.randrange(len(part))] = rng.choice(b'<>"19aZ\0')
        with zipfile.ZipFile(stream, "w") as archive:
            for key, content in (parts | {name: bytes(part)}).items():
                archive.writestr(key, content)
        try:
            column(stream.getvalue(), True)
        except InputError:
            refused += 1
    assert refused > 10
