"""Separate hosts on one machine: namespaces on a bridge that leads nowhere. Linux only, and needs no root."""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager

import psutil

GATEWAY = 1
"""The host that holds the bridge."""
# When `cat` loses its input, also because its parent was killed, the system ends every process in the namespace.
HOLDER = [
    *["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"],
    *["sh", "-c", "mount -t tmpfs none /run && echo ready && cat; exit"],
]
# As Debian writes it.
NAMING = (
    r'printf "127.0.0.1 localhost\n127.0.1.1 $0\n" >/run/hosts-$$ && mount --bind /run/hosts-$$ /etc/hosts '
    '&& hostname "$0" && exec "$@"'
)


class UnavailableError(Exception):
    pass


def address(host):
    return f"192.0.2.{host}"


def wire(host):
    """Its port on the bridge."""
    return f"wire{host}"


class Network:
    def __init__(self, holder, delay):
        self._inside = psutil.Process(holder.pid).children()[0].pid
        self._delay, self._hosts, self._filters = delay, GATEWAY, []
        self._shell(
            "ip link set lo up",
            "ip link add name hub type bridge",
            f"ip address add {address(GATEWAY)}/24 dev hub",
            # Or it would take that of a port, and change it as ports come and go.
            "ip link set hub address 02:00:00:00:00:01 up",
        )

    @classmethod
    @contextmanager
    def start(cls, delay=0):
        """`delay` is in milliseconds, one way, between any two of the hosts that are added."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        if not shutil.which("unshare"):
            raise UnavailableError("needs unshare")
        with subprocess.Popen(HOLDER, text=True, **pipes) as holder:
            if holder.stdout.readline() != "ready\n":
                raise UnavailableError(holder.stderr.read().strip())
            network = cls(holder, delay)
            try:
                yield network
            finally:
                holder.stdin.close()
                for process in network._filters:
                    process.wait()

    def add_host(self):
        host = self._hosts = self._hosts + 1
        there, port, half = f"nsenter --net=/run/netns/host{host}", wire(host), self._delay / 2
        self._shell(f"ip netns add host{host}")
        if half and shutil.which("wirefilter"):
            self._shell(f"ip tuntap add {port} mode tap", f"{there} ip tuntap add eth0 mode tap")
            chain = f"dpipe vde_plug tap://{port} = wirefilter -d {half} = {there} vde_plug tap://eth0"
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            self._filters.append(subprocess.Popen([*self._enter(), *shlex.split(chain)], **quiet))
        else:
            self._shell(f"ip link add name {port} type veth peer name eth0 netns host{host}")
            if half:
                slowing = f"tc qdisc add dev {{}} root netem delay {half}ms"
                self._shell(slowing.format(port), f"{there} {slowing.format('eth0')}", advice="; install vde2")
        self._shell(
            f"ip link set {port} master hub up",
            f"{there} ip address add {address(host)}/24 dev eth0",
            f"{there} ip link set eth0 up",
            f"{there} ip link set lo up",
        )
        return host

    def on(self, host=GATEWAY):
        """What goes before a command that is to run there."""
        network = [] if host == GATEWAY else ["nsenter", f"--net=/run/netns/host{host}"]
        return [*self._enter(), *network, "unshare", "--uts", "--mount", "sh", "-c", NAMING, f"host{host}"]

    def silence(self, host):
        """Its packets vanish, and no connection is closed."""
        self._shell(f"ip link set {wire(host)} nomaster")

    def _enter(self):
        spaces = ["--user", "--net", "--pid", "--mount", "--preserve-credentials"]
        return ["nsenter", f"--target={self._inside}", *spaces]

    def _shell(self, *commands, advice=""):
        variables = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
        script = " && ".join(commands)
        done = subprocess.run([*self._enter(), "sh", "-c", script], env=variables, capture_output=True, text=True)
        if done.returncode:
            raise UnavailableError(done.stderr.strip() + advice)
