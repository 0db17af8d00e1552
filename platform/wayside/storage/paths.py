"""Files and folders, on a disk or behind a storage URI. Only a URI needs pyarrow."""

import errno
import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path, PurePath
from typing import Self

from wayside_envs.errors import InputError, RunError
from wayside_envs.paths import user_path

JOB_RESULTS = "~/wayside-results"
"""In a Ray job, relative paths start here, since Ray deletes the job's working directory."""
JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Ray sets it for a job's command."""
SCHEME = r"[a-zA-Z][\w+.-]+:"
"""One letter would be a drive."""
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


@dataclass(frozen=True)
class StoragePath(ABC):
    """A file or a folder, which need not exist."""

    path: str
    label: str
    """How a user names it."""

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, name: str) -> Self:
        address, mark, query = self.label.partition("?") if is_uri(self.label) else (self.label, "", "")
        return replace(self, path=f"{self.path}/{name}", label=f"{address.rstrip('/')}/{name}{mark}{query}")

    @property
    def name(self) -> str:
        return PurePath(self.path).name

    @property
    def local(self) -> Path | None:
        """The path, if this is on a disk. Elsewhere nothing can be renamed, appended to or locked."""
        return None

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """What the folder holds, in order."""

    @abstractmethod
    def read(self) -> bytes: ...

    @abstractmethod
    def write(self, content: bytes) -> None:
        """Replace the file, whole or not at all."""

    @abstractmethod
    def upload(self, folder: Path, last: str = "") -> None:
        """Make this new folder a copy of a local one. It is whole as soon as it holds the file named `last`."""

    @abstractmethod
    def download(self, folder: Path) -> None:
        """Copy this folder's files into a local one."""

    @abstractmethod
    def remove(self) -> None:
        """Delete the file or the folder, if there is one. On a disk, it is never seen half deleted."""

    @contextmanager
    def failing(self, participle: str) -> Iterator[None]:
        """Turns a failure of the storage into one line: "PLACE: cannot be `participle`: CAUSE"."""
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
            kind = RunError if error.errno in DISK_FAULTS else InputError
            raise kind(f"{self}: cannot be {participle}: {cause}") from error


class LocalPath(StoragePath):
    @property
    def local(self) -> Path:
        return Path(self.path)

    def exists(self) -> bool:
        with self.failing("read"):
            return self.local.exists()

    def is_file(self) -> bool:
        with self.failing("read"):
            return self.local.is_file()

    def names(self) -> list[str]:
        with self.failing("read"):
            return sorted(entry.name for entry in self.local.iterdir()) if self.exists() else []

    def read(self) -> bytes:
        with self.failing("read"):
            return self.local.read_bytes()

    def write(self, content: bytes) -> None:
        with self.failing("written"), _renamed_when_whole(self.local) as partial:
            _write_durably(partial, content)

    def upload(self, folder: Path, last: str = "") -> None:
        with self.failing("written"), _renamed_when_whole(self.local) as partial:
            partial.mkdir(parents=True)
            for name in files_within(folder):
                _write_durably(partial / name, (folder / name).read_bytes())

    def download(self, folder: Path) -> None:
        with self.failing("read"):
            shutil.copytree(self.local, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)

    def remove(self) -> None:
        with self.failing("removed"):
            if self.local.is_dir():
                _discard(_partial(self.local))
                _discard(self.local.rename(_partial(self.local)))
            elif self.local.exists():
                self.local.unlink()


def is_uri(text: object) -> bool:
    return isinstance(text, str) and re.match(SCHEME + "//", text) is not None


def locate(out: str | Path) -> StoragePath:
    """The place that a user means by an output's path or URI."""
    if not is_uri(out):
        return _on_disk(out)
    from wayside.storage.remote import open_uri

    place = open_uri(str(out))
    return _on_disk(place) if isinstance(place, Path) else place


def local_copy(path_or_uri: str | Path) -> Path:
    """An input as a local file or folder of the same name. A download is kept until this process ends."""
    if not is_uri(path_or_uri):
        return user_path(path_or_uri)
    from wayside.storage.remote import fetch

    return fetch(str(path_or_uri))


def new_folder(name: str) -> LocalPath:
    """Make runs/NAME-DATE-TIME, with a number behind it if another process came first."""
    stem = f"runs/{name}-{datetime.now():%Y%m%d-%H%M%S}"
    place, copies = _on_disk(stem), count(2)
    with place.failing("made"):
        place.local.parent.mkdir(parents=True, exist_ok=True)
        while True:
            try:
                place.local.mkdir()
            except FileExistsError:
                place = _on_disk(f"{stem}-{next(copies)}")
            else:
                return place


@contextmanager
def staging() -> Iterator[Path]:
    """A temporary folder for files on their way to or from storage."""
    with locate(tempfile.gettempdir()).failing("written"), tempfile.TemporaryDirectory(prefix="wayside-") as folder:
        yield Path(folder)


def files_within(folder: Path) -> list[str]:
    """At any depth, with `/` between the parts of a name."""
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())


def refuse_secret(uri: str) -> None:
    """A password before the host, or a credential in the query."""
    pattern = SCHEME + r"//([^/]*:.*@|.*[?&][\w-]*(sig|signature|secret|password|token)[\w-]*=)"
    if re.match(pattern, uri, re.IGNORECASE):
        scheme = uri.partition(":")[0]
        raise InputError(f"{scheme}://...: the URI holds a secret, which logs would show; give that in the environment")


def _on_disk(given: str | Path) -> LocalPath:
    if re.match(SCHEME + r"[/\\]", str(given)):
        raise InputError(f"{given}: a storage URI needs two slashes, so give it as text, since a Path drops one")
    path = _lasting(user_path(given))
    return LocalPath(str(path.absolute()), str(path))


def _lasting(path: Path) -> Path:
    if JOB_VARIABLE not in os.environ:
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
