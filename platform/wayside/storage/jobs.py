"""Where each Ray job keeps its run, so that the job's id is enough to fetch it."""

import json
import os
from contextlib import suppress
from urllib.parse import quote

from wayside.storage.paths import JOB_RESULTS, JOB_VARIABLE, StoragePath, locate
from wayside_envs.errors import InputError, RunError


def note_place(place: StoragePath) -> None:
    """Does nothing outside a job. A run that can write its own folder does not fail for want of this note."""
    if job := json.loads(os.environ.get(JOB_VARIABLE) or "{}").get("metadata", {}).get("job_submission_id"):
        with suppress(InputError, RunError):
            _note(job).write(os.fsencode(place.path if place.local else place.label))


def place_of(job: str) -> str | None:
    """A path on this node or a URI, or None if the job has begun no run or sweep here."""
    return os.fsdecode(_note(job).read()) if _note(job).exists() else None


def _note(job: str) -> StoragePath:
    return locate(JOB_RESULTS) / ".jobs" / f"{quote(job, safe='')}.txt"
