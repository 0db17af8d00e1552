"""Running a command of ours as a Ray job."""

import asyncio
import logging
import os
import shlex
import sys
from pathlib import Path

import aiohttp
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from wayside.cli.terminal import printable
from wayside_envs.errors import InputError

ANSWER_SECONDS = 10
CONNECTION_FAILURES = (OSError, RuntimeError, aiohttp.ClientError)


def run_job(address: str, command: list[str], archive: Path) -> int:
    """Run the command in the unpacked zip, print what it prints, and return its exit status."""
    logging.disable(logging.INFO)  # Ray's client would report each of its steps among the job's lines.
    client = _connect(address)
    try:
        job = client.submit_job(entrypoint=shlex.join(command), runtime_env={"working_dir": str(archive)})
    except CONNECTION_FAILURES as error:
        raise InputError(f"{address}: the job was not accepted: {str(error).strip().splitlines()[-1]}") from error
    where = shlex.join(["--address", address, job])
    ways_on = f"`ray job logs --follow {where}` shows it, and `ray job stop {where}` stops it"
    print(f"Submitted {job}. It goes on if you leave.", flush=True)
    try:
        asyncio.run(_print_logs(client, job))
        ended = client.get_job_info(job)
    except KeyboardInterrupt:
        print(f"\nThe job goes on: {printable(ways_on)}.", file=sys.stderr)
        raise
    except CONNECTION_FAILURES as error:
        raise InputError(f"{address}: the connection broke, and the job may be going on: {ways_on}") from error
    if not ended.status.is_terminal():
        raise InputError(f"{address}: the log broke off, and the job goes on: {ways_on}")
    if ended.driver_exit_code is None:
        print(f"wayside: the job ended as {ended.status}: {printable(ended.message or '')}", file=sys.stderr)
        return 1
    # A signal's number is negative here, and a shell adds it to 128.
    return ended.driver_exit_code if ended.driver_exit_code >= 0 else 128 - ended.driver_exit_code


def _connect(address: str) -> JobSubmissionClient:
    if not address.startswith(("http://", "https://")):
        raise InputError(f"--address: {address!r} is not the URL of a Ray dashboard, such as http://127.0.0.1:8265")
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
