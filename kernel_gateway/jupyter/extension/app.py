"""The extension's life in the server."""

import os

from jupyter_server.extension.application import ExtensionApp

from kernel_gateway.control.client import Control
from kernel_gateway.control.launch import VARIABLE
from kernel_gateway.jupyter.extension.handler import PanelHandler
from kernel_gateway.jupyter.extension.routes import ROUTES

PREFIX = "/kernel-gateway/"


class PanelApp(ExtensionApp):
    name = "mcp_kernel_gateway"

    _control: Control | None = None

    def control(self) -> Control:
        """Made on first use, so that a mistake in the config file is shown in the panel, until it is put right."""
        if self._control is None:
            self._control = Control()
        return self._control

    def initialize_settings(self) -> None:
        if VARIABLE in os.environ:
            self.settings.setdefault("page_config_data", {})["kernelGatewayShow"] = "true"

    def initialize_handlers(self) -> None:
        for path, route in ROUTES.items():
            self.handlers.append((PREFIX + path, PanelHandler, {"route": route, "control": self.control}))

    async def stop_extension(self) -> None:
        if self._control is not None:
            await self._control.aclose()
