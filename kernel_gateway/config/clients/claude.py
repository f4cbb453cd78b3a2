"""Claude Code and Claude Desktop."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from kernel_gateway.config.client_rules import plain_name
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.guards import Guards, hook_concerns, tool_globs
from kernel_gateway.config.documents import at, items, members, texts
from kernel_gateway.config.places import repository_of
from kernel_gateway.system.folders import by_platform

_MANAGED_PROFILE = Path("/Library/Managed Preferences/com.anthropic.claudecode.plist")


class ClaudeDesktop(Client):
    name, title = "claude-desktop", "Claude Desktop"
    gives_environment = False

    @classmethod
    def user_file(cls) -> Path:
        usual = by_platform(linux="%XDG_CONFIG_HOME%/", mac="~/Library/Application Support", windows="%APPDATA%/")
        # Installed as a Windows package, it reads a private copy of that folder.
        packages = by_platform(linux="/dev/null", mac="/dev/null", windows="%LOCALAPPDATA%/Packages")
        file = "Claude/claude_desktop_config.json"
        return next(packages.glob(f"Claude_*/LocalCache/Roaming/{file}"), usual / file)


class ClaudeCode(Client):
    name, title = "claude-code", "Claude Code"
    project_variables = ("CLAUDE_PROJECT_DIR",)

    @classmethod
    def user_file(cls) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json").expanduser()

    @cached_property
    def project_key(self) -> str | None:
        """The name under which Claude Code files what it keeps about the open project: its repository, or itself."""
        return self.key_in(self.read(self.user_file()))

    def key_in(self, document: Any) -> str | None:
        """Returns the open project's key in a file that has a section for each project."""
        if self.project is None:
            return None
        root = _main_checkout(repository_of(self.project) or self.project)
        spellings = (spelling for folder in (root, self.project) for spelling in (folder.as_posix(), str(folder)))
        return next(filter(members(at(document, "projects")).__contains__, spellings), root.as_posix())

    def project_files(self) -> list[Path]:
        return [folder / ".mcp.json" for folder in reversed(self._folders())]

    def own_servers(self) -> set[str]:
        names = super().own_servers() | set(members(at(self._section(), "mcpServers")))
        return names - set(texts(at(self._section(), "disabledMcpServers")))

    def approves(self, name: str) -> bool:
        documents = [self._section(), *(self.read(path) for path in self._settings if self._may_grant(path))]
        is_enabled = any(
            at(it, "enableAllProjectMcpServers") is True or name in texts(at(it, "enabledMcpjsonServers"))
            for it in documents
        )
        return is_enabled and not self._rejects(name)

    def known_projects(self) -> Iterator[Path]:
        return map(Path, members(at(self.read(self.user_file()), "projects")))

    def is_switched_off(self, name: str) -> bool:
        """Tells whether the user has turned a server off for the open project, with /mcp."""
        return name in texts(at(self._section(), "disabledMcpServers"))

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        prefix, managed = f"mcp__{plain_name(name)}__", self._managed
        if self.given and self.given.name == ".mcp.json" and self._rejects(name):
            guards.is_off = True
        for path in (_managed_folder() / "managed-mcp.json", _MANAGED_PROFILE):
            if path.exists():
                guards.obstruct(f"an administrator manages Claude Code's servers in {path}")
        for path in self._settings:
            settings = self.read(path)
            if at(settings, "allowedMcpServers") is not None:
                guards.obstruct(f"{path} lists the only servers that may run (allowedMcpServers)")
            if at(settings, "permissions", "defaultMode") == "dontAsk":
                guards.obstruct(f"{path} refuses every tool that it does not list (dontAsk)")
            guards.is_off |= any(_names(it, name, entry) for it in items(at(settings, "deniedMcpServers")))
            for verdict in ("deny", "ask"):
                for rule in texts(at(settings, "permissions", verdict)):
                    globs = _globs(rule.partition("(")[0], prefix)
                    if globs and path in managed:
                        guards.obstruct(f"an administrator has a rule for it in {path}")
                    elif globs and rule.partition("(")[2] not in ("", ")", "*)"):
                        guards.obstruct(f"a rule in {path} looks at the arguments of its tools")
                    guards.add(verdict, globs)
            # Claude Code ignores an allow rule that does not spell out the server.
            rules = [it for it in texts(at(settings, "permissions", "allow")) if f"{it}__".startswith(prefix)]
            for rule in rules if rules and self._may_grant(path) else ():
                if "(" not in rule:
                    guards.add("allow", _globs(rule, prefix))
        for path in self._hook_files():
            if hook_concerns(self.read(path), ["PreToolUse"], ["PermissionRequest", "PostToolUse"], prefix):
                guards.obstruct(f"a hook in {path} checks the calls of its tools")

    def _section(self) -> Any:
        return at(self.read(self.user_file()), "projects", self.project_key or "")

    def _folders(self) -> list[Path]:
        return [self.project, *self.project.parents] if self.project else []

    def _rejects(self, name: str) -> bool:
        documents = [self._section(), *map(self.read, self._settings)]
        return any(name in texts(at(it, "disabledMcpjsonServers")) for it in documents)

    @cached_property
    def _settings(self) -> list[Path]:
        roots = [self.project, repository_of(self.project), Path(self.project_key or "")] if self.project else []
        folders = [_user_folder(), *(root / ".claude" for root in roots if root)]
        own = [folder / name for folder in folders for name in ("settings.json", "settings.local.json")]
        return list(dict.fromkeys((*own, *self._managed)))

    @cached_property
    def _managed(self) -> list[Path]:
        folder = _managed_folder()
        parts = sorted(folder.glob("managed-settings.d/*.json"))
        return [_user_folder() / "remote-settings.json", folder / "managed-settings.json", *parts]

    def _may_grant(self, path: Path) -> bool:
        """Tells whether a settings file may approve anything. A project's may only once the user trusts the project."""
        if any(at(self.read(it), "allowManagedPermissionRulesOnly") for it in self._managed):
            return path in self._managed
        if path == _user_folder() / "settings.json" or path in self._managed:
            return True
        keys = (self.project_key or "", *(folder.as_posix() for folder in self._folders()))
        sections = at(self.read(self.user_file()), "projects")
        return any(at(sections, key, "hasTrustDialogAccepted") is True for key in keys)

    def _hook_files(self) -> Iterator[Path]:
        yield from self._settings
        enabled = {key: on for it in self._settings for key, on in members(at(self.read(it), "enabledPlugins")).items()}
        installed = members(at(self.read(_user_folder() / "plugins/installed_plugins.json"), "plugins"))
        for plugin in filter(enabled.get, installed):
            for copy in items(installed[plugin]) or [installed[plugin]]:
                for folder in texts(at(copy, "installPath")):
                    yield from (Path(folder, "hooks/hooks.json"), Path(folder, ".claude-plugin/plugin.json"))


