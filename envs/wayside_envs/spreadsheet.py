"""Tables as people save them, in CSV or a workbook, and tables for them to open.

Faults are InputErrors that name the row. The caller adds the file.
"""

import csv
import io
import json
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from wayside_envs.errors import InputError

WORKBOOKS = ".xlsx", ".xlsm"
SEPARATORS = ",;\t|"
HEADER_ROWS = 20
"""The header is among this many first rows."""
MAX_CELL, MAX_COLUMNS, MAX_SHEET_ROWS = 10_000, 1000, 2**20
MAX_UNPACKED = 128 * 2**20
"""Bytes, of a workbook."""
FORMULA = r"(?=\s*[-+=@])"
"""Matches where a spreadsheet would begin to compute."""

Fit = Callable[[Sequence[str]], int]
"""How many of the wanted columns a row names."""


class Line(NamedTuple):
    number: int
    cells: list[str]


class Sheet(NamedTuple):
    header: Line
    lines: list[Line]
    """Those below the header that are not empty."""
    separator: str = ","


class NoHeaderError(InputError):
    """None of the first rows names a wanted column."""


def read_csv(data: bytes, fit: Fit) -> Sheet:
    """With the separator and the header row that fit best."""
    text = _decoded(data)
    start = "".join(line[:MAX_CELL] for line in islice(io.StringIO(text, newline=None), HEADER_ROWS))[: 10 * MAX_CELL]
    tops = {mark: list(_cells(start, mark, strict=False)) for mark in SEPARATORS}
    separator = max(
        SEPARATORS,
        key=lambda mark: max((fit([cell for cell in row if mark not in cell]) for row in tops[mark]), default=0),
    )
    rows: list[list[str]] = []
    if any(map(fit, tops[separator])):
        try:
            for row in _cells(text, separator, strict=True):
                rows.append(row)
        except csv.Error:
            raise InputError(f"row {len(rows) + 1}: a quote does not close its cell, or a cell has no end") from None
    sheet = _sheet(rows if rows else [[text.strip()[:1]]], fit)._replace(separator=separator)
    width, widths = len(sheet.header.cells), {len(line.cells) for line in sheet.lines}
    short = [line for line in sheet.lines if len(line.cells) < width]
    if len(widths) > 1 and short == sheet.lines[-1:] and not text.endswith(("\n", "\r")):
        raise InputError(f"row {sheet.lines[-1].number}: the file ends in the middle of this row")
    for number, cells in sheet.lines:
        unnamed = [cell for name, cell in zip(sheet.header.cells[1:], cells[1:], strict=False) if not name]
        if any(unnamed + cells[width:]) or (len(cells) > width and len(widths) > 1):
            cause = f"has more cells than the header has names; put quotes round any with a {separator!r}"
            raise InputError(f"row {number}: {cause}")
    return sheet


class Workbook:
    """Its cells are read as the text that means the same in a CSV file."""

    def __init__(self, data: bytes) -> None:
        import openpyxl

        with _parsing():
            if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED:
                raise InputError(f"unpacks to more than {MAX_UNPACKED >> 20} MiB, which is the limit")
            self._books = [
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
                for results in (False, True)
            ]
        self.titles: list[str] = [own.title for own in self._books[0].worksheets if own.sheet_state == "visible"]

    def sheet(self, title: str, fit: Fit) -> Sheet:
        with _parsing():
            rows = self._rows(0, title)
            if any(cell.data_type == "f" for row in rows for cell in row):
                rows = [
                    [*map(_result, typed, results)] for typed, results in zip(rows, self._rows(1, title), strict=True)
                ]
            texts = [[_text(cell) for cell in row] for row in rows]
        return _sheet(texts, fit)

    def _rows(self, book: int, title: str) -> list[Sequence[Any]]:
        sheet = self._books[book][title]
        sheet.reset_dimensions()  # Some programs write wrong ones.
        return [row[:MAX_COLUMNS] for row in islice(sheet.iter_rows(), MAX_SHEET_ROWS)]


