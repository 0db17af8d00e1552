"""What a copy of a run lacks: packed on the head as a zip, and applied to the copy on the user's machine."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import filelock

from wayside.storage.lock import LOCK_FILE, is_unused
from wayside.storage.paths import LocalPath
from wayside.storage.versioned import expecting, read_versioned
from wayside_envs.errors import InputError

FORMAT = 1
RECORD_FILE, INDEX_FILE = ".fetched.json", "index.json"
KIND = "the record of a fetched run"

Held = Mapping[str, tuple[int, str]]
"""The size and the SHA-256 of each file that a copy has."""


def pack_changes(folder: Path, source: str, held: Held, archive: IO[bytes]) -> None:
    """The run may be going on. Of a file that has only grown, as events do, only the end is packed."""
    files = {}
    with ZipFile(archive, "w", ZIP_DEFLATED) as packed:
        for name in _lasting_files(folder):
            with suppress(FileNotFoundError):
                content, (size, digest) = (folder / name).read_bytes(), held.get(name, (0, ""))
                start = size if _digest(content[:size]) == digest else 0
                files[name] = {"start": start, "sha256": _digest(content)}
                packed.writestr(f"files/{name}", content[start:])
        # A checkpoint that was pruned meanwhile would arrive in part.
        files = {name: own for name, own in files.items() if (folder / name).parent.exists()}
        packed.writestr(INDEX_FILE, json.dumps({"source": source, "files": files}))


class Copy:
    """A fetch replaces and deletes only files that an earlier one brought, and that are still as it left them."""

    def __init__(self, place: LocalPath) -> None:
        self.place, self._source = place, None
        self._brought: dict[str, list[str]] = {}
        """The digests that each file may have: two, if a fetch was broken off."""
        self.held()

    def locked(self) -> filelock.BaseFileLock:
        """So that `submit` and `fetch --follow` take turns. It lies elsewhere, since the copy may never come to be."""
        name = _digest(os.fsencode(self.place.local.resolve()))
        return filelock.FileLock(Path(tempfile.gettempdir(), f"wayside-fetch-{name}.lock"))

    def held(self) -> Held:
        """As the folder is now, since another process may have fetched into it."""
        if not self.place.is_file() and (record := self.place / RECORD_FILE).exists():
            stored = read_versioned(record, KIND, FORMAT)
            with expecting(record, KIND):
                self._source = stored["source"]
                self._brought = {self._within(name): [*digests] for name, digests in stored["files"].items()}
        elif not is_unused(self.place):
            raise self._refusal("already exists, and holds no fetched run")
        held = {}
        for name, digests in self._brought.items():
            if (self.place / name).exists():
                content = (self.place / name).read()
                if (digest := _digest(content)) not in digests:
                    raise self._refusal(f"its {name} has been changed since it was fetched")
                held[name] = len(content), digest
        return held

    def apply(self, archive: IO[bytes]) -> bool:
        """Returns whether the run has any files."""
        with ZipFile(archive) as packed:
            index, held = json.loads(packed.read(INDEX_FILE)), self.held()
            if not (files := index["files"]):
                return False
            if self._source not in (None, index["source"]):
                raise self._refusal(f"holds a copy of {self._source}, and this job's run is {index['source']}")
            for name in files.keys() - held.keys():
                if (self.place / self._within(name)).exists():
                    raise self._refusal(f"has a {name} of its own")
            self._source, new = index["source"], {name: [own["sha256"]] for name, own in files.items()}
            self._record(new | {name: [digest, *new.get(name, [])] for name, (_, digest) in held.items()})
            for name, own in files.items():
                if name not in held or held[name][1] != own["sha256"]:
                    self._write(name, own["start"], packed.read(f"files/{name}"))
        for name in held.keys() - files.keys():
            self._delete(name)
        self._record(new)
        return True

    def _write(self, name: str, start: int, content: bytes) -> None:
        if not start:
            (self.place / name).write(content)
            return
        # In place, since a TensorBoard that is watching keeps the file open.
        with (self.place / name).failing("written"), (self.place / name).local.open("r+b", buffering=0) as file:
            try:
                file.seek(start)
                while content:
                    content = content[file.write(content) :]
            except BaseException:
                file.truncate(start)
                raise

    def _delete(self, name: str) -> None:
        (self.place / name).remove()
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-1]:
                (self.place.local / parent).rmdir()

    def _record(self, brought: dict[str, list[str]]) -> None:
        record = {"format": FORMAT, "source": self._source, "files": brought}
        (self.place / RECORD_FILE).write(json.dumps(record, indent=1).encode())

    def _within(self, name: str) -> str:
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise InputError(f"{self.place}: {name!r} is not a name within a folder")
        return name

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}; choose another --into")


def _lasting_files(folder: Path) -> list[str]:
    names = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for entry in [*folder.iterdir()]:
            if entry.name not in (LOCK_FILE, RECORD_FILE) and not entry.name.endswith(".partial"):
                names += [entry.name] if entry.is_file() else [f"{entry.name}/{own}" for own in _lasting_files(entry)]
    return sorted(names)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
