"""The gateway's messages to and from the fork server and each kernel's warden."""

import time
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

Tier = Literal["namespaces", "landlock"]
Language = Literal["python", "typescript"]
Limit = Literal["memory_mb", "processes", "disk_mb"]

PACKAGES_VARIABLE = "KERNEL_GATEWAY_PACKAGES"  # `KernelSpec.packages`; empty if there is none
KERNEL_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "PYTHONHASHSEED": "0",  # so that a set has the same order in a replay
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
}


_PAUSE_SECONDS = 0.25
_LEAST_BYTES, _LEAST_SHARE = 2**20, 0.02


class Mount(Struct, frozen=True):
    """A host path that cells can see at `target`."""

    source: str
    target: str
    writable: bool


class LauncherSpec(Struct, frozen=True):
    """The fork server's settings, which hold for all its kernels.

    No cell may read `private_paths`, or change `programs`.
    """

    preload: tuple[str, ...] = ()
    tiers: tuple[Tier, ...] = get_args(Tier)
    max_landlock_abi: int | None = None
    private_paths: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()
    network: tuple[str, ...] = ()
    languages: tuple[Language, ...] = get_args(Language)


class Proved(Struct, frozen=True, tag=True):
    """The tier that held against every canary, and why any tier before it did not.

    `landlock_abi` is 0 if the tier does not use Landlock. `why_no_cgroups` is empty if each kernel gets a cgroup.
    """

    tier: Tier
    landlock_abi: int
    checks: tuple[str, ...]
    rejected: tuple[str, ...]
    why_no_cgroups: str


class Failed(Struct, frozen=True, tag=True):
    """The fork server or a kernel could not be started. `is_unproved` says that the sandbox does not work here."""

    reason: str
    is_unproved: bool = False


class Quota(Struct, frozen=True):
    """The limits on one kernel and all that it starts."""

    memory_mb: int
    processes: int
    disk_mb: int


class KernelSpec(Struct, frozen=True):
    """The settings of one kernel.

    It can read and run the folder `packages` but not write it. Change what is in that folder; never replace it.
    """

    workspace: str
    quota: Quota
    packages: str = ""
    language: Language = "python"


class Interrupt(Struct, frozen=True, tag=True):
    """An order to send SIGINT to the kernel and, if `since` is given, to the processes started since then.

    That is an instant of `time.monotonic`, which all processes share, so it holds however late the order is read.
    """

    since: float | None


class Headroom(Struct, frozen=True, tag=True):
    """An order to let the kernel pass its memory limit by a margin while it saves or loads, or to stop letting it.

    `since` is when that work began, as in `Interrupt`. With None, it is over.
    """

    since: float | None


def headroom_bytes(memory_mb: int) -> int:
    """Returns the margin that `Headroom` allows."""
    return max(48, memory_mb // 10) * 2**20


class Settle(Struct, frozen=True, tag=True):
    """An order to check the quota and answer `Settled`.

    If `since` is given, the processes started since then are killed first. Without `is_in_doubt`, which follows a
    failure, the check may be put off as the warden's own rounds are.
    """

    since: float | None
    is_in_doubt: bool


class Share(Struct, frozen=True, tag=True):
    """An order to make each running thread one of `among` that share a thread's usual CPU, and to report `Busy`."""

    among: int


class Busy(Struct, frozen=True, tag=True):
    """How many threads of a kernel and its processes keep running. It is sent when that has changed."""

    threads: int


class Settled(Struct, frozen=True, tag=True):
    """The warden's answer to `Settle`."""


class LimitHit(Struct, frozen=True, tag=True):
    """A limit was reached, and the kernel is still running."""

    limit: Limit


class Usage(Struct, frozen=True, tag=True):
    """The memory that a kernel and its processes use, in bytes. It is sent when it has changed."""

    memory: int


class Exited(Struct, frozen=True, tag=True):
    """The kernel and all its processes are gone. A negative code is a signal; `limit` is what it was killed for."""

    code: int
    limit: Limit | None = None


Order = Interrupt | Headroom | Settle | Share
Report = Settled | LimitHit | Usage | Busy | Exited | Failed


class Descriptors(NamedTuple):
    """The descriptors that the gateway passes to the fork server, in this order, to ask for a kernel.

    The first two are its warden's alone.
    """

    control: int
    proxy: int
    shell: int
    iopub: int
    tools: int
    output_reader: int
    output_writer: int


NO_MOVING = (
    "sandbox.mounts: cannot show {0.source} at {0.target}, because that needs user namespaces, and {1}. "
    "Leave out `target`, and cells will find it at its own path."
)


def no_sandbox(cause: str, fix: str) -> str:
    """Returns the refusal to run on a machine where the sandbox does not work."""
    return (
        f"No code will run, because the sandbox cannot be proved here: {cause}.\n"
        f"{fix} Or pass --no-sandbox, which gives every cell your files and your network."
    )


class Gauge:
    """Decides when to report memory use: a few times a second at most, and only if it has changed enough."""

    def __init__(self) -> None:
        self._reported = 0
        self._due = 0.0

    def read(self, measure: Callable[[], int]) -> Usage | None:
        if (now := time.monotonic()) < self._due:
            return None
        self._due = now + _PAUSE_SECONDS
        if abs((memory := measure()) - self._reported) < max(_LEAST_BYTES, _LEAST_SHARE * self._reported):
            return None
        self._reported = memory
        return Usage(memory)
