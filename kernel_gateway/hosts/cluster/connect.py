"""Joining a cluster that is already running. Nothing here, and nothing that Ray does for it, can start one."""

import importlib.util
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import psutil

from kernel_gateway.config.destinations import Destination
from kernel_gateway.config.tables import check_address
from kernel_gateway.errors import ConfigError, HostError

logger = logging.getLogger(__name__)

_KNOCK_SECONDS, _JOIN_SECONDS, _LEAVE_SECONDS = 10, 90, 10
_ENVIRONMENT = {
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or any call made while not connected would start a cluster
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would take SIGTERM, on which the gateway saves its sessions
}


@asynccontextmanager
async def joined(address: str) -> AsyncIterator[None]:
    """Connects to the Ray cluster for the block.

    Ray ends the gateway's actors when this block is left or the process dies.
    """
    if importlib.util.find_spec("ray") is None:
        raise HostError("cluster.ray_address needs Ray. Install the ray extra: pip install 'mcp-kernel-gateway[ray]'.")
    if address == "auto":
        try:
            address = check_address(os.environ.get("RAY_ADDRESS") or address)
        except ValueError as error:
            raise ConfigError(f'cluster.ray_address is "auto", so RAY_ADDRESS is used, but {error}.') from None
    os.environ.update(_ENVIRONMENT)
    try:
        with anyio.fail_after(_JOIN_SECONDS):
            await anyio.to_thread.run_sync(_join, address, abandon_on_cancel=True)
    except Exception as error:  # Ray's have no common base
        why = str(error).strip().rstrip(".") or f"it did not answer within {_JOIN_SECONDS} s"
        raise HostError(f"Cannot join the Ray cluster at {address} (cluster.ray_address): {why}.") from None
    import ray

    try:
        yield
    finally:
        with anyio.move_on_after(_LEAVE_SECONDS, shield=True):
            await anyio.to_thread.run_sync(ray.shutdown, abandon_on_cancel=True)


def _join(address: str) -> None:
    # Ray itself would try for a minute or more in either case.
    if address != "auto":
        host, port = Destination.parse(address)
        socket.create_connection((host, port or 0), _KNOCK_SECONDS).close()
    if not any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"])):
        raise HostError("this machine is not one of its nodes. Run `ray start --address=HEAD:PORT --num-cpus=0` here")

    import ray
    from ray._private import worker
    from ray.job_config import JobConfig

    worker.print_to_stdstream = _log  # the cluster's own warnings go to stdout, whatever `init` is told
    # Unless the job is marked as a client's, nodes import from the gateway's current folder.
    job = JobConfig(_client_job=True, default_actor_lifetime="non_detached")
    ray.init(address, job_config=job, log_to_driver=False, logging_level=logging.ERROR)


def _log(data: dict[str, Any], ignore_prefix: bool) -> None:
    logger.info("Ray: %s", " ".join(data["lines"]))
