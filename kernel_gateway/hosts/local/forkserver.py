"""The gateway's handle on the fork server."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

import anyio
import msgspec

from kernel_gateway.errors import HostError, NoSandboxError
from kernel_gateway.hosts.spec import certificate_environment
from kernel_gateway.wire import frames
from kernel_gateway.wire.launch import KERNEL_ENVIRONMENT, Descriptors, Failed, LauncherSpec, Proved, no_sandbox

_START_SECONDS = 120
_EXIT_SECONDS = 2
_MAX_MATH_THREADS = 8
_THREAD_VARIABLES = """
    OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS NUMBA_NUM_THREADS POLARS_MAX_THREADS
    RAYON_NUM_THREADS
""".split()


class ForkServer:
    """The process from which confined kernels are forked. It starts at once, so as to load while the gateway does."""

    _process: subprocess.Popen[bytes]
    _proof: Proved | None

    def __init__(self, spec: LauncherSpec) -> None:
        if sys.platform != "linux":
            raise HostError(no_sandbox(f"it needs Linux, and this is {sys.platform}", "Use a Linux container or VM."))
        self.spec = spec
        self._environment = _clean_environment() | (certificate_environment() if spec.network else {})
        self._lock = anyio.Lock(fast_acquire=True)
        self._start()

    async def ready(self) -> Proved:
        """Waits for the fork server to prove its sandbox. Starts it again, with a new proof, if it has died."""
        async with self._lock:
            if self._proof is not None and self._process.poll() is not None:
                self.close()
                self._start()
            if self._proof is None:
                self._proof = await self._await_proof()
            return self._proof

    async def fork(self, descriptors: Descriptors) -> None:
        await self.ready()
        socket.send_fds(self._socket, [b"k"], descriptors)

    def close(self) -> None:
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._proof = None
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_EXIT_SECONDS)
        self._socket.sendall(frames.pack(self.spec))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "kernel_gateway.launcher", str(theirs.fileno())],
                env=self._environment,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    async def _await_proof(self) -> Proved:
        try:
            with anyio.fail_after(_START_SECONDS):
                await anyio.wait_readable(self._socket)
            answer: Proved | Failed = msgspec.json.decode(frames.receive(self._socket), type=Proved | Failed)
        except TimeoutError:
            raise HostError(
                f"The fork server did not start within {_START_SECONDS} s. Check sandbox.preload."
            ) from None
        except EOFError:
            raise HostError("The fork server ended while starting; the gateway's log has its last words.") from None
        if isinstance(answer, Failed):
            raise (NoSandboxError if answer.is_unproved else HostError)(answer.reason)
        return answer


def _clean_environment() -> dict[str, str]:
    """Returns the environment that every kernel starts with."""
    threads = str(min(len(os.sched_getaffinity(0)), _MAX_MATH_THREADS))
    return {
        "PATH": f"{os.path.dirname(sys.executable)}:/usr/local/bin:/usr/bin:/bin",
        "TMPDIR": tempfile.gettempdir(),
        "LANG": "C.UTF-8",
        "USER": "sandbox",
        **KERNEL_ENVIRONMENT,
        "PIP_NO_INDEX": "1",  # fail at once instead of retrying a network that is not there
        # Without namespaces these programs see a system file that they cannot read, and give up.
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "OPENSSL_CONF": os.devnull,
        **dict.fromkeys(_THREAD_VARIABLES, threads),
        **{name: os.environ[name] for name in ("LD_LIBRARY_PATH", "TZ") if name in os.environ},
    }
