"""The scenario files in a folder or a zip, and their bytes."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from wayside_envs.archives import is_junk, open_member, reading, zip_members
from wayside_envs.errors import InputError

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
    with reading(path):
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("not a file")
        _check_file(path, size)
        return Source(path, path.read_bytes())


def collected_sources(path: Path) -> Iterator[Source] | None:
    """None if the path is neither a folder nor a zip."""
    with reading(path):
        if path.is_dir():
            return _folder_sources(path)
    return _zip_sources(path) if path.suffix.lower() == ".zip" else None


def _folder_sources(folder: Path) -> Iterator[Source]:
    with reading(folder):
        found = _in_order(_walk(folder))
    for name in found:
        yield file_source(folder / name)


def _zip_sources(path: Path) -> Iterator[Source]:
    with reading(path):
        if path.exists() and not path.is_file():
            raise InputError("not a file")
        archive = zipfile.ZipFile(path)
    with archive:
        with reading(path):
            members = _members(archive, path.stat().st_size)
        for name, member in members:
            with reading(path / name):
                _check_file(name, member.file_size)
                with open_member(archive, member) as stream:
                    data = stream.read(member.file_size)
            yield Source(path / name, data)


def _members(archive: zipfile.ZipFile, packed: int) -> list[tuple[PurePath, zipfile.ZipInfo]]:
    members = zip_members(archive, _is_wanted)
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
        folders[:] = sorted(name for name in folders if not is_junk(PurePath(name)))
        yield from filter(_is_wanted, (Path(parent, name).relative_to(folder) for name in files))


def _is_wanted(name: PurePath) -> bool:
    """An .mpk is a scenario too: it is refused later, not passed over."""
    return name.suffix.lower() in (*MAX_BYTES, ".mpk") and not is_junk(name)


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
