"""CSV files as rows of text under known column names, and back."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

from wayside_envs.archives import fault
from wayside_envs.cargo.files.columns import NOTES, TABLES, column_names, keyword
from wayside_envs.cargo.records import MAX_SHIPMENTS
from wayside_envs.errors import InputError
from wayside_envs.spreadsheet import FORMULA, inert

MAX_ROWS = MAX_SHIPMENTS
MAX_CELL = 10_000
HEADER_ROWS = 20
"""The header is among this many first lines."""
SEPARATORS = ",;\t|"


class Row(NamedTuple):
    file: object
    place: str
    cells: dict[str, str]
    """By column. Empty ones are left out."""

    def fault(self, cause: str) -> InputError:
        return fault(self.file, f"{self.place}: {cause}")


class Table(NamedTuple):
    kind: str
    file: object
    rows: list[Row]
    separator: str = ","


def shown(text: str) -> str:
    """A user's text in a one-line message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(word[:200], list(known), 1, cutoff)), None)


def read_table(kind: str, path: PurePath, data: bytes) -> Table:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        breaks = data.count(b"\n", 0, error.start)
        cause = "not UTF-8 or UTF-16, and a Windows code page leaves open which letters are meant"
        raise fault(path, f"line {breaks + 1}: {cause}; save the file as CSV UTF-8") from None
    if not text.strip():
        raise fault(path, "the file is empty")
    separator, header_row = _find_header(kind, path, text)
    top: list[tuple[int, list[str]]] = []
    body, number = top.copy(), 0
    try:
        for number, line in enumerate(_reader(text, separator, strict=True), 1):
            if any(map(str.isalnum, "".join(line))):
                (body if number > header_row else top).append((number, line))
            if len(body) > MAX_ROWS:
                raise fault(path, f"has more than {MAX_ROWS:,} rows, which is the limit")
    except csv.Error:
        raise fault(path, f"row {number + 1}: a quote does not close its cell, or a cell has no end") from None
    header = top.pop()[1] if top else []
    for number, line in top:
        if _filled(line) >= max(3, _filled(header) - 1):
            raise fault(path, f"row {number}: looks like data, but is above the header in row {header_row}")
    columns = read_header(kind, Row(path, f"row {header_row}", {}), header)
    widths = {len(line) for _, line in body}
    if body and len(body[-1][1]) < len(header) and not text.endswith(("\n", "\r")) and len(widths) > 1:
        raise fault(path, f"row {body[-1][0]}: the file ends in the middle of this row")
    rows = []
    for number, line in body:
        rows.append(row := read_row(path, f"row {number}", zip(columns, line, strict=False)))
        unnamed = [cell for name, cell in zip(header[1:], line[1:], strict=False) if not name.strip()]
        if _filled(unnamed + line[len(header) :]) or (len(line) > len(header) and len(widths) > 1):
            raise row.fault(f"has more cells than the header has names; put quotes round any with a {separator!r}")
    return Table(kind, path, rows, separator)


def read_header(kind: str, place: Row, header: Sequence[str]) -> list[str | None]:
    """The column that each name stands for, or None if it is passed over."""
    names = column_names(kind)
    columns: list[str | None] = []
    for text in header:
        column = None if text.strip().startswith("#") else names.get(key := keyword(text))
        if column and column in columns:
            raise place.fault(f"{shown(header[columns.index(column)])} and {shown(text)} are both the column {column}")
        if not column and not text.strip().startswith("#") and key and key not in NOTES:
            close = nearest(key, names)
            hint = f"did you mean {names[close]!r}?" if close else f"known: {', '.join(TABLES[kind])}."
            raise place.fault(f"unknown column {shown(text)}; {hint} A name that starts with # is passed over")
        columns.append(column)
    for name, known in TABLES[kind].items():
        if known.required and name not in columns:
            raise place.fault(f"there is no column {name!r}")
    return columns


def read_row(file: object, place: str, cells: Iterable[tuple[str | None, str]]) -> Row:
    tidy = {column: _tidy(cell) for column, cell in cells if column}
    row = Row(file, place, {column: cell for column, cell in tidy.items() if cell})
    for column, cell in row.cells.items():
        if len(cell) > MAX_CELL:
            raise row.fault(f"{column} has more than {MAX_CELL:,} characters, which is the limit")
    return row


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """With a byte order mark, by which spreadsheets know UTF-8. Text that they would run gets an apostrophe."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        csv.writer(stream).writerows([*map(_inert, row)] for row in (header, *rows))


def _inert(cell: object) -> object:
    return inert(cell) if isinstance(cell, str) and not re.fullmatch(r"-\d+(\.\d+)?", cell) else cell


def _tidy(cell: str) -> str:
    spaced = " ".join(re.sub("[\0\u200b\ufeff]", "", cell).split())
    return unicodedata.normalize("NFC", re.sub(rf"(^|;)'{FORMULA}", r"\1", spaced) if "'" in spaced else spaced)


def _find_header(kind: str, path: PurePath, text: str) -> tuple[str, int]:
    """The separator and the row that give the most known names."""
    names, best = column_names(kind), (0, ",", 0)
    start = "".join(line[:MAX_CELL] for line in islice(io.StringIO(text, newline=None), HEADER_ROWS))[: 10 * MAX_CELL]
    for separator in SEPARATORS:
        for number, line in enumerate(_reader(start, separator, strict=False), 1):
            if (known := len({keyword(cell) for cell in line if separator not in cell} & names.keys())) > best[0]:
                best = known, separator, number
    if not best[0]:
        required = ", ".join(name for name, column in TABLES[kind].items() if column.required)
        raise fault(path, f"no header in the first {HEADER_ROWS} lines; {kind} need at least the columns {required}")
    return best[1:]


def _reader(text: str, separator: str, strict: bool) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict)


def _filled(line: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in line)
