"""A Ray cluster in namespaces of its own, since a Ray head contacts cloud metadata addresses as it starts.

As a script: cluster.py [HIDDEN...] -- COMMAND... covers each folder with an empty one, then runs the command, but only
where loopback is the one network interface. Everything that touches Ray is started through it.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

ADDRESS = "127.0.0.1:6379"
INSIDE_VARIABLE = "KERNEL_GATEWAY_TEST_NODE_DIR"  # set for a pytest that runs in the cluster's namespaces

_RAY = str(Path(sys.executable).with_name("ray"))
_OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")
_UNSHARE = ("unshare", "--user", "--map-root-user", "--net", *_OWN_PROCESSES)
_GUARD = (sys.executable, "-S", "-P", __file__)
# The first process of a PID namespace: all the others end with it, and it ends with its input.
_HOLD = ("sh", "-c", '"$@" </dev/null >&2 && echo started && while read -r _; do :; done', "sh")
_HEAD = (
    *(_RAY, "start", "--head", "--port=6379", "--node-ip-address=127.0.0.1", "--num-cpus=0"),
    *("--include-dashboard=false", "--disable-usage-stats", "--object-store-memory=200000000"),
)
# As ray.cluster_utils adds a node on one machine. `ray start` joins none while Ray is kept to loopback addresses.
_NODE = f"""
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams
ports = dict(min_worker_port=0, max_worker_port=0, node_manager_port=0, dashboard_agent_listen_port=0)
sizes = dict(num_cpus=1, num_gpus=0, object_store_memory=200_000_000, plasma_directory=sys.argv[1])
sockets = dict(raylet_socket_name=sys.argv[2] + "-raylet", plasma_store_socket_name=sys.argv[2] + "-store")
given = RayParams(gcs_address="{ADDRESS}", include_log_monitor=False, **ports, **sizes, **sockets)
Node(given, head=False, shutdown_at_exit=False, spawn_reaper=False)
"""
_SEND_SOCKET = "from socket import *; send_fds(socket(fileno=0), [b'.'], [socket().detach()])"


def obstacle():
    """Why no cluster can be started here, if so."""
    if missing := [program for program in (_RAY, "unshare", "nsenter", "ip", "mount") if not shutil.which(program)]:
        return f"needs {missing[0]}"
    trial = subprocess.run([*_UNSHARE, *_GUARD, "--", "ip", "link", "set", "lo", "up"], capture_output=True, text=True)
    return f"needs a network namespace: {trial.stderr}" if trial.returncode else None


class Held:
    """A command, and whatever it leaves running, in a PID namespace."""

    def __init__(self, prefix, command, log):
        self._log = log
        with open(log, "w") as errors:
            self._process = subprocess.Popen(
                [*prefix, *_HOLD, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
            )

    def started(self):
        assert self._process.stdout.readline() == b"started\n", self._log.read_text()
        return self

    @property
    def processes(self):
        import psutil

        return psutil.Process(self._process.pid).children(recursive=True)

    @property
    def first(self):
        return next(process for process in self.processes if process.name() == "sh")

    def path(self, path):
        """As its processes see it."""
        return Path(f"/proc/{self.first.pid}/root{path}")

    def kill(self):
        """Linux sends SIGKILL to every process in the namespace."""
        self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()


class Cluster:
    """The head takes no kernels. Each node has its own `node_dir`, and sees nothing of the folders in `hidden`."""

    def __init__(self, folder, stack, hidden):
        self.folder, self.node_dir = folder, folder / "node"
        self.token_file = folder / "home/.ray/auth_token"
        self.settings = {"ray_address": ADDRESS, "node_dir": str(self.node_dir)}
        self._stack, self._hidden, self._count = stack, [self.node_dir, *hidden], 0
        self.node_dir.mkdir(0o700)
        self.token_file.parent.mkdir(parents=True)
        self.token_file.write_text(secrets.token_hex(32))
        (folder / "home/ray_bootstrap_config.yaml").touch()
        self._environment = (
            *("env", "-u", "RAY_ADDRESS", f"HOME={folder / 'home'}", "RAY_AUTH_MODE=token"),
            *(
                "RAY_USAGE_STATS_ENABLED=0",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0",
                "RAY_enable_worker_prestart=0",
                "RAY_worker_niceness=0",
            ),
            *(
                "RAY_health_check_initial_delay_ms=0",
                "RAY_health_check_period_ms=500",
                "RAY_raylet_start_wait_time_s=90",
            ),
        )
        network = self._hold("network", [*_UNSHARE, *_GUARD, "--"], ["ip", "link", "set", "lo", "up"]).started()
        self._network = network
        self._enter = ("nsenter", f"--target={network.first.pid}", "--user", "--preserve-credentials")
        self._enter += ("--net", "--pid", "--mount", *self._environment)
        self.prefix = (*self._enter, *_GUARD, "--")
        self._hold(
            "head", self.prefix, [*_HEAD, f"--temp-dir={folder / 'ray'}", f"--plasma-directory={folder}"]
        ).started()

    def add_node(self, prefix=()):
        """Call `started` on it to wait."""
        self._count += 1
        name = f"node{self._count}"
        apart = (*self._enter, "unshare", *_OWN_PROCESSES, *_GUARD, *map(str, self._hidden), "--")
        command = [*prefix, sys.executable, "-c", _NODE, str(self.folder), str(self.folder / "ray" / name)]
        return self._hold(name, apart, command)

    @property
    def head_raylet(self):
        return next(each for each in self._network.processes if each.name() == "raylet" and "--head" in each.cmdline())

    def adopt(self, server):
        """Moves a socketserver that is not yet serving into the cluster's network, at the same address."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            subprocess.run([*self.prefix, sys.executable, "-S", "-c", _SEND_SOCKET], stdin=theirs, check=True)
            (descriptor,) = socket.recv_fds(ours, 1, 1)[1]
        server.socket.close()
        server.socket = socket.socket(fileno=descriptor)
        server.server_bind()
        server.server_activate()

    def _hold(self, name, prefix, command):
        held = Held(prefix, command, self.folder / f"{name}.log")
        self._stack.callback(held.kill)
        return held


@contextmanager
def cluster(hidden=()):
    # Not below pytest's folder or the test's own, because the paths of Ray's sockets have to be short.
    with tempfile.TemporaryDirectory(prefix="kg-ray", dir="/tmp") as folder, ExitStack() as stack:
        yield Cluster(Path(folder), stack, hidden)


def require_isolation():
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"Ray may run only where loopback is the one network interface, and here there are {interfaces}.")


def _main(*arguments):
    require_isolation()
    split = arguments.index("--")
    for folder in arguments[:split]:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "tmpfs", folder], check=True)
    os.execvp(arguments[split + 1], arguments[split + 1 :])


if __name__ == "__main__":
    _main(*sys.argv[1:])
