"""One server as each MCP client spells it."""

import os
import re
import shutil
from contextlib import suppress
from typing import Any

from kernel_gateway.config.oauth import OAuth
from kernel_gateway.config.servers import Server
from kernel_gateway.errors import ConfigError
from kernel_gateway.system.terminal import split_words

_KEYS = {
    **{field.validation_alias or name: field.validation_alias or name for name, field in Server.model_fields.items()},
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    "http_headers": "headers",
    "tool_timeout_sec": "timeout",
    "startup_timeout_sec": "startup_timeout",
    "includeTools": "enabled_tools",
    "excludeTools": "disabled_tools",
    "disabledTools": "disabled_tools",
}
_OAUTH_KEYS = tuple(OAuth.model_fields)
_LEAST_MILLISECONDS = 1000  # Claude Code's `timeout` is in milliseconds, and others' in seconds
_GATEWAY = re.compile(r"(mcp-)?kernel[-_]gateway(\.exe)?(\[.*\])?([@=<>~].*)?")
_LAUNCHER = re.compile(r"(uvx?|pipx|poetry|pdm|pixi|conda|env|py|python[\d.]*|(ba|z)?sh|cmd|wsl)(\.exe)?")
_TAKE_A_VALUE = ("--directory", "--project", "--from", "--with", "--spec", "--name", "-n", "cd")


def looks_like_one(entry: Any) -> bool:
    return isinstance(entry, dict) and ("command" in entry or "url" in entry)


def is_disabled(entry: dict[str, Any]) -> bool:
    return str(entry.get("disabled")).lower() == "true" or str(entry.get("enabled")).lower() == "false"


def translate(entry: Any) -> dict[str, Any]:
    """Returns a client's entry with the gateway's own keys. Keys that only its client knows are dropped."""
    if not isinstance(entry, dict):
        raise ConfigError("it is not an object")
    for key in ("headersHelper", "http_headers_helper"):
        if entry.get(key):
            raise ConfigError(f"the gateway does not run its {key}; give it 'headers' with a variable in its place")
    if entry.get("authProviderType") not in (None, "dynamic_discovery"):
        raise ConfigError("only Gemini CLI can sign in to it with Google credentials (authProviderType)")
    fields = {str(_KEYS[key]): value for key, value in entry.items() if key in _KEYS and value not in (None, "")}
    if is_disabled(entry):
        fields["disabled"] = True
    fields["env"] = {name: f"${{env:{name}}}" for name in forwarded(entry) if os.environ.get(name)} | _object(
        fields, "env"
    )
    fields["headers"] = _object(fields, "headers") | _headers_from_variables(entry)
    fields["oauth"] = _oauth(entry)
    if "client_secret" in fields["oauth"] and "issuer" not in fields["oauth"]:
        raise ConfigError("it has a client secret; add the 'issuer' that alone may receive it, beside the secret")
    fields |= _timeouts(entry, fields)
    return fields | _split_command(fields)


def starts_this_gateway(server: Server) -> bool:
    program = os.path.basename(server.command or "")
    if not _LAUNCHER.fullmatch(program):
        return bool(_GATEWAY.fullmatch(program))
    words = " ".join(server.args).split()
    return any(
        _GATEWAY.fullmatch(word.rpartition("/bin/")[2]) and before not in _TAKE_A_VALUE
        for before, word in zip(("", *words), words, strict=False)
    )


def _object(entry: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(values := entry.get(key) or {}, dict):
        raise ConfigError(f"'{key}' is not an object")
    return {name: value for name, value in values.items() if value is not None}


def _timeouts(entry: dict[str, Any], fields: dict[str, Any]) -> dict[str, float | None]:
    def number(value: Any) -> float:
        try:
            return float(str(value))
        except ValueError:
            raise ConfigError("one of its timeouts is not a number") from None

    seconds: dict[str, float] = {key: number(fields[key]) for key in ("timeout", "startup_timeout") if key in fields}
    if entry.get("timeout") and seconds["timeout"] >= _LEAST_MILLISECONDS:
        seconds["timeout"] /= 1000
    if milliseconds := entry.get("startup_timeout_ms"):
        seconds.setdefault("startup_timeout", number(milliseconds) / 1000)
    return {**seconds, "timeout": seconds.get("timeout") or None}


def forwarded(entry: dict[str, Any]) -> list[str]:
    """Returns the names in an entry's `env_vars`. Codex passes on those that are set."""
    if not isinstance(listed := entry.get("env_vars", []), list):
        raise ConfigError("'env_vars' is not a list")
    return [str(item.get("name") if isinstance(item, dict) else item) for item in listed]


def _headers_from_variables(entry: dict[str, Any]) -> dict[str, str]:
    def reference(variable: Any) -> str:
        if not (isinstance(variable, str) and variable.isidentifier()):
            raise ConfigError("'env_http_headers' and 'bearer_token_env_var' take the names of environment variables")
        return f"${{env:{variable}}}"

    named = _object(entry, "env_http_headers")
    headers = {name: reference(variable) for name, variable in named.items()}
    headers = {name: value for name, value in headers.items() if os.environ.get(named[name])}  # as in Codex
    if variable := entry.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer {reference(variable)}"
    elif token := entry.get("bearer_token"):
        headers["Authorization"] = f"Bearer {token}"
    return headers


def _oauth(entry: dict[str, Any]) -> dict[str, Any]:
    """Returns an entry's OAuth settings under the gateway's keys.

    Claude Code has oauth.clientId, Cursor auth.CLIENT_ID, and Codex scopes.
    """
    tables = [table for key in ("auth", "oauth") if isinstance(table := entry.get(key), dict)]
    given = {key.lower().replace("_", ""): value for table in tables for key, value in table.items()}
    given.setdefault("scopes", entry.get("scopes"))
    if isinstance(given["scopes"], str):
        given["scopes"] = given["scopes"].split()
    return {key: value for key in _OAUTH_KEYS if (value := given.get(key.replace("_", ""))) is not None}


def _split_command(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns `command` and `args` if `command` holds a whole command line, as Cursor allows, or else nothing."""
    command, args = fields.get("command"), fields.get("args", [])
    if isinstance(command, str) and isinstance(args, list) and " " in command and not os.path.exists(command):
        with suppress(ValueError):
            program, *words = split_words(command)
            if shutil.which(program):
                return {"command": program, "args": [*words, *args]}
    return {}
