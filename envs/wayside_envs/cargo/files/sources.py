"""Finding the tables of networks in a folder or a zip."""

import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, NamedTuple

from wayside_envs.cargo.files.columns import REQUIRED_TABLES, TABLES, keyword
from wayside_envs.cargo.files.tables import Table, fault, read_table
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
    with _reading(path):
        if path.is_dir():
            found = _scenarios(path, _files_in(path) or _files_in(path, "*/*"))
        elif not path.is_file():
            raise fault(path, "not a file" if path.exists() else "no such file or folder")
        elif path.suffix.lower() == ".zip":
            yield from _zipped_tables(path)
            return
        elif kind := table_kind(path):
            found = _scenarios(path.parent, [path, *(at for at in _files_in(path.parent) if table_kind(at) != kind)])
        else:
            raise fault(path, f"expected a folder, a zip, or a CSV file named after one of: {', '.join(TABLES)}")
    yield from _read(found, lambda file: Path(file).open("rb"))  # noqa: SIM115


def table_kind(path: PurePath) -> str | None:
    """`Network - Shipments (2).CSV` holds shipments. Of several such words, the last one counts."""
    if path.suffix.lower() not in SUFFIXES or path.name.startswith((".", "~$")) or path.name.endswith(PLAN_SUFFIX):
        return None
    words = [word.rstrip("0123456789").removesuffix("s") + "s" for word in keyword(path.stem).split("_")]
    return next((word for word in reversed(words) if word in TABLES), None)


def _files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return [file for file in folder.glob(pattern) if table_kind(file) and not file.is_dir()]


def _zipped_tables(path: Path) -> Iterator[tuple[str, dict[str, Table]]]:
    with zipfile.ZipFile(path) as archive:
        members: dict[PurePath, zipfile.ZipInfo] = {}
        for member in archive.infolist():
            name = path / PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
            if member.filename.endswith("/") or not table_kind(name):
                continue
            if members.setdefault(name, member) is not member:
                raise fault(name, "the zip holds it twice")
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise fault(name, "encrypted, or packed by a method other than deflate; unzip it first")
        yield from _read(_scenarios(path, members), lambda file: archive.open(members[file]))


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
    room, tables = MAX_BYTES, {}
    for name, paths in found:
        for kind, path in paths.items():
            if path not in tables:
                with _reading(path), opener(path) as stream:
                    data = stream.read(room + 1)
                if (room := room - len(data)) < 0:
                    raise fault(path, f"takes the tables past the limit of {MAX_BYTES // 2**20} MiB")
                tables[path] = read_table(kind, path, data)
        yield name, {kind: tables[path] for kind, path in paths.items()}


@contextmanager
def _reading(path: PurePath) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise fault(path, error.strerror or "cannot be read") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError):
        raise fault(path, "not a zip, or a damaged one") from None
