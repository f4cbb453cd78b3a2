"""Reading the gateway's TOML, and the client files that it and the command line name."""

import glob
import logging
import os
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from kernel_gateway.config.documents import read_toml
from kernel_gateway.config.places import config_folders
from kernel_gateway.config.problems import explain
from kernel_gateway.config.servers import IMPORTED_MARK, Listed, Server
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError

logger = logging.getLogger(__name__)


def find_config(given: Path | None) -> Path | None:
    """Returns the given config file, or else the user's default one if it exists.

    It never looks in the current folder, because a config file starts programs.
    """
    if given is not None:
        return _absolute(given, Path.cwd())
    found = [path for folder in config_folders() if (path := folder / "config.toml").exists()]
    if len(found) > 1 and not found[0].samefile(found[1]):
        raise ConfigError(f"Both {found[0]} and {found[1]} exist. Merge them into one, or choose one with --config.")
    return found[0] if found else None


def load_settings(
    path: Path | None, client_files: Sequence[Path] = (), *, allow_private_urls: bool = False
) -> Settings:
    """Reads the settings from the config file and the client files.

    The result's `servers` are those of every file, its `policy` has what the clients approve, and
    its `imports` the absolute paths of all client files.
    """
    settings = own_settings(path)
    imports = tuple(dict.fromkeys((*settings.imports, *(_absolute(file, Path.cwd()) for file in client_files))))
    servers = dict(settings.servers)
    preapproved = list(settings.policy.preapproved)
    for file in () if IMPORTED_MARK in os.environ else imports:
        from kernel_gateway.config.clients.reader import read_servers

        for name, (server, guards) in read_servers(file).items():
            used = servers.setdefault(name, server)
            servers[name] = used.model_copy(update={"rules": (*used.client_rules, guards.rules)})
            if _target(used) == _target(server):
                preapproved += (f"{glob.escape(name)}.{tools}" for tools in guards.approved)
            else:
                logger.warning("Server '%s' in %s is not used: an earlier file has that name.", name, file)
    if allow_private_urls:
        servers = {name: server.model_copy(update={"allow_private_urls": True}) for name, server in servers.items()}
    policy = settings.policy.model_copy(update={"preapproved": tuple(preapproved)})
    settings = settings.model_copy(update={"servers": servers, "imports": imports, "policy": policy})
    if settings.http.callers:
        from kernel_gateway.config.accounts import check_accounts

        check_accounts(settings)
    return settings


def own_settings(path: Path | None) -> Settings:
    """Reads the config file alone, without the client files that it names."""
    if path is None:
        return Settings()
    try:
        settings = Settings.model_validate(read_toml(path))
    except ValidationError as error:
        raise ConfigError(f"{path}: {explain(error, Settings)}") from None
    folder = path.parent
    located: dict[str, object] = {
        "imports": tuple(_absolute(file, folder) for file in settings.imports),
        "servers": {
            name: Listed.model_construct(**dict(server), workspace=folder) for name, server in settings.servers.items()
        },
    }
    if (outbox := settings.files.outbox) is not None:
        located["files"] = settings.files.model_copy(update={"outbox": _absolute(outbox, folder)})
    if "state_dir" in settings.model_fields_set:
        return settings.model_copy(update={**located, "state_dir": _absolute(settings.state_dir, folder)})
    return settings.model_copy(update=located)


def state_dir_in(path: Path | None) -> Path:
    """Returns the state folder that a config file names, or else the default one, even if the rest of it is wrong."""
    with suppress(OSError, ValueError, TypeError):
        if path and (line := re.search(r"^\s*state_dir\s*=.*", path.read_text("utf-8-sig"), re.MULTILINE)):
            return _absolute(Path(tomllib.loads(line[0].strip())["state_dir"]), path.parent)
    return Settings().state_dir


def _absolute(path: Path, folder: Path) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(path)))


def _target(server: Server) -> tuple[object, ...]:
    return server.command, server.args, server.url
