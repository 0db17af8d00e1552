"""Starting Ray so that it stays on this machine, or joining the cluster that RAY_ADDRESS names."""

import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from wayside_envs.errors import InputError

ROOM_SECONDS = 60
"""How long a run waits for other work on a cluster to make room."""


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
    """Ray with room for this many runners. If this process is already connected, that is used and left running."""
    prepare_ray()
    import ray

    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
    if ray.is_initialized():
        check_size(runners)
        yield
    elif on_cluster():
        with _join_cluster():
            check_size(runners)
            yield
    else:
        home = _start_locally(runners)
        try:
            yield
        finally:
            ray.shutdown(wait_for_processes=True)
            # Only now: a head that outlived its home would look for its cloud after all.
            shutil.rmtree(home)


def check_size(runners: int, learners: int = 0, gpus: int = 0) -> None:
    """Ray would wait for ever for what its cluster does not have."""
    import ray

    total = ray.cluster_resources()
    if runners + learners > (cpus := total.get("CPU", 0)):
        asking = f"{runners} runners and {learners} learners" if learners else f"{runners} runners"
        raise InputError(f"resources: {asking} need a CPU each, and the Ray cluster has {cpus:g}")
    if gpus > (present := total.get("GPU", 0)):
        raise InputError(f"resources.gpu: {gpus} learners need a GPU each, and the Ray cluster has {present:g}")


def wait_for_room(cpus: int, gpus: int) -> None:
    """Two runs that each got half of their processes would wait for each other."""
    import ray

    deadline, wanted = time.monotonic() + ROOM_SECONDS, {"CPU": cpus, "GPU": gpus}
    while True:
        free = ray.available_resources()
        short = [
            f"{n} {kind}s and {free.get(kind, 0):g} are free" for kind, n in wanted.items() if n > free.get(kind, 0)
        ]
        if not short:
            return
        if time.monotonic() > deadline:
            raise InputError(f"resources: other work holds the Ray cluster; this run needs {short[0]}")
        time.sleep(0.5)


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


def _start_locally(runners: int) -> Path:
    """Returns the folder that Ray's own processes take for their home."""
    import ray

    if ray.util.get_node_ip_address() not in ("127.0.0.1", "::1"):
        raise RuntimeError(
            "Ray was imported too early to keep it off the network; call wayside.launcher.prepare_ray() before that"
        )
    # Unless it finds this file, the head asks the cloud metadata addresses who hosts it.
    home = Path(tempfile.mkdtemp(prefix="wayside-ray-"))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    # Runners run the user's code, so they get the real home and find the modules that this process finds.
    runner_variables = {"HOME": real_home, "PYTHONPATH": os.pathsep.join(sys.path)}
    # Learners exchange gradients on the first interface, which is loopback.
    runner_variables |= dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], socket.if_indextoname(1))
    os.environ["HOME"] = str(home)
    try:
        ray.init(
            address="local",
            num_cpus=runners,  # Ray only counts these, so more runners than cores take turns and do not wait for ever.
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": runner_variables},
            _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
        )
    finally:
        os.environ["HOME"] = real_home
    return home
