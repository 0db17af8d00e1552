"""The files and folders that users ask for, by path or URI: checked before the work, and never one of the inputs."""

import hashlib
import logging
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import pydantic_core

from wayside.storage.paths import StoragePath, files_within, is_uri, locate, staging
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path

PROBE_FILE = ".wayside-probe"

logger = logging.getLogger("wayside")

_accepting: set[str] = set()
"""The URIs whose store took a write before the work. If one fails after it, that is an outage."""


def resolved(given: str | Path) -> PurePath:
    """Equal for two names of the same place."""
    return _resolved(locate(given)) if is_uri(given) else user_path(given).resolve()


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[PurePath] = ()) -> None:
    """Fails now if writing one of the files that are given would later, and leaves existing files as they are."""
    protected, seen = [path.resolve() if isinstance(path, Path) else path for path in inputs], set()
    for place in map(locate, filter(None, outputs)):
        path = _resolved(place)
        if place.exists() and any(path.is_relative_to(source) for source in protected):
            raise InputError(f"{place}: is among the inputs, and would be overwritten")
        if path in seen:
            raise InputError(f"{place}: is named for two outputs, and one would overwrite the other")
        seen.add(path)
        with place.failing("written"):
            _probe(place)
        _accepting.add(place.label)


def write_output(out: str | Path, content: bytes) -> None:
    place = locate(out)
    if place.local is None:
        return _write_through_outage(place, content) if place.label in _accepting else place.write(content)
    # In place, since it may be a pipe, a device or a link.
    with place.failing("written"):
        place.local.parent.mkdir(parents=True, exist_ok=True)
        place.local.write_bytes(content)


@contextmanager
def filling(out: str | Path, stems: Collection[str] = ()) -> Iterator[Path]:
    """A local folder to write into. For a URI, its new and changed files are sent there at the end.

    It starts with the stored files that have one of these `stems`, so that a writer sees what it would replace.
    """
    place = locate(out)
    if place.local is None:
        _probe(place / PROBE_FILE)
        with staging() as folder:
            for name in place.names() if stems else ():
                if PurePath(name).stem in stems and (place / name).is_file():
                    (folder / name).write_bytes((place / name).read())
            before = _digests(folder)
            yield folder
            for name, _ in sorted(_digests(folder).items() - before.items()):
                _write_through_outage(place / name, (folder / name).read_bytes())
        return
    with place.failing("written"):
        place.local.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=place.local).close()
    yield place.local


def as_json(data: Any) -> bytes:
    """NaN and the infinities become null."""
    return pydantic_core.to_json(data, indent=2, inf_nan_mode="null") + b"\n"


def _digests(folder: Path) -> dict[str, bytes]:
    return {name: hashlib.sha256((folder / name).read_bytes()).digest() for name in files_within(folder)}


def _write_through_outage(place: StoragePath, content: bytes) -> None:
    from wayside.storage.mirror import outlast_outage

    outlast_outage(lambda: place.write(content), logger.warning)


def _resolved(place: StoragePath) -> PurePath:
    return place.local.resolve() if place.local else PurePosixPath(f"{place.label.partition(':')[0]}:/{place.path}")


def _probe(place: StoragePath) -> None:
    if place.local and not place.exists():
        place.local.parent.mkdir(parents=True, exist_ok=True)
        place.local.touch()
        place.local.resolve().unlink()
    elif place.local:
        if not place.local.is_fifo():
            place.local.open("ab").close()
    elif not place.exists():
        place.write(b"")
        with suppress(InputError):  # A key may have the right to write and none to delete.
            place.remove()
    elif not place.is_file():
        raise InputError(f"{place}: cannot be written: it is a folder")
    elif not place.path.endswith(PROBE_FILE):
        _probe(replace(place, path=place.path + PROBE_FILE))
