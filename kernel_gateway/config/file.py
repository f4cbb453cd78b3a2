"""Reading the gateway's TOML, and the client files that it and the command line name."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from pydantic import ValidationError

from kernel_gateway.config.clients import read_servers
from kernel_gateway.config.documents import read_toml
from kernel_gateway.config.problems import explain
from kernel_gateway.config.servers import IMPORTED_MARK, Listed, Server
from kernel_gateway.config.settings import APP_NAME, Settings
from kernel_gateway.errors import ConfigError

logger = logging.getLogger(__name__)


def find_config(given: Path | None) -> Path | None:
    """Returns the given config file, or else the user's default one if it exists.

    It never looks in the current folder, because a config file starts programs.
    """
    if given is not None:
        return _absolute(given, Path.cwd())
    default = platformdirs.user_config_path(APP_NAME) / "config.toml"
    return default if default.exists() else None


def load_settings(
    path: Path | None, client_files: Sequence[Path] = (), *, allow_private_urls: bool = False
) -> Settings:
    """Reads the settings from the config file and the client files.

    The result's `servers` are those of every file, and its `imports` the absolute paths of all client files.
    """
    settings = _own_settings(path) if path else Settings()
    imports = tuple(dict.fromkeys((*settings.imports, *(_absolute(file, Path.cwd()) for file in client_files))))
    servers = dict(settings.servers)
    for file in () if IMPORTED_MARK in os.environ else imports:
        for name, server in read_servers(file).items():
            if _target(servers.setdefault(name, server)) != _target(server):
                logger.warning("Server '%s' in %s is not used: an earlier file has that name.", name, file)
    if allow_private_urls:
        servers = {name: server.model_copy(update={"allow_private_urls": True}) for name, server in servers.items()}
    return settings.model_copy(update={"servers": servers, "imports": imports})


def _own_settings(path: Path) -> Settings:
    try:
        settings = Settings.model_validate(read_toml(path))
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error, Settings)}") from None
    folder = path.parent
    located = {
        "imports": tuple(_absolute(file, folder) for file in settings.imports),
        "servers": {
            name: Listed.model_construct(**dict(server), workspace=folder) for name, server in settings.servers.items()
        },
    }
    if "state_dir" in settings.model_fields_set:
        return settings.model_copy(update={**located, "state_dir": _absolute(settings.state_dir, folder)})
    return settings.model_copy(update=located)


def _absolute(path: Path, folder: Path) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(path)))


def _target(server: Server) -> tuple[object, ...]:
    return server.command, server.args, server.url
