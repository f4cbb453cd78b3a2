"""`kernel-gateway reload`: has the HTTP services that run from a config file read it again."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import anyio

from kernel_gateway.config.file import find_config, own_settings
from kernel_gateway.config.variables import variables_in
from kernel_gateway.control.connection import ControlError, GoneError, NoAnswerError, ask
from kernel_gateway.control.directory import GatewayAddress, GatewayDirectory
from kernel_gateway.control.requests import Reload
from kernel_gateway.errors import ConfigError

_ANSWER_SECONDS = 30


async def main(options: Namespace) -> int:
    try:
        settings = own_settings(path := find_config(options.config))
    except ConfigError as error:
        raise ConfigError(f"Nothing was reloaded. {error}") from None
    # A process cannot see its environment file change, but systemd reads that anew for this command.
    names = variables_in(settings.http.model_dump_json())
    request = Reload({name: os.environ[name] for name in names if name in os.environ})
    addresses = GatewayDirectory(settings.state_dir.resolve() / "sessions").addresses()
    lines, errors = [], []
    for address in addresses:
        if _is_same(address.gateway.launch.config_file, path) and not address.gateway.standby:
            try:
                lines += await _reload(address, request)
            except ControlError as error:  # the others must still be told
                errors.append(str(error))
    for line in lines:
        print(line)
    if errors:
        raise ControlError(" ".join(errors))
    if not lines:
        raise ControlError(
            f"Nothing was reloaded: no `serve --http` runs from {path or 'the default settings'} with the state folder "
            f"{settings.state_dir}. Run this as the service's user, with its --config. A new state_dir takes a restart."
        )
    return 0


async def _reload(address: GatewayAddress, request: Reload) -> list[str]:
    with anyio.move_on_after(_ANSWER_SECONDS):
        with suppress(GoneError):
            return await ask(address, request, list[str] | None) or []
        return []
    raise NoAnswerError([address], "it may not have reloaded")


def _is_same(theirs: Path | None, ours: Path | None) -> bool:
    return (theirs and theirs.resolve()) == (ours and ours.resolve())
