"""Finding the tables of networks in a folder, a zip or a workbook."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from wayside_envs.archives import fault, is_junk, open_member, reading, zip_members
from wayside_envs.cargo.files.columns import REQUIRED_TABLES, TABLES, keyword
from wayside_envs.cargo.files.faults import Faults
from wayside_envs.cargo.files.tables import Row, Table, empty_table, fit_for, make_table
from wayside_envs.errors import InputError
from wayside_envs.spreadsheet import WORKBOOKS, Sheet, Workbook, read_csv

MAX_BYTES = 16 * 2**20
"""Of all the files that one path stands for, out of any zip."""
MAX_SCENARIOS = 100
SUFFIXES = ".csv", ".tsv", ".txt", *WORKBOOKS
PLAN = ".plan"
SHEET_TITLES = {
    "shipments": {"orders", "bookings"},
    "services": {"timetables", "schedules", "sailings"},
    "terminals": {"locations", "ports"},
}
"""What a sheet may be called if none has the table's own name."""

Found = Iterator[tuple[str, dict[str, Table]]]


class Files(NamedTuple):
    """The tables of one scenario. A sheet's path is its workbook's and then its title."""

    name: str
    paths: dict[str, PurePath]


class _Shelf:
    """Reads each file once, and all within one limit."""

    def __init__(self, opener: Callable[[PurePath], IO[bytes]], faults: Faults) -> None:
        self._opener, self._faults, self._allowed = opener, faults, MAX_BYTES
        self._books: dict[PurePath, Workbook] = {}
        self._sheets: dict[PurePath, tuple[Workbook, str]] = {}
        self._tables: dict[PurePath, Table] = {}

    def sheets_of(self, path: PurePath) -> dict[PurePath, str]:
        """The kind of each sheet that holds a table, if the workbook holds a network."""
        book = self._book(path)
        kinds = {title: kind for title in book.titles if (kind := _kind_named(title))}
        for kind in SHEET_TITLES.keys() - kinds.values():
            kinds |= {
                title: kind for title in book.titles if title not in kinds and SHEET_TITLES[kind] & {*_plurals(title)}
            }
        self._sheets |= {path / title: (book, title) for title in kinds}
        return {path / title: kind for title, kind in kinds.items()} if len({*kinds.values()}) > 1 else {}

    def scenarios(self, found: list[Files]) -> Found:
        for name, paths in found:
            for kind, path in paths.items():
                if path not in self._tables:
                    self._tables[path] = empty_table(kind, path, is_sound=False)
                    with self._faults.noted():
                        self._tables[path] = self._table(kind, path)
            yield name, {kind: self._tables[path] for kind, path in paths.items()}

    def _table(self, kind: str, path: PurePath) -> Table:
        header, lines, separator = self._sheet(kind, path)
        top, placed = Row(path, f"row {header.number}", {}, {}), [(f"row {number}", cells) for number, cells in lines]
        return make_table(kind, top, header.cells, placed, self._faults)._replace(separator=separator)

    def _sheet(self, kind: str, path: PurePath) -> Sheet:
        if path in self._sheets:
            book, title = self._sheets[path]
        elif path.suffix.lower() in WORKBOOKS:
            book = self._book(path)
            title = max(book.titles, key=lambda title: _kind_named(title) == kind, default="")
        else:
            data = self._bytes(path)
            with reading(path):
                return read_csv(data, fit_for(kind))
        with reading(path):
            return book.sheet(title, fit_for(kind))

    def _book(self, path: PurePath) -> Workbook:
        if path not in self._books:
            data = self._bytes(path)
            with reading(path):
                self._books[path] = Workbook(data)
        return self._books[path]

    def _bytes(self, path: PurePath) -> bytes:
        with reading(path), self._opener(path) as stream:
            data = stream.read(self._allowed + 1)
        if len(data) > self._allowed:
            raise fault(path, f"takes the tables past the limit of {MAX_BYTES // 2**20} MiB")
        self._allowed -= len(data)
        return data


