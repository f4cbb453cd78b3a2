"""`kernel-gateway lab`: starts JupyterLab with the panel and this command's options."""

import importlib.util
import os
import sys
from argparse import Namespace

from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.errors import GatewayError
from kernel_gateway.system.processes import become


async def main(options: Namespace) -> int:
    if importlib.util.find_spec("jupyterlab") is None:
        raise GatewayError(
            "JupyterLab is not installed here. Install this package again with its `lab` extra: "
            'in its source folder, pip install ".[lab]"'
        )
    launch = GatewayOptions.of(options)
    settings = launch.settings()  # a mistake in them is better told now than in the browser
    state = {"KERNEL_GATEWAY_STATE_DIR": os.path.abspath(settings.state_dir)}  # kernels start in other folders
    # With -P, no file in the current folder is taken for a module.
    command = [sys.executable, "-P", "-m", "jupyterlab", *options.rest]
    become(command, os.environ | launch.environment() | state)
