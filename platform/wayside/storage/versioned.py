"""The reader of every JSON file that carries a format number."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayside_envs.errors import InputError

if TYPE_CHECKING:
    from wayside.storage.paths import StoragePath


class NewerFormatError(InputError):
    """The file may well be whole, but is from a later release."""


def read_versioned(file: "Path | StoragePath", kind: str, newest: int) -> dict[str, Any]:
    """The file's object, whose `format` is from 1 to `newest`. `kind` completes "damaged, or not ..."."""
    try:
        content = file.read_bytes() if isinstance(file, Path) else file.read()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    with expecting(file, kind):
        stored = json.loads(content)
        number = stored["format"]
        if type(number) is not int or number < 1:
            raise ValueError(f"{number!r} is no format number")
    if number > newest:
        raise NewerFormatError(f"{file}: has format {number}, and this Wayside reads up to {newest}; upgrade it")
    return stored


@contextmanager
def expecting(file: "Path | StoragePath", kind: str) -> Iterator[None]:
    """For taking the file's content apart: a key that is missing or a value of the wrong type means damage."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file}: damaged, or not {kind}") from error
