"""Running a command of ours as a Ray job, and bringing its run home."""

import asyncio
import logging
import os
import re
import secrets
import shlex
import sys
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import aiohttp
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from wayside.cli.messages import say, warn
from wayside.cluster.changes import Copy
from wayside.cluster.fetch import fetch_run
from wayside.storage.paths import LocalPath, is_uri, locate
from wayside_envs.errors import InputError, RunError

ANSWER_SECONDS = 10
FOLLOW_SECONDS = 30
FETCH_FAILED = 2
CONNECTION_FAILURES = (OSError, RuntimeError, aiohttp.ClientError)


def run_job(address: str, name: str, command: list[str], archive: Path, into: str | None = None) -> int:
    """Run the command in the unpacked zip, print what it prints, fetch its run, and return its exit status."""
    # Ray takes the id into URLs and the names of files.
    name = re.sub(r"[^a-zA-Z0-9]+", "-", name).strip("-")[:60] or "job"
    job = f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    copy, client = _copy_of(job, into), _connect(address)
    try:
        client.submit_job(entrypoint=shlex.join(command), runtime_env={"working_dir": str(archive)}, submission_id=job)
    except CONNECTION_FAILURES as error:
        raise InputError(f"{address}: the job was not accepted: {_cause(error)}") from error
    where = shlex.join(["--address", address, job])
    fetching = f"`wayside fetch {where}{f' --into {shlex.quote(into)}' if into else ''}`"
    ways_on = f"{fetching} copies its run, `ray job logs --follow {where}` shows it, "
    ways_on += f"and `ray job stop {where}` stops it"
    say(f"Submitted {job}. It goes on if you leave, and {fetching} copies its run.")
    try:
        asyncio.run(_print_logs(client, job))
        ended = client.get_job_info(job)
    except KeyboardInterrupt:
        print(file=sys.stderr)
        warn(f"The job goes on: {ways_on}.")
        raise
    except CONNECTION_FAILURES as error:
        raise InputError(f"{address}: the connection broke, and the job may be going on: {ways_on}") from error
    if not ended.status.is_terminal():
        raise InputError(f"{address}: the log broke off, and the job goes on: {ways_on}")
    if ended.driver_exit_code is None:
        warn(f"wayside: the job ended as {ended.status}: {ended.message or ''}")
    status = 1 if ended.driver_exit_code is None else ended.driver_exit_code
    try:
        if not _bring(client, job, copy) and status == 0:
            raise _no_run(job)
    except (InputError, RunError) as error:
        warn(f"wayside: {error}. {fetching} tries again")
        status = status or FETCH_FAILED
    # A signal's number is negative here, and a shell adds it to 128.
    return status if status >= 0 else 128 - status


def fetch_job(address: str, job: str, into: str | None = None, follow: bool = False) -> None:
    """With `follow`, again and again until the job has ended."""
    copy, client = _copy_of(job, into), _connect(address)
    while True:
        has_ended = _has_ended(client, job)
        if not _bring(client, job, copy) and (has_ended or not follow):
            raise _no_run(job)
        if has_ended or not follow:
            return
        for _ in range(FOLLOW_SECONDS):
            if not _has_ended(client, job):
                time.sleep(1)


def _copy_of(job: str, into: str | None) -> Copy:
    place = None if is_uri(into) else locate(into or f"runs/{re.sub(r'[^a-zA-Z0-9_-]', '-', job)}")
    if not isinstance(place, LocalPath):
        raise InputError("--into: should be a folder on this machine; to keep a run at a URI, submit it with --out")
    return Copy(place)


def _has_ended(client: JobSubmissionClient, job: str) -> bool:
    try:
        return client.get_job_status(quote(job, safe="")).is_terminal()
    except CONNECTION_FAILURES as error:
        raise InputError(f"{client.get_address()}: cannot look up the job {job}: {_cause(error)}") from error


def _bring(client: JobSubmissionClient, job: str, copy: Copy) -> bool:
    try:
        has_run = fetch_run(client, job, copy)
    except (InputError, RunError):
        raise
    except CONNECTION_FAILURES as error:
        raise InputError(f"{client.get_address()}: the run could not be fetched: {_cause(error)}") from error
    if has_run:
        say(f"Copied the run to {copy.place}")
    return has_run


def _no_run(job: str) -> InputError:
    return InputError(f"{job}: the head knows of no run or sweep that this job has begun")


def _cause(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]


def _connect(address: str) -> JobSubmissionClient:
    if not address.startswith(("http://", "https://")):
        raise InputError(f"--address: {address!r} is not the URL of a Ray dashboard, such as http://127.0.0.1:8265")
    logging.disable(logging.INFO)  # Ray's client would report each of its steps among the job's lines.
    # Ray would let these overrule the address, and send the files to another cluster.
    for variable in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(variable, None)
    try:
        # Ray's client would wait for ever on a port that says nothing.
        requests.get(f"{address.rstrip('/')}/api/version", timeout=ANSWER_SECONDS)
        return JobSubmissionClient(address)
    except AuthenticationError as error:
        raise InputError(
            f"{address}: the token is missing or wrong; "
            "put the cluster's token in RAY_AUTH_TOKEN or ~/.ray/auth_token (`ray get-auth-token` on the head shows it)"
        ) from error
    except (*CONNECTION_FAILURES, ValueError, LookupError) as error:
        raise InputError(f"{address}: no Ray job server answers there; its port is usually 8265") from error


async def _print_logs(client: JobSubmissionClient, job: str) -> None:
    async for lines in client.tail_job_logs(job):
        print(lines, end="", flush=True)
