"""What lies behind a storage URI, through pyarrow's filesystems."""

import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

import pyarrow
from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType, LocalFileSystem, PyFileSystem

from wayside.storage.paths import StoragePath, files_within, refuse_secret
from wayside_envs.errors import InputError

S3_ATTEMPTS = 3

_downloads: dict[tuple[object, ...], tempfile.TemporaryDirectory[str]] = {}


@dataclass(frozen=True)
class RemotePath(StoragePath):
    """Needs no right beyond its own prefix of the bucket."""

    filesystem: FileSystem

    def exists(self) -> bool:
        return self._info().type != FileType.NotFound

    def is_file(self) -> bool:
        return self._info().is_file

    def names(self) -> list[str]:
        with self.failing("read"):
            entries = self.filesystem.get_file_info(FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries)

    def read(self) -> bytes:
        with self.failing("read"), self.filesystem.open_input_stream(self.path, compression=None) as stream:
            return stream.read()

    def write(self, content: bytes) -> None:
        with self.failing("written"):
            try:
                self._put(content)
            except FileNotFoundError:
                if not isinstance(self.filesystem, PyFileSystem):
                    raise
                # Some of fsspec's filesystems, such as SFTP, have true folders.
                self.filesystem.create_dir(posixpath.dirname(self.path))
                self._put(content)

    def upload(self, folder: Path, last: str = "") -> None:
        for name in sorted(files_within(folder), key=lambda name: name == last):
            (self / name).write((folder / name).read_bytes())

    def download(self, folder: Path) -> None:
        for name, entry in self.entries().items():
            with self.failing("downloaded"):
                (folder / name if not entry.is_file else (folder / name).parent).mkdir(parents=True, exist_ok=True)
            if entry.is_file:
                (self / name).download_file(folder / name)

    def download_file(self, file: Path) -> None:
        with (
            self.failing("downloaded"),
            self.filesystem.open_input_stream(self.path, compression=None) as stream,
            file.open("wb") as copy,
        ):
            shutil.copyfileobj(stream, copy, 2**24)

    def entries(self) -> dict[str, FileInfo]:
        """The folder's files and folders at any depth, by their names within it."""
        with self.failing("read"):
            found = self.filesystem.get_file_info(FileSelector(self.path, recursive=True, allow_not_found=True))
        entries = {entry.path.lstrip("/").removeprefix(self.path.lstrip("/")).lstrip("/"): entry for entry in found}
        for name in entries:
            if PurePath(name).anchor or ".." in PurePath(name).parts:
                raise InputError(f"{self}: holds {name!r}, which is not a name within a folder")
        return entries

    def remove(self) -> None:
        kind = self._info().type
        with self.failing("removed"):
            if kind == FileType.File:
                self.filesystem.delete_file(self.path)
            elif kind == FileType.Directory:
                self.filesystem.delete_dir(self.path)

    @contextmanager
    def failing(self, participle: str) -> Iterator[None]:
        with super().failing(participle):
            try:
                yield
            except (OSError, InputError):
                raise
            except Exception as error:  # fsspec passes on whatever its clients raise.
                raise OSError(str(error) or type(error).__name__) from error

    def _put(self, content: bytes) -> None:
        with self.filesystem.open_output_stream(self.path, compression=None) as stream:
            stream.write(content)

    def _info(self) -> FileInfo:
        with self.failing("read"):
            return self.filesystem.get_file_info(self.path)


def open_uri(uri: str) -> RemotePath | Path:
    refuse_secret(uri)
    try:
        filesystem, path = FileSystem.from_uri(uri)
    except (OSError, ValueError, ImportError, pyarrow.ArrowException) as error:
        raise InputError(f"{uri}: cannot be opened: {error}") from error
    if isinstance(filesystem, LocalFileSystem):
        return Path(path)
    if filesystem.type_name == "s3":
        # By default a store that does not answer is tried 30 times, and the process cannot end meanwhile.
        _, (settings,) = filesystem.__reduce__()
        retries = pyarrow.fs.AwsStandardS3RetryStrategy(S3_ATTEMPTS)
        filesystem = pyarrow.fs.S3FileSystem(**settings | {"retry_strategy": retries})
    return RemotePath(path.rstrip("/"), uri, filesystem)


def fetch(uri: str) -> Path:
    """Downloads again only what has changed since, as a run does that has gone on."""
    place = open_uri(uri)
    if not place.exists():
        raise InputError(f"{uri}: no such file or folder")
    if isinstance(place, Path):
        return place
    info = place._info()
    entries = [info] if info.is_file else place.entries().values()
    version = (uri, *sorted((entry.path, entry.size, entry.mtime_ns) for entry in entries if entry.is_file))
    if version not in _downloads:
        folder = tempfile.TemporaryDirectory(prefix="wayside-")
        (place.download_file if info.is_file else place.download)(Path(folder.name, place.name))
        _downloads[version] = folder
    return Path(_downloads[version].name, place.name)
