"""A real Ray cluster that can reach nothing: it has its own network with only loopback, and its own processes."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

HEAD, DASHBOARD = "127.0.0.1:6379", "http://127.0.0.1:8265"
PATIENCE = 400
TESTS = Path(__file__).parents[1]
# When `cat` loses its input, also because pytest was killed, the system ends every process in the namespace.
HOLDER = [
    *["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"],
    *["sh", "-c", "PATH=$PATH:/usr/sbin; ip link set lo up && echo ready && cat; exit"],
]


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.3)
    return result


class SealedCluster:
    """A head with no CPU to offer, and two nodes with one each."""

    def __init__(self, holder, folder, ray_folder):
        self.home, self.head_only = folder / "home", folder / "head-only"
        self.home.mkdir()
        self.head_only.mkdir()
        # Without this file the head looks for its cloud.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": str(TESTS),
            "RAY_TMPDIR": ray_folder,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_enable_worker_prestart": "0",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        self._inside = psutil.Process(holder.pid).children()[0].pid
        self._folder, self._started = folder, []

    @classmethod
    @contextmanager
    def start(cls, folder):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        try:
            holder = subprocess.Popen(HOLDER, text=True, **pipes)
        except FileNotFoundError:
            pytest.skip("needs unshare, to give the cluster a network of its own")
        # The paths of Ray's sockets must be short.
        with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as ray_folder, holder:
            if holder.stdout.readline() != "ready\n":
                pytest.skip(f"cannot give the cluster a network of its own: {holder.stderr.read().strip()}")
            cluster = cls(holder, folder, ray_folder)
            try:
                cluster._start_node("--head", "--port=6379", "--num-cpus=0", "--node-ip-address=127.0.0.1")
                cluster.nodes = [cluster.add_node() for _ in range(2)]
                yield cluster
            finally:
                holder.stdin.close()
                for process in cluster._started:
                    process.wait(PATIENCE)

    def spawn(self, *command, cwd=None, **variables):
        """Start a command on the cluster's network. `output()` gives what it has printed so far."""
        log = self._folder / f"{len(self._started)}.log"
        enter = ["nsenter", f"--target={self._inside}", "--user", "--net", "--pid", "--mount", "--preserve-credentials"]
        with log.open("w") as file:
            process = subprocess.Popen(
                [*enter, "env", f"--chdir={cwd or self.home}", *map(str, command)],
                env=self.variables | variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    def run(self, *command, **keywords):
        process = self.spawn(*command, **keywords)
        return process.wait(PATIENCE), process.output()

    def add_node(self):
        """To the node, `head_only` is empty, and so is the folder in which the head unpacks jobs."""
        unpacked = Path(self.variables["RAY_TMPDIR"], "ray", "session_latest", "runtime_resources")
        script = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
        hiding = ["unshare", "--mount", "sh", "-c", script, self.head_only, unpacked]
        number = len(self._started) + 1
        # Nodes that share a machine must not share ports.
        ports = [f"--min-worker-port={20000 + 100 * number}", f"--max-worker-port={20099 + 100 * number}"]
        options = [f"--address={HEAD}", "--num-cpus=1", f"--node-ip-address=127.0.0.{number}", *ports]
        return self._start_node(*options, "--dashboard-agent-listen-port=0", prefix=hiding)

    def kill_node(self, node):
        """All its processes at once, with no goodbye."""
        processes = psutil.Process(node.pid).children(recursive=True)
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        node.kill()
        self.nodes.remove(node)

    def _start_node(self, *options, prefix=()):
        small = ["--num-gpus=0", "--object-store-memory=100000000"]
        node = self.spawn(*prefix, "ray", "start", "--block", *small, *options)
        wait_until(lambda: "--block" in node.output() or node.poll() is not None, "a node to start")
        assert node.poll() is None, node.output()
        return node