def find_tables(path: Path, faults: Faults) -> Found:
    """The name and the tables of each scenario: one for each table of shipments, with the other tables beside it."""
    with reading(path):
        if path.is_dir():
            top, files = path, _files_in(path) or _files_in(path, "*/*")
            books = [] if files else sorted(filter(_is_workbook, path.iterdir()))
        elif not path.is_file():
            raise InputError("not a file" if path.exists() else "no such file or folder")
        elif path.suffix.lower() == ".zip":
            return _zipped_tables(path, faults)
        elif kind := table_kind(path):
            top, files = path.parent, [path, *(file for file in _files_in(path.parent) if table_kind(file) != kind)]
            books = [path] * _is_workbook(path)
        elif _is_workbook(path):
            top, files, books = path, [], [path]
        else:
            raise InputError(
                f"expected a folder, a zip, a workbook, or a table named after one of: {', '.join(TABLES)}"
            )
    shelf = _Shelf(_open, faults)
    sheets = {sheet: kind for book in books for sheet, kind in shelf.sheets_of(book).items()}
    return shelf.scenarios(_scenarios(top, sheets or _kinds(files)))


def table_kind(path: PurePath) -> str | None:
    if path.suffix.lower() not in SUFFIXES or path.name.startswith("~$") or path.stem.endswith(PLAN):
        return None
    return _kind_named(path.stem)


def _kind_named(name: str) -> str | None:
    """`Network - Shipments (2)` holds shipments. Of several such words, the last one counts."""
    words = " ".join(_plurals(name)).replace("fixeds bookings", "fixed_bookings").split()
    return next((word for word in reversed(words) if word in TABLES), None)


def _plurals(name: str) -> list[str]:
    return [word.rstrip("0123456789").removesuffix("s") + "s" for word in keyword(name).split("_")]


def _open(file: PurePath) -> IO[bytes]:
    return Path(file).open("rb")


def _kinds(files: Iterable[PurePath]) -> dict[PurePath, str]:
    return {file: str(table_kind(file)) for file in files}


def _is_table(name: PurePath) -> bool:
    return bool(table_kind(name)) and not is_junk(name)


def _is_workbook(path: PurePath) -> bool:
    return path.suffix.lower() in WORKBOOKS and not path.name.startswith(("~$", ".")) and not path.stem.endswith(PLAN)


def _files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return [file for file in folder.glob(pattern) if _is_table(file.relative_to(folder)) and not file.is_dir()]


def _zipped_tables(path: Path, faults: Faults) -> Found:
    """As in a folder, tables that lie deeper than others are passed over."""
    with reading(path):
        archive = zipfile.ZipFile(path)
    with archive:
        with reading(path):
            members = zip_members(archive, _is_table)
        depth = min((len(name.parts) for name in members), default=0)
        found = _scenarios(path, _kinds(path / name for name in members if len(name.parts) == depth))
        yield from _Shelf(lambda file: open_member(archive, members[file.relative_to(path)]), faults).scenarios(found)


def _scenarios(top: Path, kinds: dict[PurePath, str]) -> list[Files]:
    folders: dict[PurePath, dict[str, list[PurePath]]] = {}
    for file in sorted(kinds):
        folders.setdefault(file.parent, {}).setdefault(kinds[file], []).append(file)
    found = []
    for folder, tables in (folders or {top: {}}).items():
        is_book = _is_workbook(folder) and not Path(folder).is_dir()
        for kind in TABLES:
            names = [file.name for file in tables.get(kind, [])]
            if not names and kind in REQUIRED_TABLES:
                lacks = f"sheet named {kind}" if is_book else f"{kind}.csv"
                raise fault(folder, f"has no {lacks}; a network needs the tables {', '.join(REQUIRED_TABLES)}")
            if len(names) > 1 and kind != "shipments":
                raise fault(folder, f"{names[0]!r} and {names[1]!r} both hold {kind}; name one, or remove the other")
        shared = {kind: tables[kind][0] for kind in TABLES if kind in tables}
        for file in tables["shipments"]:
            name = folder.stem if is_book or (folder == top and not top.is_dir()) else Path(folder).resolve().name
            own = file.name if is_book else file.stem
            name += "" if keyword(own) == "shipments" or (is_book and len(tables["shipments"]) == 1) else f"-{own}"
            found.append(Files(name, shared | {"shipments": file}))
    if len(found) > MAX_SCENARIOS:
        raise fault(top, f"holds {len(found):,} tables of shipments, and {MAX_SCENARIOS} is the limit")
    return found
