"""The gateway's entry in each client's file, and how the client starts it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp.client.stdio import get_default_environment

from kernel_gateway.config import entries, environment
from kernel_gateway.config.clients.claude import ClaudeCode, ClaudeDesktop
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.codex import Codex
from kernel_gateway.config.clients.editors import Cursor, VSCode
from kernel_gateway.config.clients.gemini import Gemini
from kernel_gateway.config.documents import members, texts
from kernel_gateway.config.places import PROJECT_VARIABLE, program
from kernel_gateway.config.servers import Server
from kernel_gateway.config.settings import Settings
from kernel_gateway.config.variables import inputs_of, uses_project, variables_in, variables_of

# These say where the gateway's and the client's files are. A client that is not started from this shell lacks them.
_PLACES = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "KERNEL_GATEWAY_STATE_DIR")
_CLIENT_PLACES: dict[type[Client], str] = {Codex: "CODEX_HOME"}
_INDEX_SETTINGS = ("PIP_*", "UV_*", "NPM_CONFIG_*")
_CODEX_GIVES = ("LANG", "LC_ALL", "TMPDIR", "TZ")  # beside the SDK's list
_GEMINI_STRIPS = re.compile(r"TOKEN|SECRET|PASSW|KEY|AUTH|CRED|PRIVATE|CERT", re.IGNORECASE)
_STARTUP_SECONDS = 60
_SHARED_OPTIONS = ("--config", "--servers", "--no-sandbox", "--allow-private-urls")  # of `serve` and `doctor`


@dataclass(frozen=True)
class Served:
    """What the gateway will serve: its own settings, and the moved servers with the entries that they come from."""

    settings: Settings
    servers: Sequence[Server]
    entries: Sequence[dict[str, Any]]
    has_projects: bool


def gateway_entry(client: Client, existing: dict[str, Any], options: Sequence[Sequence[str]], served: Served) -> Any:
    """Returns the entry that starts this installation with these options. What `existing` has beside that is kept."""
    command, *args = program()
    args += _with_options(_options_of(existing), options)
    places = (*_PLACES, _CLIENT_PLACES.get(type(client), ""))
    env = members(existing.get("env")) | {name: os.environ[name] for name in places if os.environ.get(name)}
    entry = existing | {"command": command, "args": args}
    # A call lasts as long as its cell, and the wait for an approval is on top of that.
    seconds = int(served.settings.limits.max_timeout + served.settings.policy.ask_seconds)
    # Without `alwaysLoad` or `required`, these clients begin the first turn before the gateway has answered.
    match client:
        case ClaudeCode():
            entry = {"type": "stdio", "alwaysLoad": True} | entry
        case Codex():
            names = _variables(served) | {*environment.choices(), *environment.matching(_INDEX_SETTINGS)}
            names -= {*env, *get_default_environment(), *_CODEX_GIVES, *entries.forwarded(existing)}
            entry["env_vars"] = [*existing.get("env_vars", []), *sorted(names - {"CLAUDE_PROJECT_DIR"})]
            entry = {"required": True, "startup_timeout_sec": _STARTUP_SECONDS, "tool_timeout_sec": seconds} | entry
        case Gemini():
            env = {name: f"${name}" for name in sorted(_variables(served) - {*get_default_environment()})} | env
            entry.setdefault("timeout", seconds * 1000)
        case Cursor():
            env[PROJECT_VARIABLE] = "${workspaceFolder}"
        case VSCode():
            entry = {"type": "stdio"} | entry
            env |= {name: reference for server in served.servers for name, reference in inputs_of(server).items()}
            # In a window with no folder, VS Code does not start a server whose entry has this variable.
            if served.has_projects or any(map(uses_project, served.servers)):
                env[PROJECT_VARIABLE] = "${workspaceFolder}"
    first = {key: entry[key] for key in ("type", "command", "args") if key in entry}
    return first | entry | ({"env": env} if env else {})


def doctor_launch(client: Client, entry: dict[str, Any]) -> tuple[list[str], dict[str, str], Path]:
    """Returns the command, environment and folder with which the client would start `doctor` in place of `serve`."""
    launcher = entry["args"][: entry["args"].index("serve")]
    command = [entry["command"], *launcher, "doctor", *_doctors_options(_options_of(entry))]
    given, folder = dict(os.environ), Path.cwd()
    own = {name: str(value) for name, value in members(entry.get("env")).items()}
    match client:
        case ClaudeCode():
            given["CLAUDE_PROJECT_DIR"] = str(folder)
        case ClaudeDesktop():
            given, folder = get_default_environment(), Path(folder.anchor)
        case Codex():
            given = get_default_environment() | environment.matching((*_CODEX_GIVES, *entries.forwarded(entry)))
        case Gemini():
            given = {name: value for name, value in given.items() if not _GEMINI_STRIPS.search(name)}
            own = {name: os.path.expandvars(value) for name, value in own.items()}
        case Cursor() | VSCode():
            own |= environment.matching(name for name, value in own.items() if value.startswith("${input:"))
            if PROJECT_VARIABLE in own and client.project:
                own[PROJECT_VARIABLE] = str(client.project)
            folder = Path.home()
    return command, given | own, folder


def _options_of(entry: dict[str, Any]) -> list[str]:
    """Returns the options that an entry gives the gateway, whatever launcher comes before them."""
    args = texts(entry.get("args"))
    start = args.index("serve") + 1 if "serve" in args else 0
    own = (*_SHARED_OPTIONS, "--session", "--listable", "--log-format")
    return args[start:] if start else next((args[it:] for it, arg in enumerate(args) if arg.startswith(own)), [])


def _doctors_options(given: list[str]) -> list[str]:
    """Returns those of `serve`'s options that `doctor` has too, with their values."""
    kept, is_shared = [], False
    for word in given:
        is_shared = word.startswith(_SHARED_OPTIONS) if word.startswith("--") else is_shared
        kept += [word] if is_shared else []
    return kept


def _with_options(given: list[str], options: Sequence[Sequence[str]]) -> list[str]:
    for option in options:
        if not any(given[start : start + len(option)] == list(option) for start in range(len(given))):
            given = [*given, *option]
    return ["serve", *given]


def _variables(served: Served) -> set[str]:
    """Returns the names of the variables that the servers and the gateway's own settings need."""
    settings = served.settings
    names = variables_in(f"{settings.packages.index_url} {settings.packages.npm_registry}")
    for server in (*served.servers, *settings.servers.values()):
        names |= variables_of(server) | {*environment.matching(it for it in server.inherit_env if it != "*")}
        names |= {name for name in server.inherit_env if name.isidentifier()}
    for entry in served.entries:
        names |= {*entries.forwarded(entry), *texts(list(members(entry.get("env_http_headers")).values()))}
    return names
