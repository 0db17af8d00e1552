"""Holding the folder of a run or a sweep. The work sees a local folder, wherever the results go."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from wayside.storage.jobs import note_place
from wayside.storage.lock import is_unused, locked
from wayside.storage.paths import LocalPath, StoragePath, locate, new_folder
from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from wayside.storage.mirror import Mirror
    from wayside.storage.remote import RemotePath

INTERRUPTED_SECONDS = 10
"""After Ctrl-C, how long an object store may take nothing before the work is kept on this machine instead."""

logger = logging.getLogger("wayside")


@dataclass
class Claim:
    place: StoragePath
    """Where the work is kept."""
    folder: LocalPath
    """Where to read and write: the place itself, or the copy that an object store follows."""
    commit: Callable[[], None] = lambda: None
    """To call whenever the folder is fit to resume from. Raises RunError if it can no longer be stored."""


@contextmanager
def claimed(
    out: str | Path | None,
    name: str,
    resume: bool,
    kind: str,
    marker: str,
    warn: Callable[[str], None] = logger.warning,
) -> Iterator[Claim]:
    """Hold a folder that is empty or missing, or with `resume` one that has the `marker` file of this `kind` of work.

    Work that was killed before its first write begins anew.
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
    with locked(place) as check_lease:
        # Another process may have come and gone since the first look.
        check()
        note_place(place)
        if isinstance(place, LocalPath):
            yield Claim(place, place)
            return
        from wayside.storage.mirror import Mirror

        with tempfile.TemporaryDirectory(prefix="wayside-") as scratch:
            mirror, patience = Mirror(cast("RemotePath", place), Path(scratch), check_lease, warn), None
            claim = Claim(place, mirror.folder, mirror.commit)
            try:
                yield claim
            except (KeyboardInterrupt, SystemExit):
                patience = INTERRUPTED_SECONDS
                raise
            finally:
                _close(mirror, claim, name, patience, warn)


def _close(mirror: "Mirror", claim: Claim, name: str, patience: float | None, warn: Callable[[str], None]) -> None:
    """What the store will not take is kept on this machine."""
    try:
        mirror.close(patience)
    except BaseException as error:
        kept = new_folder(name)
        claim.folder.download(kept.local)
        store, claim.place = claim.place, kept
        note_place(kept)
        if isinstance(error, RunError) and patience is None:
            raise RunError(f"{error}. The work is kept in {kept}, which --out can name") from error
        warn(f"{store}: is not up to date. The work is kept in {kept}, which --out can name")
        if not isinstance(error, RunError):
            raise
