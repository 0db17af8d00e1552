"""Starting Ray so that it stays on this machine, or joining the cluster that RAY_ADDRESS names."""

import importlib
import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wayside_envs.errors import InputError


def prepare_ray() -> None:
    """Set what Ray reads as it is imported. A program that imports Ray before `ray_session` calls this first."""
    if os.environ.get("RAY_ADDRESS"):
        return
    # Despite its name, this is what keeps every listener on loopback on Linux too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Keeps other users of this machine out. Without it Ray would write a token to ~/.ray.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))


@contextmanager
def ray_session(runners: int) -> Iterator[None]:
    """Ray with room for this many runners. If this process is already connected, that is used and left running."""
    prepare_ray()
    import ray

    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
    if ray.is_initialized():
        _check_room(runners)
        yield
    elif os.environ.get("RAY_ADDRESS"):
        with ray.init(logging_level=logging.ERROR):
            _check_room(runners)
            yield
    else:
        home = _start_locally(runners)
        try:
            # Runners take over these processes, which import RLlib while this one does.
            for _ in range(runners):
                ray.remote(_import_runner).remote()
            yield
        finally:
            ray.shutdown(wait_for_processes=True)
            # Only now: a head that outlived its home would look for its cloud after all.
            shutil.rmtree(home)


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


def _import_runner() -> None:
    importlib.import_module("wayside.learning.algorithm")


def _check_room(runners: int) -> None:
    import ray

    cpus = ray.cluster_resources().get("CPU", 0)
    if runners > cpus:
        raise InputError(f"resources.runners: {runners} runners need a CPU each, and the Ray cluster has {cpus:g}")
