"""The gateway that a command's options describe."""

from argparse import Namespace
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from kernel_gateway.config.file import find_config, load_settings
from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import Gateway, open_gateway


def settings_from(options: Namespace) -> tuple[Settings, Path | None]:
    """The settings, and the config file if there is one."""
    path = find_config(options.config)
    return load_settings(path, options.servers, allow_private_urls=options.allow_private_urls), path


def gateway_from(options: Namespace, *, keep_spare: bool) -> AbstractAsyncContextManager[Gateway]:
    settings, path = settings_from(options)
    return open_gateway(settings, sandbox=not options.no_sandbox, config_file=path, keep_spare=keep_spare)
