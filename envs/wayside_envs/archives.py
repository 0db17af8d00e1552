"""The files in a user's folder or zip, and what can go wrong in reading them."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath, PurePosixPath
from typing import IO

from wayside_envs.errors import InputError


def fault(file: object, cause: str) -> InputError:
    return InputError(f"{str(file) if str(file).isprintable() else repr(str(file))}: {cause}")


@contextmanager
def reading(path: PurePath) -> Iterator[None]:
    """Any failure becomes an InputError with the path in front."""
    try:
        yield
    except InputError as error:
        raise fault(path, str(error)) from None
    except OSError as error:
        raise fault(path, error.strerror or "cannot be read") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError):
        raise fault(path, "not a zip, or a damaged one") from None


def is_junk(name: PurePath) -> bool:
    """Whether a relative path is hidden, or is what macOS adds to a zip."""
    return any((part.startswith(".") and part != "..") or part == "__MACOSX" for part in name.parts)


def zip_members(archive: zipfile.ZipFile, is_wanted: Callable[[PurePath], bool]) -> dict[PurePath, zipfile.ZipInfo]:
    members: dict[PurePath, zipfile.ZipInfo] = {}
    for member in archive.infolist():
        name = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if not member.filename.endswith("/") and is_wanted(name) and members.setdefault(name, member) is not member:
            raise InputError(f"the zip holds {str(name)!r} twice")
    return members


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Only deflate lets a read of limited size unpack no more than that."""
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("encrypted, or packed by a method other than deflate; unzip it first")
    return archive.open(member)