def _user_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def _managed_folder() -> Path:
    return by_platform(
        linux="/etc/claude-code", mac="/Library/Application Support/ClaudeCode", windows="C:/Program Files/ClaudeCode"
    )


def _main_checkout(root: Path) -> Path:
    """Returns the checkout that a git worktree belongs to, or else the folder itself."""
    if not (root / ".git").is_file():
        return root
    data = Path(os.path.normpath(root / (root / ".git").read_text("utf-8", "replace").removeprefix("gitdir:").strip()))
    return data.parents[2] if data.match(".git/worktrees/*") and (data / "gitdir").is_file() else root


@lru_cache(4096)  # `setup` asks about each rule again for every project
def _globs(rule: str, prefix: str) -> tuple[str, ...]:
    return ("*",) if f"{rule.strip()}__" == prefix else tuple(tool_globs(rule.strip(), prefix))


def _names(item: Any, name: str, entry: Any) -> bool:
    """Tells whether an item of `deniedMcpServers` is about this server."""
    command = [at(entry, "command"), *items(at(entry, "args"))]
    is_url = any(fnmatchcase(str(at(entry, "url")).lower(), url.lower()) for url in texts(at(item, "serverUrl")))
    return at(item, "serverName") == name or at(item, "serverCommand") == command or is_url
