"""What Docker or Podman says of itself."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.prepared.programs import ProgramError, output_of


@dataclass(frozen=True)
class Engine:
    """A container engine that is running. With `root_is_user`, a container's root is the user outside it."""

    is_podman: bool
    memory_bytes: int
    can_limit: bool
    root_is_user: bool

    def resource_limits(self) -> Iterator[str]:
        """Yields the gateway's own limits, as options. Root's Podman asks for more, and fails if it may not."""
        if sys.platform == "linux" and self.is_podman and not self.root_is_user:
            import resource

            _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
            _, own = resource.getrlimit(resource.RLIMIT_NPROC)
            most = int(Path("/proc/sys/kernel/pid_max").read_text())  # Podman lowers its own limit to this
            processes = most if own == resource.RLIM_INFINITY else min(own, most)
            yield from (f"--ulimit=nofile={files}:{files}", f"--ulimit=nproc={processes}:{processes}")


async def ask_engine(program: str, title: str) -> Engine:
    """Returns what an engine can do. Raises HostError if it does not answer, or does not run Linux."""
    try:
        info: dict[str, Any] = msgspec.json.decode(await output_of([program, "info", "--format", "{{json .}}"]))
        if errors := info.get("ServerErrors"):  # some versions of Docker still end with code 0
            raise ProgramError(" ".join(errors).rstrip("."))
        if "host" in info:  # a program named docker may be Podman
            host = info["host"]
            can_limit = {"memory", "pids"} <= set(host["cgroupControllers"] or ())
            return Engine(True, host["memTotal"], can_limit, host["security"]["rootless"])
        if info["OSType"] != "linux":
            raise HostError(f"{title} is set to run {info['OSType']} containers. Switch it to Linux containers.")
        root_is_user = "name=rootless" in (info["SecurityOptions"] or ()) or info["OperatingSystem"] == "Docker Desktop"
        return Engine(False, info["MemTotal"], info["MemoryLimit"] and info["PidsLimit"], root_is_user)
    except ProgramError as error:
        raise HostError(f"{title} is installed, but does not answer ({error}). Start it, and try again.") from None
    except (msgspec.DecodeError, AttributeError, KeyError, TypeError):
        raise HostError(f"`{program} info` does not answer as Docker or Podman does.") from None
