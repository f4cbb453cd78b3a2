"""A standby: a gateway with no agent, for a client of the control socket that found none to wake a session in.

It prints its id, or why it could not start, as JSON. It ends once its standard input has, which is when that client
has gone, and no other client has a request open.
"""

import json
import logging
import os
import sys
import threading
from pathlib import Path
from typing import TextIO

import anyio

from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.server.listener import ControlSocket, control_socket
from kernel_gateway.errors import GatewayError, first_error
from kernel_gateway.gateway import open_gateway
from kernel_gateway.system.pipes import wait_for_hangup
from kernel_gateway.system.processes import prepare_this_process
from kernel_gateway.system.signals import cancel_on_signal

_POLL_SECONDS = 0.05


async def _serve(state_dir: Path, parent: TextIO) -> None:
    launch = GatewayOptions.from_environment()
    settings = launch.settings().model_copy(update={"state_dir": state_dir})
    async with (
        open_gateway(
            settings, sandbox=launch.sandbox, config_file=launch.config_file, keep_spare=False, is_server=True
        ) as gateway,
        control_socket(gateway, launch, standby=True) as endpoint,
        anyio.create_task_group() as tasks,
    ):
        if endpoint is None:
            raise GatewayError("It has no control socket.")
        with parent:
            print(json.dumps(endpoint.home.id), file=parent)
        tasks.start_soon(_until_unneeded, endpoint, tasks.cancel_scope)
        await cancel_on_signal(tasks.cancel_scope)


async def _until_unneeded(endpoint: ControlSocket, serving: anyio.CancelScope) -> None:
    (client := threading.Thread(target=wait_for_hangup, args=(0,), daemon=True)).start()
    while client.is_alive() or endpoint.requests:
        await anyio.sleep(_POLL_SECONDS)
    serving.cancel()


def main() -> None:
    prepare_this_process()
    logging.basicConfig(stream=sys.stderr, format="kernel-gateway: %(message)s")
    with os.fdopen(os.dup(1), "w", encoding="ascii") as parent:
        os.dup2(2, 1)
        try:
            anyio.run(_serve, Path(sys.argv[1]), parent)
        except* (GatewayError, OSError) as group:
            why = str(first_error(group))
            print(why if parent.closed else json.dumps(why), file=sys.stderr if parent.closed else parent)


if __name__ == "__main__":
    main()
