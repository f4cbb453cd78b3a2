"""`kernel-gateway reload`: has the HTTP services that run from a config file read it again."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import anyio

from kernel_gateway.config.file import find_config, own_settings, state_dir_in
from kernel_gateway.config.variables import variables_in
from kernel_gateway.control.connection import ControlError, GoneError, NoAnswerError, ask
from kernel_gateway.control.directory import GatewayAddress, GatewayDirectory
from kernel_gateway.control.requests import Reload
from kernel_gateway.errors import ConfigError

_ANSWER_SECONDS = 30


async def main(options: Namespace) -> int:
    path, problem = find_config(options.config), None
    try:
        settings = own_settings(path)
        state_dir, names = settings.state_dir, variables_in(settings.http.model_dump_json())
    except ConfigError as error:  # the service is asked all the same, so that its log has the cause
        state_dir, names, problem = state_dir_in(path), set(), error
    # A process cannot see its environment file change, but systemd reads that anew for this command.
    request = Reload({name: os.environ[name] for name in names if name in os.environ})
    addresses = GatewayDirectory(state_dir.resolve() / "sessions").addresses()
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
    if problem and not lines:
        raise ConfigError(f"Nothing was reloaded. {problem}")
    if not lines:
        raise ControlError(
            f"Nothing was reloaded: no `serve --http` runs from {path or 'the default settings'} with the state folder "
            f"{state_dir}. Run this as the service's user, with its --config. A new state_dir takes a restart."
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
