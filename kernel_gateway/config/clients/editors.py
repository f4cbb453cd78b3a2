"""Cursor and VS Code."""

import re
from glob import escape
from pathlib import Path
from typing import Any

from kernel_gateway.config.client_rules import plain_name
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.guards import Guards, hook_concerns, tool_globs
from kernel_gateway.config.documents import at, items, members, texts
from kernel_gateway.system.folders import by_platform


class Cursor(Client):
    name, title = "cursor", "Cursor"
    project_path = ".cursor/mcp.json"

    @classmethod
    def user_file(cls) -> Path:
        return Path.home() / ".cursor/mcp.json"

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        user = self.user_file().parent
        for rule in texts(at(self.read(user / "permissions.json"), "mcpAllowlist")):
            guards.add("allow", tool_globs(rule, f"{name}:"))
        for path in (user / "cli-config.json", *self._in_project(".cursor/cli.json")):
            for verdict in ("deny", "allow") if path.parent == user else ("deny",):
                for rule in texts(at(self.read(path), "permissions", verdict)):
                    if found := re.fullmatch(r"Mcp\(\s*([^:,]*?)\s*(?:[:,]\s*(.*?)\s*)?\)", rule):
                        guards.add(verdict, tool_globs(f"{found[1]}:{found[2] or '*'}", f"{name}:"))
        system = by_platform(
            linux="/etc/cursor", mac="/Library/Application Support/Cursor", windows="C:/ProgramData/Cursor"
        )
        for path in (system / "hooks.json", user / "hooks.json", *self._in_project(".cursor/hooks.json")):
            hooks = self.read(path)
            if items(at(hooks, "hooks", "beforeMCPExecution")) or hook_concerns(hooks, ["preToolUse"], [], "MCP:"):
                guards.obstruct(f"a hook in {path} checks the calls of its tools")


class VSCode(Client):
    name, title = "vscode", "VS Code"
    table = "servers"
    project_path = ".vscode/mcp.json"

    @classmethod
    def user_file(cls) -> Path:
        folder = by_platform(linux="%XDG_CONFIG_HOME%/", mac="~/Library/Application Support", windows="%APPDATA%/")
        editions = [folder / edition / "User" for edition in ("Code", "Code - Insiders")]
        return next(filter(Path.is_dir, editions), editions[0]) / "mcp.json"

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        user = self.user_file().with_name("settings.json")
        for path in self._with_given(user, *self._in_project(".vscode/settings.json")):
            settings = at(self.read(path), "settings") or self.read(path)  # a .code-workspace nests them
            if at(settings, "chat.mcp.access") in ("none", "registry"):
                guards.obstruct(f"{path} limits the servers that may run (chat.mcp.access)")
            for tool, is_eligible in members(at(settings, "chat.tools.eligibleForAutoApproval")).items():
                server, _, own_name = tool.rpartition("/")
                if is_eligible is False and server.lower() in ("", name.lower(), name.lower().replace(" ", "-")):
                    guards.add("ask", ["*" if own_name == "*" else escape(own_name)])
        for folder in (Path.home() / ".copilot/hooks", *self._in_project(".github/hooks")):
            for path in sorted(folder.glob("*.json")):
                if hook_concerns(self.read(path), ["PreToolUse", "preToolUse"], [], f"mcp_{plain_name(name)}_"):
                    guards.obstruct(f"a hook in {path} checks the calls of its tools")
