"""The scenario files in a folder or a zip, and their bytes."""

import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from wayside_envs.archives import is_junk, open_member, reading, zip_members
from wayside_envs.errors import InputError

MIB = 2**20
MAX_FILES = 10_000
MAX_UNPACKED_BYTES = 1024 * MIB
MAX_ZIP_RATIO = 100
SMALL_ZIP_BYTES = 8 * MIB
"""A zip that unpacks to no more than this may be packed at any ratio."""


class Source(NamedTuple):
    path: PurePath
    """A file inside a zip has the zip as its folder."""
    data: bytes


@dataclass(frozen=True)
class Formats:
    """The kinds of file in which a domain's scenarios come, one in each."""

    max_bytes: Mapping[str, int]
    """By suffix, in lower case."""
    expected: str
    """What a message says in place of another kind."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """By suffix: why such a scenario cannot be read. It is refused, and not passed over."""

    def file_source(self, path: Path) -> Source:
        with reading(path):
            size = path.stat().st_size
            if not path.is_file():
                raise InputError("not a file")
            self._check_file(path, size)
            return Source(path, path.read_bytes())

    def collected_sources(self, path: Path) -> Iterator[Source] | None:
        """None if the path is neither a folder nor a zip."""
        with reading(path):
            if path.is_dir():
                return self._folder_sources(path)
        return self._zip_sources(path) if path.suffix.lower() == ".zip" else None

    def _folder_sources(self, folder: Path) -> Iterator[Source]:
        with reading(folder):
            found = _in_order(self._walk(folder))
        for name in found:
            yield self.file_source(folder / name)

    def _zip_sources(self, path: Path) -> Iterator[Source]:
        with reading(path):
            if path.exists() and not path.is_file():
                raise InputError("not a file")
            archive = zipfile.ZipFile(path)
        with archive:
            with reading(path):
                members = self._members(archive, path.stat().st_size)
            for name, member in members:
                with reading(path / name):
                    self._check_file(name, member.file_size)
                    with open_member(archive, member) as stream:
                        data = stream.read(member.file_size)
                yield Source(path / name, data)

    def _members(self, archive: zipfile.ZipFile, packed: int) -> list[tuple[PurePath, zipfile.ZipInfo]]:
        members = zip_members(archive, self._is_wanted)
        unpacked = sum(member.file_size for member in members.values())
        if unpacked > (limit := min(MAX_UNPACKED_BYTES, max(SMALL_ZIP_BYTES, MAX_ZIP_RATIO * packed))):
            raise InputError(
                f"unpacks to {unpacked} bytes, and the limit for a zip of its size is {limit}; unzip it first"
            )
        return [(name, members[name]) for name in _in_order(members)]

    def _walk(self, folder: Path) -> Iterator[PurePath]:
        def fail(error: OSError) -> None:
            raise InputError(f"{error.filename!r}: {error.strerror}")

        visited = set()
        for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
            if (real := Path(parent).resolve()) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(name for name in folders if not is_junk(PurePath(name)))
            yield from filter(self._is_wanted, (Path(parent, name).relative_to(folder) for name in files))

    def _is_wanted(self, name: PurePath) -> bool:
        return name.suffix.lower() in (*self.max_bytes, *self.refused) and not is_junk(name)

    def _check_file(self, path: PurePath, size: int) -> None:
        suffix = path.suffix.lower()
        if suffix in self.refused:
            raise InputError(self.refused[suffix])
        if suffix not in self.max_bytes:
            raise InputError(f"expected {self.expected}")
        if size == 0:
            raise InputError("the file is empty")
        if size > (limit := self.max_bytes[suffix]):
            raise InputError(f"the file has {size} bytes; the limit for {suffix} is {limit // MIB} MiB")


def parse_json(data: bytes) -> object:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: not JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        raise InputError("not JSON: it is not Unicode text, nests too deep or has an endless number") from None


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
