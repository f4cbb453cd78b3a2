"""Real nodes, reached in each way that a gateway can reach one."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import psutil
import pytest

from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from tests.support import containers
from tests.support.agent import COMMAND

WAYS = ("command", "ssh", "podman")

# A cell that leaves a process in its workspace, and shows the words by which `outer_pid` finds it.
START_MARKED = """
import random, subprocess
subprocess.Popen(["sleep", mark := f"60.{random.SystemRandom().getrandbits(60)}"])
print(mark, end="")
"""


def outer_pid(mark):
    """The id, as this process sees it, of what `START_MARKED` started."""
    (process,) = (each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", mark])
    return process.pid


@contextmanager
def opened(folder):
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield handle
    finally:
        os.close(handle)


@contextmanager
def setting(way):
    """Yields the `[sandbox]` settings for a node. Its files go in the test's temp folder."""
    if way == "command":
        yield {"node": [COMMAND, "node"]}
    elif way == "podman":
        yield containers.setting()
    else:
        with sshd() as ssh:
            yield {"node": [*ssh, shlex.join(["env", f"TMPDIR={tempfile.gettempdir()}", COMMAND, "node"])]}


@asynccontextmanager
async def host(way):
    with setting(way) as sandbox, tempfile.TemporaryDirectory() as state:
        async with open_gateway(Settings(state_dir=Path(state), sandbox=sandbox), keep_spare=False) as gateway:
            assert [node.is_refused for node in await gateway.host.nodes()] == [False]
            yield gateway.host


@contextmanager
def sshd():
    """Runs OpenSSH's server on loopback, with keys of its own. Yields an `ssh` command that logs in to it."""
    if not (program := shutil.which("sshd", path="/usr/sbin")) or os.getuid() != 0:
        pytest.skip("needs root and openssh-server")
    os.makedirs("/run/sshd", exist_ok=True)
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as probe:
        folder, port = Path(name), probe.getsockname()[1]
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known").write_text(f"* {(folder / 'host.pub').read_text()}")
        server = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "user.pub",
            "SetEnv": f"HOME={folder}",  # so that no login script of this machine's runs
            "PidFile": "none",
            "StrictModes": "no",
            "UsePAM": "yes",  # or an account with no password counts as locked
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
        }
        client = {"UserKnownHostsFile": folder / "known", "IdentityFile": folder / "user", "IdentityAgent": "none"}
        probe.close()
        log = folder / "log"
        with subprocess.Popen([program, "-D", "-f", os.devnull, "-E", log, *_options(server)]) as process:
            try:
                while not (log.exists() and "Server listening" in log.read_text()):
                    with pytest.raises(subprocess.TimeoutExpired):
                        process.wait(0.02)
                yield ["ssh", "-F", os.devnull, *_options(client), "-p", str(port), f"{getpass.getuser()}@127.0.0.1"]
            finally:
                process.terminate()


def _options(options):
    return [f"-o{name}={value}" for name, value in options.items()]
