"""Starting Ray so that it stays on this machine, or joining the cluster that RAY_ADDRESS names."""

import logging
import os
import secrets
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from wayside_envs.errors import InputError

LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
HOME_VARIABLES = ("HOME", "USERPROFILE")
"""Where Python finds `~`: the second is for Windows."""

_guests: list[int] = []
"""The threads that use a Ray which another session started."""
_sessions = threading.Condition()


def on_cluster() -> bool:
    """To Ray, the address `local` means a new Ray on this machine."""
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


def prepare_ray() -> None:
    """Set what Ray reads as it is imported. A program that imports Ray before `ray_session` calls this first."""
    if on_cluster():
        return
    # Despite its name, this is what keeps every listener on loopback on Linux too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Keeps other users of this machine out. Without it Ray would write a token to ~/.ray.
    os.environ["RAY_AUTH_TOKEN"] = os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)


@contextmanager
def ray_session(runners: int) -> Iterator[None]:
    """Ray with a CPU for each runner. If this process is already connected, that is used and left running."""
    prepare_ray()
    import ray

    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
    with ExitStack() as stack:
        with _sessions:
            if ray.is_initialized():
                stack.enter_context(_as_guest())
            else:
                connection = stack.enter_context(ExitStack())
                connection.enter_context(_join_cluster() if on_cluster() else _local_ray(runners))
                stack.callback(_close_after_guests, connection)
        yield


@contextmanager
def _as_guest() -> Iterator[None]:
    _guests.append(thread := threading.get_ident())
    try:
        yield
    finally:
        with _sessions:
            _guests.remove(thread)
            _sessions.notify_all()


def _close_after_guests(connection: ExitStack) -> None:
    """A process has one connection to Ray, which runs in other threads may still need."""
    with _sessions:
        _sessions.wait_for(lambda: {*_guests} <= {threading.get_ident()})
        connection.close()


def _join_cluster() -> AbstractContextManager[object]:
    import ray

    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise InputError(
            f"RAY_ADDRESS: {address} is a cluster's address from outside; use `wayside submit` to train there, "
            "or unset it to work on this machine"
        )
    try:
        return ray.init(logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"RAY_ADDRESS: cannot join {address}; unset it to work on this machine: {cause}") from error


@contextmanager
def _local_ray(runners: int) -> Iterator[None]:
    import ray

    if ray.util.get_node_ip_address() not in LOOPBACK_ADDRESSES:
        raise RuntimeError(
            "Ray was imported too early to keep it off the network; call wayside.launcher.prepare_ray() before that"
        )
    # Unless it finds this file in its home, the head asks the cloud metadata addresses who hosts it.
    home = Path(tempfile.mkdtemp(prefix="wayside-ray-"))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Runners run the user's code, so they get the real home and find the modules that this process finds.
    runner_variables = {name: os.environ.get(name, str(Path.home())) for name in HOME_VARIABLES}
    runner_variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    # A runner jumps between many scenes' arrays, which is quicker in huge pages.
    runner_variables["GLIBC_TUNABLES"] = os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    with environment(dict.fromkeys(HOME_VARIABLES, str(home))):
        ray.init(
            address="local",
            num_cpus=runners,  # Ray only counts these, so more runners than cores take turns and do not wait for ever.
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": runner_variables},
            _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
        )
    try:
        yield
    finally:
        ray.shutdown(wait_for_processes=True)
        # Only now: a head that outlived its home would look for its cloud after all.
        shutil.rmtree(home)


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """For what Ray reads only from environment variables."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
