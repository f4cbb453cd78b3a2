"""The user's index, proxy and certificate settings, as environments for uv and Deno.

uv is not left to read its own files and variables, because some of them (`no-binary`, for one) make it build.
"""

import base64
import configparser
import os
import re
import sys
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

import platformdirs

from kernel_gateway.config.variables import expand_text
from kernel_gateway.errors import ConfigError
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.system.folders import PIP_CONFIG_NAME, machine_config_folders

_SOURCES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_NO_INDEX")
_UV_KEYS = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "no-index": "UV_NO_INDEX",
    "index-strategy": "UV_INDEX_STRATEGY",
    "exclude-newer": "UV_EXCLUDE_NEWER",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "allow-insecure-host": "UV_INSECURE_HOST",
    "native-tls": "UV_NATIVE_TLS",
    "system-certs": "UV_SYSTEM_CERTS",
    "tls-ca-store": "UV_TLS_CA_STORE",
    "http-proxy": "HTTP_PROXY",
    "https-proxy": "HTTPS_PROXY",
    "no-proxy": "NO_PROXY",
    "offline": "UV_OFFLINE",
}
_PIP_KEYS = {key: _UV_KEYS[key] for key in ("index-url", "extra-index-url", "find-links", "no-index")} | {
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
_HONOURED = re.compile(rf"{'|'.join({*_SOURCES, *_UV_KEYS.values()})}|UV_INDEX_\w+|UV_HTTP_\w+|UV_CREDENTIALS_DIR")
_COMMA_SEPARATED = ("UV_FIND_LINKS", "NO_PROXY", "UV_TLS_CA_STORE")


def uv_environment(index_url: str | None) -> dict[str, str]:
    """Returns the environment to run uv in. uv's variables beat its files, which beat pip's settings.

    `index_url` replaces every source of packages.
    """
    given = {name: value for name, value in os.environ.items() if value}
    given = {name: value for name, value in given.items() if not name.startswith("UV_") or _HONOURED.fullmatch(name)}
    own = ({} if os.environ.get("UV_NO_CONFIG") else _uv_files()) | given
    pip = _pip_settings()
    if "UV_EXTRA_INDEX_URL" in pip:
        # pip looks further when the first index has no fitting version, so its users' indexes may be partial.
        pip["UV_INDEX_STRATEGY"] = "unsafe-first-match"
    if "UV_DEFAULT_INDEX" in own:
        pip.pop("UV_INDEX_URL", None)
    environment = {"UV_TLS_CA_STORE": "system,bundled"} if not own.keys() & {"UV_NATIVE_TLS", "UV_SYSTEM_CERTS"} else {}
    environment |= pip | own
    if index_url:
        environment = {name: value for name, value in environment.items() if name not in _SOURCES}
        environment["UV_DEFAULT_INDEX"] = _expand(index_url, "index_url")
    return environment


def sources(environment: dict[str, str]) -> list[str]:
    """Returns the settings that decide which file a name and a version stand for."""
    return [environment.get(name, "") for name in (*_SOURCES, "UV_INDEX_STRATEGY", "UV_EXCLUDE_NEWER")]


def deno_settings(registry: str | None) -> tuple[dict[str, str], str]:
    """Returns Deno's environment, and an .npmrc with the login from the registry's URL. Deno reads ~/.npmrc itself."""
    kept = ("DENO_CERT", "DENO_TLS_CA_STORE", "DENO_AUTH_TOKENS")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DENO_") or name in kept}
    environment.setdefault("DENO_TLS_CA_STORE", "system,mozilla")
    if certificates := os.environ.get("NODE_EXTRA_CA_CERTS"):
        environment.setdefault("DENO_CERT", certificates)
    npmrc = ""
    if registry:
        scheme, _, rest = _expand(registry, "npm_registry").partition("://")
        login, place = re.split(r"^(?:([^/]*)@)?", f"{rest.rstrip('/')}/", maxsplit=1)[1:]
        environment["NPM_CONFIG_REGISTRY"] = f"{scheme}://{place}"
        environment.setdefault("JSR_NPM_URL", f"{scheme}://{place}")
        npmrc = f"//{place}:_auth={base64.b64encode(unquote_to_bytes(login)).decode()}\n" if login else ""
    return environment | {"DENO_NO_UPDATE_CHECK": "1"}, npmrc


def _expand(url: str, setting: str) -> str:
    try:
        return expand_text(url)
    except ConfigError as error:
        raise PackageError(f"The setting packages.{setting} cannot be used: {error}.") from None


def _config_folders(name: str) -> list[Path]:
    """Returns the folders that may hold a program's settings, lowest priority first."""
    system = [folder / name for folder in machine_config_folders()]
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", name)
    return [*system, user, platformdirs.user_config_path(name, appauthor=False, roaming=True)]


def _uv_files() -> dict[str, str]:
    chosen = os.environ.get("UV_CONFIG_FILE")
    found: dict[str, str] = {}
    for path in [Path(chosen)] if chosen else [folder / "uv.toml" for folder in _config_folders("uv")]:
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            found |= _uv_table(table | table.get("pip", {}))
        except FileNotFoundError:
            continue
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            raise PackageError(f"The gateway cannot read uv's settings in {path}.") from None
    return found


def _uv_table(table: dict[str, Any]) -> dict[str, str]:
    found = {name: _join(name, table[key]) for key, name in _UV_KEYS.items() if table.get(key)}
    for index in table.get("index", ()):
        if index.get("format") == "flat":
            name, entry = "UV_FIND_LINKS", index["url"]
        else:
            name = "UV_DEFAULT_INDEX" if index.get("default") else "UV_INDEX"
            entry = f"{index['name']}={index['url']}" if "name" in index else index["url"]
        if not index.get("explicit"):
            found[name] = _join(name, [*filter(None, [found.get(name)]), entry])
    return found


def _pip_settings() -> dict[str, str]:
    name = PIP_CONFIG_NAME
    *system, user, native = (folder / name for folder in _config_folders("pip"))
    paths = [
        *system,
        machine_config_folders()[0] / name,
        Path.home() / ".pip" / name,
        user,
        native,
        Path(sys.prefix, name),
    ]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        paths = [] if chosen == os.devnull else [*paths, Path(chosen)]
    parser = configparser.RawConfigParser()
    for path in paths:
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, ValueError):
            raise PackageError(f"The gateway cannot read pip's settings in {path}.") from None
    pairs = [("cert", os.environ[name]) for name in ("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE") if name in os.environ]
    pairs += [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    pairs += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    values = {key.replace("_", "-"): value for key, value in pairs}
    if values.get("no-index", "").lower() not in ("1", "true", "yes", "on"):
        values.pop("no-index", None)
    found = {}
    for key, variable in _PIP_KEYS.items():
        value = values.get(key, "")
        entries = [os.path.expanduser(entry) for entry in ([value] if "cert" in key else value.split())]
        if key == "find-links":  # pip passes over a folder that is gone, and uv would fail
            entries = [e if "://" in e else os.path.abspath(e) for e in entries if "://" in e or os.path.exists(e)]
        if any(entries):
            found[variable] = _join(variable, entries)
    return found


def _join(variable: str, value: object) -> str:
    separator = "," if variable in _COMMA_SEPARATED else " "
    return separator.join(map(str, value)) if isinstance(value, list) else str(value)
