"""The extension's life in the server."""

import os

import zmq
from jupyter_server.extension.application import ExtensionApp
from traitlets.config import Configurable

from kernel_gateway.control.client import Control
from kernel_gateway.control.options import VARIABLE
from kernel_gateway.jupyter.extension.handler import PanelHandler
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
        page["kernelGatewayMaxUpload"] = str(min(self.serverapp.max_body_size, self.serverapp.max_buffer_size))
        if VARIABLE in os.environ:  # started by `kernel-gateway lab`
            page["kernelGatewayShow"] = "true"
            _encrypt_by_default(self.settings["kernel_manager"])

    def initialize_handlers(self) -> None:
        for path, route in ROUTES.items():
            self.handlers.append((PREFIX + path, PanelHandler, {"route": route, "control": self.control}))

    async def stop_extension(self) -> None:
        if self._control is not None:
            await self._control.aclose()


def _encrypt_by_default(kernels: Configurable) -> None:
    """Turns on encryption of kernels' sockets, unless the user has chosen.

    A kernel publishes its output on a loopback port, where any user of the machine could read what is revealed.
    """
    is_chosen = any(_ENCRYPTION in section for section in kernels.config.values() if isinstance(section, dict))
    if kernels.has_trait(_ENCRYPTION) and zmq.has("curve") and not is_chosen:
        setattr(kernels, _ENCRYPTION, "auto")
