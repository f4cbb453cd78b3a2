"""The servers in an MCP client's own file. Everything else in it is the client's business."""

import logging
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kernel_gateway.config import entries
from kernel_gateway.config.documents import read_json, read_toml
from kernel_gateway.config.problems import explain
from kernel_gateway.config.servers import Listed, Server
from kernel_gateway.errors import ConfigError

logger = logging.getLogger(__name__)

_TABLES = (
    ("mcpServers",),  # Claude Desktop, Claude Code, Cursor
    ("servers",),  # VS Code's mcp.json
    ("mcp", "servers"),  # its settings.json
    ("mcp.servers",),
    ("settings", "mcp", "servers"),  # its .code-workspace
    ("mcp_servers",),  # Codex
)
_PROJECT_FOLDERS = (".vscode", ".cursor", ".codex")
# Clients keep other settings in these, so they exist before the first server is added.
_SHARED_FILES = ("claude_desktop_config.json", ".claude.json", "settings.json", "config.toml")


def read_servers(path: Path) -> dict[str, Server]:
    document = read_toml(path) if path.suffix.lower() == ".toml" else read_json(path)
    table, inputs = _table(document, path)
    project = _project(path)
    workspace = project or (Path.cwd() if _is_users_own(path) else path.parent)
    servers: dict[str, Server] = {}
    for name, entry in table.items():
        if not isinstance(entry, dict) and name.startswith(("//", "_", "$")):  # a comment, in JSON that has none
            continue
        place = {"workspace": workspace, "imported": True, "inputs": inputs}
        try:
            fields = entries.translate(entry)
            server = Listed.model_validate({"cwd": project and str(project), **fields, **place})
        except (ValidationError, ConfigError) as error:
            problem = explain(error, Server).replace("\n", "; ") if isinstance(error, ValidationError) else error
            disabled = isinstance(entry, dict) and entries.is_disabled(entry)
            server = Listed.model_construct(
                workspace=workspace, problem=f"its entry in {path} cannot be used: {problem}", disabled=disabled
            )
        if not entries.starts_this_gateway(server):
            servers[name] = server
    if not table:
        logger.warning("%s lists no servers.", path)
    return servers


def _table(document: Any, path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns a client file's server entries by name, and the defaults of VS Code's inputs."""
    found: list[Any] = []
    inputs: dict[str, str] = {}
    for *outer, key in _TABLES:
        if (table := _at(document, *outer, key)) is not None:
            found.append(table)
            inputs |= _defaults(_at(document, *outer, "inputs"))
    local = _claude_code_project(document)
    found.append(_at(local, "mcpServers") or {})
    if not all(isinstance(table, dict) for table in found):
        raise ConfigError(f"{path}: the servers must be an object, with each server under its name.")
    merged = {name: entry for table in found for name, entry in table.items()}
    if len(found) == 1 and not merged and document != {} and path.name not in _SHARED_FILES:
        if not (isinstance(document, dict) and any(map(entries.looks_like_one, document.values()))):
            raise ConfigError(f"{path} has no 'mcpServers', 'servers' or 'mcp_servers'. Is it an MCP client's file?")
        merged = document  # a Claude Code plugin's .mcp.json has nothing around its entries
    off = _at(local, "disabledMcpServers")
    return {name: entry for name, entry in merged.items() if not (isinstance(off, list) and name in off)}, inputs


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _defaults(inputs: Any) -> dict[str, str]:
    pairs = [(_at(item, "id"), _at(item, "default")) for item in inputs] if isinstance(inputs, list) else []
    return {name: value for name, value in pairs if isinstance(name, str) and isinstance(value, str)}


def _claude_code_project(document: Any) -> Any:
    """Returns the current project's section of Claude Code's file, if it has one.

    `claude mcp add` files a server under the current folder, or the root of its repository.
    """
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return _at(document, "projects", str(here)) or _at(document, "projects", str(root))


def _project(path: Path) -> Path | None:
    """Returns the folder of the project that a client file belongs to, if any. Clients start its servers there."""
    if _is_users_own(path):
        return None
    if path.parent.name in _PROJECT_FOLDERS:
        return path.parent.parent
    return path.parent if path.name == ".mcp.json" or path.suffix == ".code-workspace" else None


def _is_users_own(path: Path) -> bool:
    home = Path.home()
    return (
        path == home / ".claude.json"
        or path.parent.name == "User"
        or path.parent in map(home.joinpath, _PROJECT_FOLDERS)
    )
