"""Where results go: a folder that lasts, or a storage URI."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path, PurePosixPath

import pyarrow
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem

from wayside_envs.errors import InputError
from wayside_envs.paths import user_path

JOB_RESULTS = "~/wayside-results"
"""In a Ray job, relative paths start here, since Ray deletes the job's working directory."""
SCHEME = r"[a-zA-Z][\w+.-]+://"


@dataclass(frozen=True)
class StoragePath:
    """A file or a folder, which need not exist. `filesystem` and `path` are what Ray Tune takes."""

    filesystem: FileSystem
    path: str
    label: str
    """How a user names it."""

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, name: str) -> "StoragePath":
        address, mark, query = (self.label, "", "") if self.local else self.label.partition("?")
        return StoragePath(self.filesystem, f"{self.path}/{name}", f"{address.rstrip('/')}/{name}{mark}{query}")

    @property
    def local(self) -> Path | None:
        """The path, if this is on a disk. Elsewhere nothing can be renamed, appended to or locked."""
        return Path(self.path) if isinstance(self.filesystem, LocalFileSystem) else None

    def exists(self) -> bool:
        return self._type() != FileType.NotFound

    def is_file(self) -> bool:
        return self._type() == FileType.File

    def names(self) -> list[str]:
        """What the folder holds, in order."""
        with self.failing("read"):
            entries = self.filesystem.get_file_info(FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries)

    def read(self) -> bytes:
        with self.failing("read"), self.filesystem.open_input_stream(self.path, compression=None) as stream:
            return stream.read()

    def write(self, content: bytes) -> None:
        """Replace the file, whole or not at all."""
        with self.failing("written"):
            if self.local:
                with _renamed_when_whole(self.local) as partial:
                    _write_durably(partial, content)
            else:
                self.filesystem.create_dir(str(PurePosixPath(self.path).parent))
                with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                    stream.write(content)

    def upload(self, folder: Path, last: str) -> None:
        """Make this new folder a copy of a local one. It is whole as soon as it holds the file named `last`."""
        names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
        if self.local:
            with self.failing("written"), _renamed_when_whole(self.local) as partial:
                for name in names:
                    _write_durably(partial / name, (folder / name).read_bytes())
        else:
            for name in sorted(names, key=lambda name: name == last):
                (self / name).write((folder / name).read_bytes())

    def download(self, folder: Path) -> None:
        with self.failing("read"):
            for entry in self.filesystem.get_file_info(FileSelector(self.path, recursive=True)):
                if entry.is_file:
                    name = PurePosixPath(entry.path).relative_to(self.path)
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes((self / str(name)).read())

    def remove(self) -> None:
        """Delete the file or the folder, if there is one. On a disk, it is never seen half deleted."""
        kind = self._type()
        with self.failing("removed"):
            if kind == FileType.File:
                self.filesystem.delete_file(self.path)
            elif kind == FileType.Directory and self.local:
                _discard(_partial(self.local))
                _discard(self.local.rename(_partial(self.local)))
            elif kind == FileType.Directory:
                self.filesystem.delete_dir(self.path)

    @contextmanager
    def failing(self, participle: str) -> Iterator[None]:
        """Turns a failure of the storage into one line: "PLACE: cannot be `participle`: CAUSE"."""
        try:
            yield
        except (OSError, pyarrow.ArrowException) as error:
            number = getattr(error, "errno", None)
            raise InputError(f"{self}: cannot be {participle}: {os.strerror(number) if number else error}") from error

    def _type(self) -> FileType:
        with self.failing("read"):
            return self.filesystem.get_file_info(self.path).type


def locate(out: str | Path) -> StoragePath:
    """The place that a user means by `--out`."""
    if isinstance(out, str) and re.match(SCHEME, out):
        return _open_uri(out)
    path = _lasting(user_path(out))
    return StoragePath(LocalFileSystem(), str(path.absolute()), str(path))


def new_folder(name: str) -> StoragePath:
    """Make runs/NAME-DATE-TIME, with a number behind it if another process came first."""
    stem = f"runs/{name}-{datetime.now():%Y%m%d-%H%M%S}"
    place, copies = locate(Path(stem)), count(2)
    with place.failing("made"):
        Path(place.path).parent.mkdir(parents=True, exist_ok=True)
        while True:
            try:
                Path(place.path).mkdir()
            except FileExistsError:
                place = locate(Path(f"{stem}-{next(copies)}"))
            else:
                return place


def refuse_secret(out: str) -> None:
    """A password before the host, or a credential in the query."""
    if re.match(SCHEME + r"([^/]*:.*@|.*[?&][\w-]*(sig|signature|secret|password|token)[\w-]*=)", out, re.IGNORECASE):
        raise InputError("--out: the URI holds a secret, which logs would show; give that in the environment")


def _open_uri(uri: str) -> StoragePath:
    refuse_secret(uri)
    try:
        filesystem, path = FileSystem.from_uri(uri)
    except (OSError, ValueError, ImportError, pyarrow.ArrowException) as error:
        raise InputError(f"{uri}: cannot be opened: {error}") from error
    return (
        locate(Path(path))
        if isinstance(filesystem, LocalFileSystem)
        else StoragePath(filesystem, path.rstrip("/"), uri)
    )


def _lasting(path: Path) -> Path:
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:
        return path
    # Ray unpacks a working directory as .../working_dir_files/PACKAGE, and `--out $PWD/run` leads there too.
    if "working_dir_files" in path.parts:
        path = Path(*path.parts[path.parts.index("working_dir_files") + 2 :])
    return user_path(JOB_RESULTS) / path


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def _renamed_when_whole(path: Path) -> Iterator[Path]:
    partial = _partial(path)
    _discard(partial)
    try:
        yield partial
        partial.replace(path)
    finally:
        _discard(partial)


def _discard(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _write_durably(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
