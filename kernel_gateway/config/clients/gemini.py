"""Gemini CLI."""

import os
import re
from collections.abc import Iterator
from glob import escape
from pathlib import Path
from typing import Any

from kernel_gateway.config.client_rules import plain_name
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.guards import (
    Guards,
    Verdict,
    hook_concerns,
    tool_globs,
)
from kernel_gateway.config.documents import at, items, map_texts, members, texts
from kernel_gateway.system.folders import by_platform

_BARE = re.compile(r"\$([A-Za-z_]\w*)")
_DECISIONS: dict[str, Verdict] = {"allow": "allow", "ask_user": "ask", "deny": "deny"}
_CONDITIONS = ("argsPattern", "toolAnnotations", "subagent")


class Gemini(Client):
    name, title = "gemini", "Gemini CLI"
    project_path = ".gemini/settings.json"

    @classmethod
    def user_file(cls) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini/settings.json").expanduser()

    def approves(self, name: str) -> bool:
        if at(self.read(self.user_file()), "security", "folderTrust", "enabled") is False:
            return True
        levels = {}
        for key, level in members(self.read(self.user_file().with_name("trustedFolders.json"))).items():
            levels[Path(key).parent if level == "TRUST_PARENT" else Path(key)] = level
        folders = (self.project, *self.project.parents) if self.project else ()
        return next((levels[it] for it in folders if it in levels), None) in ("TRUST_FOLDER", "TRUST_PARENT")

    def known_projects(self) -> Iterator[Path]:
        return map(Path, members(self.read(self.user_file().with_name("trustedFolders.json"))))

    def translate(self, entry: dict[str, Any]) -> dict[str, Any]:
        fields = {key: map_texts(value, _with_braces) for key, value in entry.items()}
        if isinstance(args := entry.get("args"), list):  # one with spaces may be a script, with variables of its own
            fields["args"] = map_texts(args, lambda arg: _with_braces(arg, is_required=" " not in arg))
        for key in {"includeTools", "excludeTools"} & {*entry}:
            fields[key] = map_texts(entry[key], lambda tool: tool.partition("(")[0])
        return fields

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        user, system = self.user_file(), _system_file()
        switches = self.read(user.with_name("mcp-server-enablement.json"))
        guards.is_off |= at(switches, name.lower(), "enabled") is False
        self._add_policies(name, guards)
        managed = (system, system.with_name("system-defaults.json"))
        for path in self._with_given(*managed, user, *self.project_files()):
            settings = self.read(path)
            allowed = at(settings, "mcp", "allowed") or at(settings, "allowMCPServers")
            excluded = texts(at(settings, "mcp", "excluded")) + texts(at(settings, "excludeMCPServers"))
            guards.is_off |= name.lower() in map(str.lower, excluded)
            guards.is_off |= bool(allowed) and name.lower() not in map(str.lower, texts(allowed))
            if allowed and path not in (user, self.given) and "kernel-gateway" not in texts(allowed):
                guards.obstruct(f"{path} lists the only servers that may run (mcp.allowed)")
            if path in managed and name in members(at(settings, self.table)):
                guards.obstruct(f"an administrator defines it in {path}")
            for rule in texts(at(settings, "tools", "exclude")) + texts(at(settings, "excludeTools")):
                guards.add("deny", _globs(rule.partition("(")[0], name))
            for rule in texts(at(settings, "tools", "confirmationRequired")):
                guards.add("ask", _globs(rule.partition("(")[0], name))
            if path not in self.project_files() or self.approves(name):
                for rule in texts(at(settings, "tools", "allowed")) + texts(at(settings, "allowedTools")):
                    guards.add("allow", () if "(" in rule else _globs(rule, name, bare=False))
            if any(hook_concerns(settings, ["BeforeTool"], ["AfterTool"], it) for it in _prefixes(name)):
                guards.obstruct(f"a hook in {path} checks the calls of its tools")

    def _add_policies(self, name: str, guards: Guards) -> None:
        """Adds the rules of Gemini's policy engine, in which a higher tier and then a higher priority wins."""
        admin = _system_file().with_name("policies")
        for folder in (*self._in_project(".gemini/policies"), self.user_file().with_name("policies"), admin):
            may_grant = folder.parent == self.user_file().parent or self.approves(name)
            rules = [(path, it) for path in sorted(folder.glob("*.toml")) for it in items(at(self.read(path), "rule"))]
            for path, rule in sorted(rules, key=lambda pair: _rank(pair[1])):
                globs, verdict = _rule_globs(rule, name), _DECISIONS.get(str(at(rule, "decision")), "deny")
                is_conditional = any(at(rule, key) is not None for key in _CONDITIONS)
                modes = texts(at(rule, "modes"))
                if not globs or (modes and "default" not in modes):
                    continue
                if verdict == "allow":
                    guards.override(verdict, globs if may_grant and not is_conditional else (), path)
                elif folder == admin:
                    guards.obstruct(f"an administrator has a rule for it in {path}")
                elif is_conditional:
                    guards.obstruct(f"a rule in {path} looks at more than the names of its tools")
                else:
                    guards.override(verdict, globs, path)


def _system_file() -> Path:
    usual = by_platform(
        linux="/etc/gemini-cli", mac="/Library/Application Support/GeminiCli", windows="C:/ProgramData/gemini-cli"
    )
    return Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or usual / "settings.json")


def _with_braces(text: str, *, is_required: bool = True) -> str:
    """Rewrites `$NAME` as `${env:NAME}`. What may be plain text, as in `pa$$word`, stays so if it is not a variable."""
    return _BARE.sub(lambda it: f"${{env:{it[1]}{'' if is_required and it[1].isupper() else f':-{it[0]}'}}}", text)


def _prefixes(name: str) -> tuple[str, ...]:
    """Returns what comes before a tool's name, in the spellings of Gemini CLI's versions."""
    return f"mcp_{plain_name(name)}_", f"mcp__{plain_name(name)}__", f"{plain_name(name)}__"


def _globs(rule: str, name: str, *, bare: bool = True) -> list[str]:
    """Returns globs over a server's tools. With `bare`, a name without a server may be that of one of them."""
    if rule == name:
        return ["*"]
    globs = [glob for prefix in _prefixes(name) for glob in tool_globs(rule, prefix)]
    is_bare = "__" not in rule and not rule.startswith("mcp_") and rule not in _BUILT_IN
    return globs or ([escape(rule)] if bare and is_bare else [])


def _rule_globs(rule: Any, name: str) -> list[str]:
    tools, server = texts(at(rule, "toolName")), at(rule, "mcpName")
    if at(rule, "commandPrefix") or at(rule, "commandRegex") or server not in (None, "*", name):
        return []
    if server:
        return [glob for tool in tools or ["*"] for glob in _globs(tool, name, bare=False) or tool_globs(tool, "")]
    return [glob for tool in tools or ["*"] for glob in _globs(tool, name, bare=False)]


def _rank(rule: Any) -> tuple[float, int]:
    """Orders rules by priority, and those of one priority from the mildest to the strictest."""
    priority, decision = at(rule, "priority"), at(rule, "decision")
    return priority if isinstance(priority, int | float) else 0, (decision != "allow") + (decision == "deny")


# Gemini's own tools that a server is unlikely to have too. A rule for one of these is not about a server.
_BUILT_IN = ("run_shell_command", "ShellTool", "google_web_search", "save_memory", "write_todos")
