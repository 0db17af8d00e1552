"""A folder on an object store that follows a local one, so that the work never waits for the store."""

import threading
import time
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tenacity

from wayside.storage.lock import LOCK_FILE, LeaseLostError
from wayside.storage.paths import LocalPath
from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from wayside.storage.remote import RemotePath

OUTAGE_SECONDS = 600
"""How long the store may take nothing before the work stops."""
LONGEST_PAUSE_SECONDS = 10

FINAL_POLICY, RECORD, CHECKPOINT_STATE = "policy/policy.json", "validation.json", "checkpoints/*/checkpoint.json"
FIRST = ["sweep.json", "run.json", "config.yaml", "untrained", "tensorboard", "damaged", "validation.json"]
LAST = ["checkpoints", "policy", "policy.json", "checkpoint.json"]
RANKS = {name: rank - len(FIRST) for rank, name in enumerate([*FIRST, "", *LAST])}
"""Files are sent in this order within each folder, and deleted in reverse, so a resume is possible at any moment."""


def outlast_outage(write: Callable[[], None], warn: Callable[[str], None]) -> None:
    """For the result of work that is done, which waits for the store as long as a run does."""

    def announce(attempt: tenacity.RetryCallState) -> None:
        if attempt.attempt_number == 1 and attempt.outcome:
            warn(f"{attempt.outcome.exception()}. The store is tried for {OUTAGE_SECONDS} seconds")

    try:
        _retrying(stop=tenacity.stop_after_delay(OUTAGE_SECONDS), before_sleep=announce, reraise=True)(write)
    except InputError as error:
        raise RunError(str(error)) from error


def _retrying(**settings: Any) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type((InputError, RunError))
        & tenacity.retry_if_not_exception_type(LeaseLostError),
        wait=tenacity.wait_exponential(0.25, max=LONGEST_PAUSE_SECONDS),
        **settings,
    )


class Mirror:
    """Only the latest commit waits to be sent, so an outage costs no more memory than the folder's size."""

    def __init__(
        self, place: "RemotePath", scratch: Path, check_lease: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        self._place, self._check_lease, self._warn = place, check_lease, warn
        self.folder = LocalPath(str(scratch / place.name), place.label)
        """Starts as a copy of the store's."""
        self.folder.local.mkdir()
        place.download(self.folder.local)
        (self.folder / LOCK_FILE).remove()
        self._committed = self._versions()
        self._stored = set(self._committed)
        """The names that may be on the store."""
        self._unsent: dict[str, bytes] = {}
        self._waiting_since: float | None = None
        """If the store is behind: since when it has taken nothing."""
        self._fault: BaseException | None = None
        self._changed, self._closed = threading.Condition(), threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def commit(self) -> None:
        """Have the folder sent as it is now. Raises RunError if the store is lost for good."""
        self._take_changes()
        self._check(OUTAGE_SECONDS)

    def close(self, patience: float | None = None) -> None:
        """Wait until all is sent. Raises RunError once the store has taken nothing for `patience` seconds."""
        try:
            self._take_changes()
            with self._changed:
                while self._waiting_since is not None:
                    self._check(OUTAGE_SECONDS if patience is None else patience)
                    self._changed.wait(0.1)
        finally:
            self._closed.set()
            with self._changed:
                self._changed.notify_all()

    def _check(self, patience: float) -> None:
        fault, since = self._fault, self._waiting_since
        if isinstance(fault, LeaseLostError):
            raise fault
        if since is not None and (waited := time.monotonic() - since) > patience:
            raise RunError(f"{self._place}: has taken nothing for {waited:.0f} seconds: {fault or 'no answer'}")

    def _versions(self) -> dict[str, tuple[int, ...] | None]:
        """What changes with a file's content, and None for a folder."""
        versions: dict[str, tuple[int, ...] | None] = {}
        for entry in self.folder.local.rglob("*"):
            stat, name = entry.stat(), entry.relative_to(self.folder.local).as_posix()
            versions[name] = (stat.st_ino, stat.st_size, stat.st_mtime_ns) if entry.is_file() else None
        return versions

    def _take_changes(self) -> None:
        if (versions := self._versions()) == self._committed:
            return
        fresh = {name: (self.folder / name).read() for name, v in versions.items() if v != self._committed.get(name)}
        with self._changed:
            self._unsent = {name: content for name, content in self._unsent.items() if name in versions} | fresh
            self._committed, self._waiting_since = versions, self._waiting_since or time.monotonic()
            self._changed.notify_all()

    def _follow(self) -> None:
        retrying = _retrying(sleep=self._closed.wait, before_sleep=self._note_failure)
        while not self._closed.is_set():
            try:
                retrying(self._send)
            except LeaseLostError as error:
                self._fault = error
                return

    def _note_failure(self, attempt: tenacity.RetryCallState) -> None:
        self._fault = attempt.outcome.exception() if attempt.outcome else None
        if attempt.attempt_number == 1 and not self._closed.is_set():
            self._warn(f"{self._fault}. The work goes on, and the store is tried for {OUTAGE_SECONDS} seconds")

    def _send(self) -> None:
        """One commit, whole. Those that come meanwhile are merged into the next."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting_since is not None or self._closed.is_set())
            committed, unsent = self._committed, dict(self._unsent)
        if self._closed.is_set():
            return
        self._check_lease()
        for name, content in _plan(self._stored, {*committed}, unsent):
            if self._closed.is_set():
                return
            self._send_one(name, content)
        with self._changed:
            if committed is self._committed:
                self._waiting_since = None
            self._changed.notify_all()
        if self._fault:
            self._fault = None
            self._warn(f"{self._place}: can be written again")

    def _send_one(self, name: str, content: bytes | None) -> None:
        if content is None:
            (self._place / name).remove()
            self._stored.discard(name)
        else:
            parts = name.split("/")
            self._stored |= {"/".join(parts[: depth + 1]) for depth in range(len(parts))}
            (self._place / name).write(content)
        with self._changed:
            if content is not None and self._unsent.get(name) is content:
                del self._unsent[name]
            self._waiting_since = time.monotonic()


def _plan(stored: set[str], wanted: set[str], unsent: dict[str, bytes]) -> list[tuple[str, bytes | None]]:
    """What to write, or with None to delete. Old checkpoints go only once the new ones are whole."""
    names, gone = sorted(unsent, key=_order), sorted(stored - wanted, key=_order, reverse=True)
    # A checkpoint whose score is missing would be pruned, but scores without any checkpoint cannot be resumed.
    states = [name for name in names if fnmatch(name, CHECKPOINT_STATE)]
    if RECORD in unsent and states and not any(fnmatch(name, CHECKPOINT_STATE) for name in stored - {*unsent}):
        names.remove(RECORD)
        names.insert(names.index(states[0]) + 1, RECORD)
    plan = [*((name, unsent[name]) for name in names), *((name, None) for name in gone)]
    # A final policy must not outlast the start of further training.
    is_outdated = FINAL_POLICY in stored and (FINAL_POLICY in unsent or FINAL_POLICY in gone)
    return [(FINAL_POLICY, None), *plan] if is_outdated else plan


def _order(name: str) -> list[tuple[int, str]]:
    return [(RANKS.get(part, 0), part) for part in name.split("/")]
