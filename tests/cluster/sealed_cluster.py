"""A real Ray cluster on separate hosts that can reach nothing else, with processes of its own."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from cluster.hosts import GATEWAY, Network, UnavailableError, address

HEAD, DASHBOARD = f"{address(GATEWAY)}:6379", "http://127.0.0.1:8265"
PATIENCE = 400
TESTS = Path(__file__).parents[1]
NODE_BYTES = 100_000_000


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.3)
    return result


class SealedCluster:
    """A head with no CPU to offer, and nodes with one each."""

    def __init__(self, network, folder, ray_folder):
        self.home, self.head_only = folder / "home", folder / "head-only"
        self.home.mkdir()
        self.head_only.mkdir()
        # Without this file the head looks for its cloud.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")])),
            "RAY_TMPDIR": ray_folder,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_enable_worker_prestart": "0",
            "RAY_worker_niceness": "0",
        }
        self.network, self.nodes, self._folder, self._started = network, [], folder, []
        self._head_variables = {}

    @classmethod
    @contextmanager
    def start(cls, folder, nodes=2, delay=0, scales_to=0):
        """With `scales_to`, Ray's autoscaler adds up to that many nodes, on the head's host."""
        # The paths of Ray's sockets must be short.
        with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as ray_folder, ExitStack() as stack:
            stack.callback(lambda: [process.wait(PATIENCE) for process in started])
            started = []
            try:
                network = stack.enter_context(Network.start(delay))
                hosts = [network.add_host() for _ in range(nodes)]
            except UnavailableError as error:
                pytest.skip(f"cannot give the cluster hosts of its own: {error}")
            cluster = cls(network, folder, ray_folder)
            started, scaling = cluster._started, [cluster._autoscaling(scales_to)] if scales_to else []
            cluster._start_node(GATEWAY, "--head", "--port=6379", "--num-cpus=0", *scaling)
            cluster.nodes = [cluster.add_node(host) for host in hosts]
            yield cluster

    def spawn(self, *command, cwd=None, host=GATEWAY, **variables):
        """Start a command on one of the hosts. `output()` gives what it has printed so far."""
        log = self._folder / f"{len(self._started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*self.network.on(host), "env", f"--chdir={cwd or self.home}", *map(str, command)],
                env=self.variables | variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.output, process.host = log.read_text, host
        self._started.append(process)
        return process

    def run(self, *command, **keywords):
        process = self.spawn(*command, **keywords)
        return process.wait(PATIENCE), process.output()

    def add_node(self, host=None):
        """To the node, `head_only` is empty, and so is the folder in which the head unpacks jobs."""
        unpacked = Path(self.variables["RAY_TMPDIR"], "ray", "session_latest", "runtime_resources")
        script = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
        hiding = ["unshare", "--mount", "sh", "-c", script, self.head_only, unpacked]
        return self._start_node(host or self.network.add_host(), f"--address={HEAD}", "--num-cpus=1", prefix=hiding)

    def kill_node(self, node):
        """All its processes at once, with no goodbye."""
        processes = psutil.Process(node.pid).children(recursive=True)
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        node.kill()
        self.nodes.remove(node)

    def _autoscaling(self, most):
        """Ray's own stand-in for a cloud. Its `AutoscalingCluster` would begin with `ray stop`."""
        head = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
        # By its module, since Ray's wheel lacks the defaults that go with its short name.
        module = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
        provider = {"type": "external", "module": module, "gcs_address": HEAD, "head_node_id": head}
        provider |= dict.fromkeys(["launch_multiple", "disable_node_updaters", "disable_launch_config_check"], True)
        kinds = {
            "ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0},
            "small": {"resources": {"CPU": 1, "object_store_memory": NODE_BYTES}, "max_workers": most},
        }
        config = {
            "cluster_name": "sealed",
            "max_workers": most,
            "provider": provider,
            "available_node_types": {name: {"node_config": {}, "min_workers": 0, **own} for name, own in kinds.items()},
            "head_node_type": "ray.head.default",
            "upscaling_speed": 1,
            "idle_timeout_minutes": 5,
            "file_mounts": {},
            **{f"{name}_commands": [] for name in ("setup", "head_setup", "worker_setup", "worker_start_ray")},
            "cluster_synced_files": [],
        }
        (file := self._folder / "autoscaling.json").write_text(json.dumps(config))
        self._head_variables = {
            "RAY_FAKE_CLUSTER": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": head,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head,
        }
        return f"--autoscaling-config={file}"

    def _start_node(self, host, *options, prefix=()):
        own = [f"--node-ip-address={address(host)}", "--num-gpus=0", f"--object-store-memory={NODE_BYTES}"]
        # On a busy machine, Ray gives up on a node's own processes.
        for _ in range(3):
            node = self.spawn(*prefix, "ray", "start", "--block", *own, *options, host=host, **self._head_variables)
            wait_until(lambda node=node: "--block" in node.output() or node.poll() is not None, "a node to start")
            if node.poll() is None or "timed out during startup" not in node.output():
                break
        assert node.poll() is None, node.output()
        return node
