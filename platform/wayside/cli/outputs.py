"""The files that commands write: checked before the work begins, and never one of the inputs."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic_core

from wayside_envs.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


def check_output_folder(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def check_output_file(path: Path, inputs: list[Path]) -> None:
    """Fails now if it would later, and leaves an existing file as it is."""
    with writing(path):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            path.resolve().unlink()
        elif any(path.resolve().is_relative_to(source.resolve()) for source in inputs):
            raise InputError(f"{path}: is among the inputs, and would be overwritten")
        elif not path.is_fifo():
            path.open("ab").close()


def check_output_files(paths: Iterable[Path | None], inputs: list[Path]) -> None:
    """Those of the paths that are given, which must also differ from each other."""
    seen = set()
    for path in filter(None, paths):
        check_output_file(path, inputs)
        if path.resolve() in seen:
            raise InputError(f"{path}: is named for two outputs, and one would overwrite the other")
        seen.add(path.resolve())


def as_json(data: Any) -> bytes:
    """NaN and the infinities become null."""
    return pydantic_core.to_json(data, indent=2, inf_nan_mode="null") + b"\n"
