"""Codex. Its approval modes and tool lists are in each server's entry."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernel_gateway.config.client_rules import plain_name
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.guards import Guards, hook_concerns
from kernel_gateway.config.documents import at, members
from kernel_gateway.config.places import repository_of
from kernel_gateway.system.folders import by_platform


class Codex(Client):
    name, title = "codex", "Codex"
    table = "mcp_servers"
    project_path = ".codex/config.toml"
    gives_environment = False

    @classmethod
    def user_file(cls) -> Path:
        return Path(os.environ.get("CODEX_HOME") or "~/.codex", "config.toml").expanduser()

    def project_files(self) -> list[Path]:
        files = [folder / ".codex/config.toml" for folder in reversed(self._folders())]
        return [path for path in files if path != self.user_file()]

    def approves(self, name: str) -> bool:
        return bool({*self.known_projects()} & {*self._folders()})

    def known_projects(self) -> Iterator[Path]:
        projects = members(at(self.read(self.user_file()), "projects"))
        return (Path(key) for key, table in projects.items() if at(table, "trust_level") == "trusted")

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        system = by_platform(linux="/etc/codex", mac="/etc/codex", windows="C:/ProgramData/OpenAI/Codex")
        if at(self.read(path := system / "requirements.toml"), self.table) is not None:
            guards.obstruct(f"an administrator lists the only servers that may run in {path}")
        user = self.user_file()
        layers = [system / "config.toml", system / "managed_config.toml", *sorted(user.parent.glob("*.config.toml"))]
        layers += self.project_files() if self.approves(name) else []
        for path in layers:
            if at(self.read(path), self.table, name) not in (None, entry):
                guards.obstruct(f"Codex merges its entry with the one in {path}")
        prefixes = {f"mcp__{plain_name(spelling)}__" for spelling in (name, name.replace("-", "_"))}
        files = self._with_given(user, system / "requirements.toml", *layers)
        for path in (*files, *(file.with_name("hooks.json") for file in files)):
            for prefix in prefixes:
                if hook_concerns(self.read(path), ["PreToolUse"], ["PermissionRequest", "PostToolUse"], prefix):
                    guards.obstruct(f"a hook in {path} checks the calls of its tools")

    def _folders(self) -> list[Path]:
        """Returns the open folder, and those above it as far as its repository's root."""
        if self.project is None:
            return []
        root = repository_of(self.project) or self.project
        return [folder for folder in (self.project, *self.project.parents) if folder.is_relative_to(root)]
