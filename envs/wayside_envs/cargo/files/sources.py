"""Finding the tables of networks in a folder or a zip."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from wayside_envs.archives import fault, is_junk, open_member, reading, zip_members
from wayside_envs.cargo.files.columns import REQUIRED_TABLES, TABLES, keyword
from wayside_envs.cargo.files.tables import Table, read_table
from wayside_envs.errors import InputError

MAX_BYTES = 16 * 2**20
"""Of all the tables that one path stands for, unpacked."""
MAX_SCENARIOS = 100
SUFFIXES = ".csv", ".tsv", ".txt"
PLAN_SUFFIX = ".plan.csv"


class Files(NamedTuple):
    """The tables of one scenario."""

    name: str
    paths: dict[str, PurePath]


def find_tables(path: Path) -> Iterator[tuple[str, dict[str, Table]]]:
    """The name and the tables of each scenario: one for each table of shipments, with the other tables beside it."""
    with reading(path):
        if path.is_dir():
            top, files = path, _files_in(path) or _files_in(path, "*/*")
        elif not path.is_file():
            raise InputError("not a file" if path.exists() else "no such file or folder")
        elif kind := table_kind(path):
            top, files = path.parent, [path, *(file for file in _files_in(path.parent) if table_kind(file) != kind)]
        elif path.suffix.lower() != ".zip":
            raise InputError(f"expected a folder, a zip, or a CSV file named after one of: {', '.join(TABLES)}")
        else:
            return _zipped_tables(path)
    return _read(_scenarios(top, files), lambda file: Path(file).open("rb"))


def table_kind(path: PurePath) -> str | None:
    """`Network - Shipments (2).CSV` holds shipments. Of several such words, the last one counts."""
    if path.suffix.lower() not in SUFFIXES or path.name.startswith("~$") or path.name.endswith(PLAN_SUFFIX):
        return None
    words = [word.rstrip("0123456789").removesuffix("s") + "s" for word in keyword(path.stem).split("_")]
    return next((word for word in reversed(words) if word in TABLES), None)


def _is_table(name: PurePath) -> bool:
    return bool(table_kind(name)) and not is_junk(name)


def _files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return [file for file in folder.glob(pattern) if _is_table(file.relative_to(folder)) and not file.is_dir()]


def _zipped_tables(path: Path) -> Iterator[tuple[str, dict[str, Table]]]:
    """As in a folder, tables that lie deeper than others are passed over."""
    with reading(path):
        archive = zipfile.ZipFile(path)
    with archive:
        with reading(path):
            members = zip_members(archive, _is_table)
        depth = min((len(name.parts) for name in members), default=0)
        found = _scenarios(path, [path / name for name in members if len(name.parts) == depth])
        yield from _read(found, lambda file: open_member(archive, members[file.relative_to(path)]))


def _scenarios(top: Path, files: Iterable[PurePath]) -> list[Files]:
    folders: dict[PurePath, dict[str | None, list[PurePath]]] = {}
    for file in sorted(files):
        folders.setdefault(file.parent, {}).setdefault(table_kind(file), []).append(file)
    found = []
    for folder, tables in (folders or {top: {}}).items():
        for kind in TABLES:
            names = [file.name for file in tables.get(kind, [])]
            if not names and kind in REQUIRED_TABLES:
                raise fault(folder, f"has no {kind}.csv; a network needs {'.csv, '.join(REQUIRED_TABLES)}.csv")
            if len(names) > 1 and kind != "shipments":
                raise fault(folder, f"{names[0]!r} and {names[1]!r} both hold {kind}; name one, or remove the other")
        shared = {str(kind): paths[0] for kind, paths in tables.items()}
        for file in tables["shipments"]:
            name = Path(folder).resolve().name if folder != top or top.is_dir() else top.stem
            name += "" if keyword(file.stem) == "shipments" else f"-{file.stem}"
            found.append(Files(name, shared | {"shipments": file}))
    if len(found) > MAX_SCENARIOS:
        raise fault(top, f"holds {len(found):,} tables of shipments, and {MAX_SCENARIOS} is the limit")
    return found


def _read(found: list[Files], opener: Callable[[PurePath], IO[bytes]]) -> Iterator[tuple[str, dict[str, Table]]]:
    allowed, tables = MAX_BYTES, {}
    for name, paths in found:
        for kind, path in paths.items():
            if path not in tables:
                with reading(path), opener(path) as stream:
                    data = stream.read(allowed + 1)
                if (allowed := allowed - len(data)) < 0:
                    raise fault(path, f"takes the tables past the limit of {MAX_BYTES // 2**20} MiB")
                tables[path] = read_table(kind, path, data)
        yield name, {kind: tables[path] for kind, path in paths.items()}
