"""One writer at a time in a folder of results."""

import re
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from wayside.storage.paths import StoragePath, locate, new_folder
from wayside_envs.errors import InputError

LOCK_FILE = ".lock"
RENEWAL_SECONDS = 5.0
MISSED_RENEWALS = 3
"""After these, a lease is taken for that of a process that was killed."""


@contextmanager
def claimed(
    out: str | Path | None, name: str, resume: bool, kind: str, marker: str
) -> Iterator[tuple[StoragePath, Path, Callable[[], None]]]:
    """Hold a folder that is empty or missing, or with `resume` one that has the `marker` file of this `kind` of work.

    Yields it, a temporary folder and the check of `locked`. Work that was killed before its first write begins anew.
    """

    def check() -> None:
        is_marked = not place.is_file() and marker in place.names()
        if resume and not is_marked and not (place.exists() and is_unused(place)):
            raise InputError(f"{place}: holds no {kind} to resume; leave out --resume to start one")
        if not resume and not is_unused(place):
            advice = ("add --resume to go on with it, or " if is_marked else "") + "choose another --out"
            raise InputError(f"{place}: already exists, and a {kind} never overwrites anything; {advice}")

    if resume and not out:
        raise InputError(f"--resume needs --out, to name the {kind}'s folder")
    place = locate(out) if out else new_folder(name)
    check()
    with locked(place) as check_lock, tempfile.TemporaryDirectory(prefix="wayside-") as scratch:
        # Another process may have come and gone since the first look.
        check()
        yield place, Path(scratch), check_lock


def locked(folder: StoragePath) -> AbstractContextManager[Callable[[], None]]:
    """Hold the folder, or raise InputError. Call the result before writing: it raises if the hold was lost."""
    return _file_lock(folder) if folder.local else _lease(folder)


def is_unused(folder: StoragePath) -> bool:
    """Whether the folder is missing, or holds nothing but a lock and the remains of a write that was cut short."""
    return not folder.is_file() and all(re.fullmatch(r"\.lock|\..+\.partial", name) for name in folder.names())


def _in_use(folder: StoragePath) -> InputError:
    return InputError(f"{folder}: another process is writing to it")


@contextmanager
def _file_lock(folder: StoragePath) -> Iterator[Callable[[], None]]:
    """The system releases this lock however its process ends."""
    lock = filelock.FileLock(Path(folder.path, LOCK_FILE), blocking=False)
    with folder.failing("written"):
        Path(folder.path).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise _in_use(folder) from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _lease(folder: StoragePath) -> Iterator[Callable[[], None]]:
    """An object store has no locks. The holder keeps changing a file, so no two clocks need to agree."""
    file, owner, released = folder / LOCK_FILE, secrets.token_hex(16).encode(), threading.Event()
    using_file = threading.Lock()

    def current() -> bytes:
        return file.read() if file.exists() else b""

    def sign() -> None:
        file.write(b"%b %d" % (owner, time.time_ns()))

    def check(then: Callable[[], None] = lambda: None) -> None:
        with using_file:
            if not current().startswith(owner):
                raise _in_use(folder)
            then()

    def renew() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(InputError):
                check(then=sign)

    if seen := current():
        for _ in range(MISSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS)
            if current() not in (seen, b""):
                raise _in_use(folder)
    sign()
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield check
    finally:
        released.set()
        with suppress(InputError):
            check(then=file.remove)
