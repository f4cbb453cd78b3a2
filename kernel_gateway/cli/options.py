"""The gateway that a command's options describe."""

from argparse import Namespace
from contextlib import AbstractAsyncContextManager

from kernel_gateway.config.file import find_config, load_settings
from kernel_gateway.gateway import Gateway, open_gateway


def gateway_from(options: Namespace, *, keep_spare: bool) -> AbstractAsyncContextManager[Gateway]:
    path = find_config(options.config)
    return open_gateway(load_settings(path), sandbox=not options.no_sandbox, config_file=path, keep_spare=keep_spare)
