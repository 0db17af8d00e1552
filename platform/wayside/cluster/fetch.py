"""Bringing a job's run to this machine, through the dashboard alone.

Ray's job server has no way to download a file. So a second, short job prints what the copy lacks into its log.
"""

import asyncio
import base64
import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING
from zipfile import ZipFile

from wayside.cluster.changes import Copy, pack_changes
from wayside.storage.jobs import place_of
from wayside.storage.paths import local_copy
from wayside_envs.errors import InputError

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

ORDER_FILE = "order.json"
DATA, END, NO_RUN = "data:", "end of the run", "no run"
LINE_BYTES = 2**16
LINGER_SECONDS = 3600
"""How long the sending job waits to be stopped by the one that reads it."""


def fetch_run(client: "JobSubmissionClient", job: str, copy: Copy) -> bool:
    """Bring the copy up to date. Returns whether the job has a run or a sweep."""
    with copy.locked(), tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as archive:
        with ZipFile(order := Path(folder, "order.zip"), "w") as packed:
            packed.writestr(ORDER_FILE, json.dumps({"job": job, "held": copy.held()}))
        sender = client.submit_job(entrypoint="wayside send-run", runtime_env={"working_dir": str(order)})
        try:
            has_run = asyncio.run(_receive(client.tail_job_logs(sender), archive))
        finally:
            _dismiss(client, sender)
        return has_run and copy.apply(archive)


def send_run() -> None:
    """The sending job. Once it is stopped, it empties its log, which Ray would keep for as long as the cluster."""
    order = json.loads(Path(ORDER_FILE).read_text())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if (place := place_of(order["job"])) is None:
        print(NO_RUN)
        return
    with tempfile.TemporaryFile() as archive:
        pack_changes(local_copy(place), place, order["held"], archive)
        archive.seek(0)
        try:
            while chunk := archive.read(LINE_BYTES):
                print(DATA + base64.b64encode(chunk).decode())
            print(END, flush=True)
            time.sleep(LINGER_SECONDS)
        finally:
            with suppress(OSError):
                os.ftruncate(sys.stdout.fileno(), 0)


async def _receive(log: AsyncIterator[str], archive: IO[bytes]) -> bool:
    unfinished, said = "", "its log is empty"
    async for text in log:
        *lines, unfinished = (unfinished + text).split("\n")
        for line in map(str.strip, lines):
            if line in (END, NO_RUN):
                return line == END
            if line.startswith(DATA):
                archive.write(base64.b64decode(line.removeprefix(DATA)))
            else:
                said = line or said
    raise InputError(f"the head could not send the run: {said.removeprefix('wayside: ')}")


def _dismiss(client: "JobSubmissionClient", sender: str) -> None:
    """Takes it off the dashboard's list of jobs, which only a job that has ended can be."""
    client.stop_job(sender)
    for _ in range(100):
        if client.get_job_status(sender).is_terminal():
            client.delete_job(sender)
            return
        time.sleep(0.1)
