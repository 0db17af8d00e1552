"""Sheets as rows of text under known column names."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from wayside_envs.archives import fault
from wayside_envs.cargo.files.columns import TABLES, keyword
from wayside_envs.cargo.files.faults import Faults
from wayside_envs.cargo.files.headers import Heading, heading_of, read_header
from wayside_envs.cargo.records import MAX_SHIPMENTS
from wayside_envs.errors import InputError
from wayside_envs.spreadsheet import Fit

MAX_ROWS = MAX_SHIPMENTS
_TOTAL = r"(?:(?:grand|sub)_?)?(?:totals?|totaal|totale|sum|summe|gesamt|gesamtergebnis)"


class Row(NamedTuple):
    file: object
    place: str
    cells: dict[str, str]
    """By column. Empty ones are left out."""
    further: dict[str, str]
    """The cells of the user's own columns, by their names."""

    def fault(self, cause: str) -> InputError:
        return fault(self.file, f"{self.place}: {cause}")


class Table(NamedTuple):
    kind: str
    header: Row
    headings: list[Heading]
    rows: list[Row]
    separator: str = ","
    is_sound: bool = True
    """False if a fault has been noted that leaves it unclear what the table holds."""

    @property
    def file(self) -> object:
        return self.header.file

    def heading(self, column: str) -> Heading | None:
        return next((heading for heading in self.headings if heading.column == column), None)


def shown(text: str) -> str:
    """A user's text in a one-line message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(word[:200], list(known), 1, cutoff)), None)


def fit_for(kind: str) -> Fit:
    return lambda cells: len({heading_of(kind, cell.strip()).column for cell in cells if 0 < len(cell) < 100} - {None})


def empty_table(kind: str, file: object, is_sound: bool = True) -> Table:
    return Table(kind, Row(file, "row 1", {}, {}), [], [], is_sound=is_sound)


def make_table(
    kind: str, top: Row, header: Sequence[str], lines: Sequence[tuple[str, Sequence[str]]], faults: Faults
) -> Table:
    """`lines` have the place and the cells of each row. Rows of totals are left out."""
    if len(lines) > MAX_ROWS:
        raise fault(top.file, f"has more than {MAX_ROWS:,} rows, which is the limit")
    headings, causes = read_header(kind, header)
    for cause in causes:
        faults.add(top.fault(cause))
    required, rows = {name for name, column in TABLES[kind].items() if column.required}, []
    carried = [heading.is_carried for heading in headings]
    for place, line in lines:
        cells = {heading.column: cell for heading, cell in zip(headings, line, strict=False) if heading.column and cell}
        if not _is_total(line, is_whole=required <= cells.keys(), has_ends="origin" in required):
            own = zip(header, line, carried, strict=False)
            rows.append(Row(top.file, place, cells, {name: cell for name, cell, keeps in own if keeps and cell}))
    return Table(kind, top, headings, rows, is_sound=not causes)


def _is_total(line: Sequence[str], is_whole: bool, has_ends: bool) -> bool:
    """A customer may be called Total, so a row with both its ends is none."""
    if is_whole and has_ends:
        return False
    label = keyword(next((cell for cell in line if cell), ""))
    return bool(re.fullmatch(_TOTAL if is_whole else rf"{_TOTAL}(?:_.*)?|.*_{_TOTAL}", label))
