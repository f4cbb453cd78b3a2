"""The extension's life in the server."""

import os
from typing import Any

import zmq
from jupyter_client.manager import KernelManager
from jupyter_client.multikernelmanager import MultiKernelManager
from jupyter_server.extension.application import ExtensionApp

from kernel_gateway.control.client import Control
from kernel_gateway.control.options import VARIABLE
from kernel_gateway.journal.notebook import KERNELSPEC
from kernel_gateway.jupyter.extension.handler import BodyHandler, PanelHandler
from kernel_gateway.jupyter.extension.routes import ROUTES

PREFIX = "/kernel-gateway/"

_ENCRYPTION = "transport_encryption"


class PanelApp(ExtensionApp):
    """The Jupyter server extension that serves the panel's routes."""

    name = "mcp_kernel_gateway"

    _control: Control | None = None

    def control(self) -> Control:
        """Returns the control client.

        It is made on first use, so that a mistake in the config file is shown in the panel, until it is put right.
        """
        if self._control is None:
            self._control = Control()
        return self._control

    def initialize_settings(self) -> None:
        assert self.serverapp is not None
        page = self.settings.setdefault("page_config_data", {})
        page["kernelGatewayMaxUpload"] = str(self.serverapp.max_body_size)
        if is_ours := VARIABLE in os.environ:  # started by `kernel-gateway lab`
            page["kernelGatewayShow"] = "true"
        _encrypt_by_default(self.settings["kernel_manager"], every_kernel=is_ours)

    def initialize_handlers(self) -> None:
        for path, route in ROUTES.items():
            handler = BodyHandler if route.takes_body else PanelHandler
            self.handlers.append((PREFIX + path, handler, {"route": route, "control": self.control}))

    async def stop_extension(self) -> None:
        if self._control is not None:
            await self._control.aclose()


def _encrypt_by_default(kernels: MultiKernelManager, *, every_kernel: bool) -> None:
    """Turns on encryption of the attach kernel's sockets, or of every kernel's, unless the user has chosen.

    A kernel publishes its output on a loopback port, where any user of the machine could read what is revealed.
    """
    is_chosen = any(_ENCRYPTION in section for section in kernels.config.values() if isinstance(section, dict))
    if is_chosen or not (kernels.has_trait(_ENCRYPTION) and zmq.has("curve")):
        return
    create = kernels.kernel_manager_factory

    def create_encrypted(*arguments: Any, **options: Any) -> KernelManager:
        manager: KernelManager = create(*arguments, **options)
        if every_kernel or manager.kernel_name == KERNELSPEC["name"]:
            setattr(manager, _ENCRYPTION, "auto")
        return manager

    kernels.kernel_manager_factory = create_encrypted