def read_columns(
    data: bytes, is_workbook: bool, required: Collection[str], optional: Collection[str] = ()
) -> list[tuple[str, dict[str, str]]]:
    """The place and the cells of each row, by the columns' names in lower case. Other columns are passed over.

    Of a workbook, the first sheet that names one of them is read.
    """

    def fit(cells: Sequence[str]) -> int:
        return len({tidy(cell).casefold() for cell in cells} & {*required})

    try:
        sheet = _first_sheet(Workbook(data), fit) if is_workbook else read_csv(data, fit)
    except NoHeaderError:
        raise NoHeaderError(f"none of the first {HEADER_ROWS} rows has the columns {', '.join(required)}") from None
    header = [cell.casefold() for cell in sheet.header.cells]
    for name in (*required, *optional):
        if header.count(name) > 1:
            raise InputError(f"row {sheet.header.number}: has the column {name} twice")
        if name in required and name not in header:
            raise InputError(f"row {sheet.header.number}: there is no column {name!r}")
    columns = {name: header.index(name) for name in (*required, *optional) if name in header}
    return [
        (f"row {number}", {name: "".join(cells[at : at + 1]) for name, at in columns.items()})
        for number, cells in sheet.lines
    ]


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """With a byte order mark, by which spreadsheets know UTF-8. Text that they would run gets an apostrophe."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        csv.writer(stream).writerows([*map(_field, row)] for row in rows)


def write_workbook(path: Path, sheets: Mapping[str, Iterable[Sequence[object]]]) -> None:
    """The first row of each sheet is its header. Text is stored as text, whatever it starts with."""
    from openpyxl import Workbook as NewWorkbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    def cell(sheet: Any, value: object) -> object:
        if isinstance(value, str):
            text = WriteOnlyCell(sheet, re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", value))
            text.data_type = "s"
            return text
        if isinstance(value, datetime):
            moment = WriteOnlyCell(sheet, value.replace(tzinfo=None))
            moment.number_format = "yyyy-mm-dd hh:mm"
            return moment
        return value

    book = NewWorkbook(write_only=True)
    for title, lines in sheets.items():
        sheet, rows = book.create_sheet(title), list(lines)
        sheet.freeze_panes = "A2"
        for number, column in enumerate(zip(*rows[:100], strict=True), 1):
            sheet.column_dimensions[get_column_letter(number)].width = 2 + min(max(len(str(x)) for x in column), 40)
        for row in rows:
            sheet.append([cell(sheet, value) for value in row])
    book.save(path)


def inert(text: str) -> str:
    """With an apostrophe before each formula, also after what another locale takes for a separator."""
    return re.sub(rf"(^|[;\t\r\n]){FORMULA}", r"\1'", text)


def tidy(cell: str) -> str:
    """With single spaces, nothing invisible, and none of the apostrophes that `inert` adds."""
    if cell.isascii() and cell.isalnum():
        return cell
    spaced = " ".join(re.sub("[\0\u200b\ufeff]", "", cell).split())
    return unicodedata.normalize("NFC", re.sub(rf"(^|;)'{FORMULA}", r"\1", spaced) if "'" in spaced else spaced)


def _decoded(data: bytes) -> str:
    """What is no Unicode is in Windows-1252, unless it shows the marks of another code page or of damaged UTF-8."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        at = error.start
    if encoding == "utf-8" and not re.search(rb"[\xc2-\xc5][\x80-\x9f\xa1-\xbf]", data):
        text = data.decode("cp1252", "replace")
        if not (odd := re.search("\ufffd|[\xa8\xb8À-ÿ]{4}|[£¥³¹¼¾¿][a-zà-ÿ]|[a-zà-ÿ]{2}[¹¾¿]", text)):
            return text
        at = odd.start()
    line = data.count(b"\n", 0, at) + 1
    raise InputError(f"line {line}: not UTF-8, UTF-16 or Western Windows text; save the file as CSV UTF-8 or as .xlsx")


def _cells(text: str, separator: str, strict: bool) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict)


def _sheet(rows: Sequence[Sequence[str]], fit: Fit) -> Sheet:
    if not any(map(any, rows)):
        raise NoHeaderError("it is empty")
    fits = [*map(fit, rows[:HEADER_ROWS])]
    if not any(fits):
        raise NoHeaderError(f"no header in the first {HEADER_ROWS} lines")
    top = fits.index(max(fits)) + 1
    header, lines = Line(top, [*map(tidy, rows[top - 1])]), []
    for number, row in enumerate(rows, 1):
        if number == top or not any(map(str.isalnum, "".join(row))):
            continue
        if max(map(len, row)) > MAX_CELL:
            raise InputError(f"row {number}: a cell has more than {MAX_CELL:,} characters, which is the limit")
        line = Line(number, [*map(tidy, row)])
        if number > top:
            lines.append(line)
        elif _filled(line) >= max(3, _filled(header) - 1):
            raise InputError(f"row {number}: looks like data, but is above the header in row {top}")
    return Sheet(header, lines)


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _first_sheet(book: Workbook, fit: Fit) -> Sheet:
    for title in book.titles:
        try:
            return book.sheet(title, fit)
        except NoHeaderError:
            continue
    raise NoHeaderError


@contextmanager
def _parsing() -> Iterator[None]:
    """openpyxl warns of styles that it drops, and meets a damaged file with any kind of exception."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception:
        raise InputError("not an .xlsx workbook, or one that is damaged or has a password") from None


def _result(typed: Any, result: Any) -> Any:
    """A formula that gives empty text has the type of text."""
    if typed.data_type == "f" and result.value is None and result.data_type == "n":
        cause = "has a formula without a result; open the workbook in a spreadsheet and save it"
        raise InputError(f"row {typed.row}: cell {typed.coordinate} {cause}")
    return result


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case float():
            text = f"{value:.15g}"
            return text + "0" * bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text))  # Or it could be thousands.
        case datetime():
            value = (value + timedelta(milliseconds=500)).replace(microsecond=0)
            is_day = value.time() == time() and "h" not in cell.number_format.lower()
            return str(value.date() if is_day else value)
        case time():
            return _clock(datetime.combine(datetime.min, value) - datetime.min)
        case timedelta():
            return _clock(value)
    return str(value)


def _clock(span: timedelta) -> str:
    minutes, seconds = divmod(round(span.total_seconds()), 60)
    return "{:02}:{:02}".format(*divmod(minutes, 60)) + (f":{seconds:02}" if seconds else "")


def _field(cell: object) -> object:
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "minutes")
    return inert(cell) if isinstance(cell, str) and not re.fullmatch(r"-\d+(\.\d+)?", cell) else cell
