"""How a gateway is started: what Jupyter has to be told, and what a session remembers so that it can be woken."""

import os
from argparse import Namespace
from pathlib import Path

import msgspec

from kernel_gateway.config.file import find_config, load_settings, own_settings
from kernel_gateway.config.places import PROJECT_VARIABLE, open_project
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError

VARIABLE = "KERNEL_GATEWAY_LAUNCH"
CONFIG_VARIABLE = "KERNEL_GATEWAY_CONFIG"


class GatewayOptions(msgspec.Struct, frozen=True):
    """The command line's options, with absolute paths."""

    config: str | None = None
    servers: tuple[str, ...] = ()
    allow_private_urls: bool = False
    sandbox: bool = True
    project: str | None = None  # the open one, on which the servers and rules of a client's file depend

    @classmethod
    def of(cls, options: Namespace) -> "GatewayOptions":
        config = find_config(options.config)
        servers = tuple(os.path.abspath(os.path.expanduser(file)) for file in options.servers)
        project = open_project("CLAUDE_PROJECT_DIR") if servers or own_settings(config).imports else None
        sandbox = not vars(options).get("no_sandbox")
        return cls(
            str(config) if config else None,
            servers,
            options.allow_private_urls,
            sandbox,
            str(project) if project else None,
        )

    @classmethod
    def from_environment(cls) -> "GatewayOptions":
        """Returns the options that `kernel-gateway lab` set, or else the defaults with a config file.

        That file is the one in $KERNEL_GATEWAY_CONFIG, or else the user's own.
        """
        if text := os.environ.get(VARIABLE):
            try:
                return msgspec.json.decode(text, type=cls)
            except msgspec.DecodeError:
                raise ConfigError(f"${VARIABLE} is for `kernel-gateway lab` to set. Use ${CONFIG_VARIABLE}.") from None
        given = os.environ.get(CONFIG_VARIABLE)
        config = find_config(Path(given) if given else None)
        return cls(str(config) if config else None)

    def with_users_config(self) -> "GatewayOptions":
        """Returns these options with the user's own config file, if they name none and there is one now."""
        config = self.config_file or find_config(None)
        return msgspec.structs.replace(self, config=str(config) if config else None)

    def environment(self) -> dict[str, str]:
        """Returns the variables that carry these options to a standby, or to a Jupyter server and its kernels."""
        return {VARIABLE: msgspec.json.encode(self).decode()} | (
            {PROJECT_VARIABLE: self.project} if self.project else {}
        )

    @property
    def config_file(self) -> Path | None:
        return Path(self.config) if self.config else None

    def settings(self) -> Settings:
        servers = [Path(file) for file in self.servers]
        return load_settings(self.config_file, servers, allow_private_urls=self.allow_private_urls)
