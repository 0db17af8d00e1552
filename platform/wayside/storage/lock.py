"""One writer at a time in a folder of results."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from wayside.storage.paths import StoragePath
from wayside_envs.errors import InputError, RunError

LOCK_FILE = ".lock"
RENEWAL_SECONDS = 5.0
MISSED_RENEWALS = 3
"""After these, a lease is taken for that of a process that was killed."""
RELEASE_SECONDS = 5
"""A lease that cannot be given back in this time runs out by itself."""


class LeaseLostError(RunError):
    pass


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
                raise LeaseLostError(f"{folder}: another process has taken it over")
            then()

    def renew() -> None:
        """Through any outage, since a lease ends only when another process takes it."""
        while not released.wait(RENEWAL_SECONDS):
            with suppress(InputError, RunError):
                check(then=sign)
        with suppress(InputError, RunError):
            check(then=file.remove)

    if seen := current():
        for _ in range(MISSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS)
            if current() not in (seen, b""):
                raise _in_use(folder)
    sign()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        released.set()
        renewer.join(RELEASE_SECONDS)
