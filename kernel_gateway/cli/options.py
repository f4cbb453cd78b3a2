"""The gateway that a command's options describe."""

import gc
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kernel_gateway.config.file import find_config, load_settings
from kernel_gateway.config.places import config_folders
from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import Gateway, open_gateway
from kernel_gateway.system.terminal import command_line

if TYPE_CHECKING:
    from kernel_gateway.tools.upstreams.local_client import Clients


def settings_from(options: Namespace) -> tuple[Settings, Path | None]:
    """Returns the settings, and the config file if there is one."""
    path = find_config(options.config)
    settings = load_settings(path, options.servers, allow_private_urls=options.allow_private_urls)
    if vars(options).get("listable") and "listable" not in settings.sessions.model_fields_set:
        settings = settings.model_copy(update={"sessions": settings.sessions.model_copy(update={"listable": True})})
    return settings, path


@asynccontextmanager
async def gateway_from(
    options: Namespace, settings: Settings, path: Path | None, *, keep_spare: bool, clients: "Clients" = "none"
) -> AsyncIterator[Gateway]:
    gc.disable()  # what is loaded now is never garbage, and looking through it would slow the start
    async with open_gateway(
        settings,
        sandbox=not options.no_sandbox,
        config_file=path,
        keep_spare=keep_spare,
        clients=clients,
        is_server=options.command == "serve",
    ) as it:
        gc.freeze()
        gc.enable()
        yield it


def about_moved_servers(settings: Settings) -> list[str]:
    """Says how to include the servers that `setup` has moved, for a command that was given no client's file."""
    files = () if settings.imports else (file for each in config_folders() for file in each.glob("clients/*.json"))
    return [f"To check the servers of {file.stem}, add --servers {command_line([str(file)])}" for file in files]
