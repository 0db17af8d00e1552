"""The scenario files in a folder or a zip, and their bytes."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

from wayside_envs.errors import InputError
from wayside_envs.rail.files.values import inside

MIB = 2**20
MAX_BYTES = {".pkl": 512 * MIB, ".json": 32 * MIB}
"""A pickle may hold distance maps, which we skip."""
MAX_FILES = 10_000
MAX_UNPACKED_BYTES = 1024 * MIB
MAX_ZIP_RATIO = 100
SMALL_ZIP_BYTES = 8 * MIB
"""A zip that unpacks to no more than this may be packed at any ratio."""


class Source(NamedTuple):
    path: PurePath
    """A file inside a zip has the zip as its folder."""
    data: bytes


def file_source(path: Path) -> Source:
    with _reading(path):
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("not a file")
        _check_file(path, size)
        return Source(path, path.read_bytes())


def collected_sources(path: Path) -> Iterator[Source] | None:
    """None if the path is neither a folder nor a zip."""
    with _reading(path):
        if path.is_dir():
            return _folder_sources(path)
    return _zip_sources(path) if path.suffix.lower() == ".zip" else None


def _folder_sources(folder: Path) -> Iterator[Source]:
    with _reading(folder):
        found = _in_order(_walk(folder))
    for name in found:
        yield file_source(folder / name)


def _zip_sources(path: Path) -> Iterator[Source]:
    with _reading(path):
        if path.exists() and not path.is_file():
            raise InputError("not a file")
        archive = zipfile.ZipFile(path)
    with archive:
        with _reading(path):
            members = _members(archive, path.stat().st_size)
        for name, member in members:
            with _reading(path / name):
                _check_file(name, member.file_size)
                if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InputError("encrypted, or packed by a method other than deflate; unzip it first")
                with archive.open(member) as stream:
                    data = stream.read(member.file_size)
            yield Source(path / name, data)


def _members(archive: zipfile.ZipFile, packed: int) -> list[tuple[PurePath, zipfile.ZipInfo]]:
    members: dict[PurePath, zipfile.ZipInfo] = {}
    for member in archive.infolist():
        name = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if not member.filename.endswith("/") and _is_wanted(name) and members.setdefault(name, member) is not member:
            raise InputError(f"the zip holds {str(name)!r} twice")
    unpacked = sum(member.file_size for member in members.values())
    if unpacked > (limit := min(MAX_UNPACKED_BYTES, max(SMALL_ZIP_BYTES, MAX_ZIP_RATIO * packed))):
        raise InputError(f"unpacks to {unpacked} bytes, and the limit for a zip of its size is {limit}; unzip it first")
    return [(name, members[name]) for name in _in_order(members)]


def _walk(folder: Path) -> Iterator[PurePath]:
    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename!r}: {error.strerror}")

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _is_junk(name))
        yield from filter(_is_wanted, (Path(parent, name).relative_to(folder) for name in files))


def _is_junk(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name == "__MACOSX"


def _is_wanted(name: PurePath) -> bool:
    """An .mpk is a scenario too: it is refused later, not passed over."""
    return name.suffix.lower() in (*MAX_BYTES, ".mpk") and not any(map(_is_junk, name.parts))


def _in_order(names: Iterable[PurePath]) -> list[PurePath]:
    found = []
    for name in names:
        found.append(name)
        if len(found) > MAX_FILES:
            raise InputError(f"holds more than {MAX_FILES} scenario files, which is the limit")
    return sorted(found, key=lambda name: ([_natural(part) for part in name.with_suffix("").parts], name.parts))


def _natural(name: str) -> list[tuple[int, str]]:
    """Sorts level_2 before level_10."""
    pieces = re.split("([0-9]+)", name.casefold())
    return [(len(piece.lstrip("0")), piece.lstrip("0")) if odd % 2 else (0, piece) for odd, piece in enumerate(pieces)]


def _check_file(path: PurePath, size: int) -> None:
    suffix = path.suffix.lower()
    if suffix == ".mpk":
        raise InputError("Flatland's .mpk format is not supported; save it as .pkl")
    if suffix not in MAX_BYTES:
        raise InputError("expected a Flatland .pkl or the drawing tool's .json")
    if size == 0:
        raise InputError("the file is empty")
    if size > MAX_BYTES[suffix]:
        raise InputError(f"the file has {size} bytes; the limit for {suffix} is {MAX_BYTES[suffix] // MIB} MiB")


@contextmanager
def _reading(path: PurePath) -> Iterator[None]:
    with inside(path):
        try:
            yield
        except InputError:
            raise
        except OSError as error:
            raise InputError(error.strerror or "cannot be read") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError):
            raise InputError("not a zip, or a damaged one") from None
