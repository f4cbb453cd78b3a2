"""Works out what a host is told, from the settings and this machine: the launcher's spec and the CA certificates.

All of it is plain data that holds no secret.
"""

import os
import posixpath
import re
import shutil
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import get_args

from kernel_gateway.config import tables
from kernel_gateway.config.places import config_folders
from kernel_gateway.config.servers import Server
from kernel_gateway.config.settings import Settings
from kernel_gateway.config.variables import expand, expand_path
from kernel_gateway.errors import ConfigError
from kernel_gateway.wire.launch import LauncherSpec, Mount, Tier

_DRIVE = re.compile(r"(?:\\\\\?\\)?([A-Za-z]):")
_SCRIPT_SUFFIXES = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".php", ".jar", ".dll")


_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "DENO_CERT",
    "NODE_EXTRA_CA_CERTS",
)


def launcher_spec(settings: Settings, config_file: Path | None) -> LauncherSpec:
    chosen = settings.sandbox
    servers = list(settings.servers.values()) if chosen.mounts else []
    private = (*_private_paths(settings, config_file, servers), Path(tempfile.gettempdir()))
    is_nodes, config_folder = isinstance(chosen.node, tuple), config_file.parent if config_file else Path()
    return LauncherSpec(
        preload=chosen.preload,
        tiers=get_args(Tier) if chosen.tier == "auto" else (chosen.tier,),
        max_landlock_abi=chosen.max_landlock_abi,
        private_paths=tuple(str(path.absolute()) for path in private),
        programs=tuple(_programs(servers)) if any(mount.writable for mount in chosen.mounts) else (),
        mounts=tuple(_node_mount(it) if is_nodes else _mount(it, config_folder) for it in chosen.mounts),
        network=chosen.network,
        languages=settings.runtimes.languages,
    )


def private_paths(settings: Settings, config_file: Path | None) -> list[Path]:
    """Returns the gateway's own files and folders, which no cell may read."""
    return _private_paths(settings, config_file, list(settings.servers.values()))


def _private_paths(settings: Settings, config_file: Path | None, servers: list[Server]) -> list[Path]:
    paths = (
        settings.state_dir,
        config_file,
        *settings.imports,
        *_env_files(servers),
        *config_folders(),
        *(folder / "config.toml" for folder in config_folders()),  # it may be a link to elsewhere
        settings.packages.cache(settings.state_dir),
    )
    return [Path(path) for path in paths if path]


def _mount(mount: tables.MountSettings, config_folder: Path) -> Mount:
    source = str((config_folder / os.path.expanduser(mount.source)).absolute())
    target = source if mount.target in (None, mount.source) else os.path.expanduser(mount.target or "")
    if not (os.path.isabs(target) or target.startswith("/")):
        raise ConfigError(f"sandbox.mounts: the target {target} is not an absolute path.")
    if not os.path.exists(source):
        raise ConfigError(f"sandbox.mounts: {source} does not exist, or is in a folder that this user cannot enter.")
    return Mount(source, target, mount.writable)


def linux_path(path: str) -> str:
    """Returns a path as Linux spells it. A Windows drive is under /mnt, as it is in WSL."""
    if path.startswith("/"):
        return posixpath.normpath("/" + path.lstrip("/"))
    windows = PureWindowsPath(path)
    if not (drive := _DRIVE.fullmatch(windows.drive)):
        raise ConfigError(f"sandbox.mounts: cannot share {path}, because it is not on a drive of this machine.")
    return posixpath.normpath(posixpath.join("/mnt", drive[1].lower(), *windows.parts[1:]))


def _node_mount(mount: tables.MountSettings) -> Mount:
    """Returns a mount of a folder that is on the node, which checks it."""
    for path in (mount.source, target := mount.target or mount.source):
        if not path.startswith("/"):
            raise ConfigError(f"sandbox.mounts: {path} is on the node (sandbox.node), so it has to start with a /.")
    return Mount(mount.source, target, mount.writable)


def _env_files(servers: list[Server]) -> Iterator[str]:
    """Yields the servers' env files, even those of servers that are off: they hold the same secrets."""
    for server in servers:
        if server.env_file:
            with suppress(ConfigError):  # with a variable missing, it names no file
                yield expand_path(server, server.env_file)


def _expanded(server: Server) -> Server:
    try:
        return expand(server)
    except ConfigError:  # it will stay off, and say why
        return server


def _programs(servers: list[Server]) -> Iterator[str]:
    """Yields the programs that the gateway runs unconfined, as far as its settings tell, and its PATH's folders."""
    yield from filter(os.path.isabs, os.get_exec_path())
    for server in map(_expanded, servers):
        if server.command:
            scripts = [argument for argument in server.args if argument.endswith(_SCRIPT_SUFFIXES)]
            for name in (shutil.which(server.command), server.command, *scripts):
                if name and os.path.isfile(path := os.path.join(server.cwd or "", name)):
                    yield str(Path(path).absolute())


def certificate_environment() -> dict[str, str]:
    """Returns the variables that point a kernel to the trusted CA certificates.

    They name one file and not the system's folder, where some machines keep their private keys too.
    """
    named = (os.environ.get(name) for name in _VARIABLES)
    for path in (*named, ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES):
        if path and os.path.isfile(path) and os.access(path, os.R_OK):
            if b"PRIVATE KEY" in Path(path).read_bytes():
                raise ConfigError(
                    f"With sandbox.network, cells read the certificates in {path}, but it holds a private key too. "
                    "Set SSL_CERT_FILE to a file that has only certificates."
                )
            return dict.fromkeys(_VARIABLES, os.path.realpath(path))
    return {}
