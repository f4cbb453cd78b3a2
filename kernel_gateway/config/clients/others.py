"""The clients whose files the gateway reads but `setup` does not edit."""

import re
from functools import partial
from glob import escape
from pathlib import Path
from typing import Any

from kernel_gateway.config.client_rules import plain_name
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.guards import Guards, Verdict, tool_globs
from kernel_gateway.config.documents import at, map_texts, members, texts
from kernel_gateway.errors import ConfigError
from kernel_gateway.system.folders import by_platform

_VERDICTS: dict[str, Verdict] = {"allow": "allow", "ask": "ask", "confirm": "ask", "deny": "deny"}


class UnknownClient(Client):
    """The client of a file that shows no sign of whose it is."""

    def translate(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Reads a value that is only `$NAME`, perhaps after a word such as Bearer, as Gemini CLI would."""
        with_braces = partial(re.sub, r"\A(\w+ )?\$([A-Z_][A-Z\d_]*)\Z", r"\1${env:\2}")
        return entry | {key: map_texts(entry[key], with_braces) for key in ("env", "headers") if key in entry}


class Zed(Client):
    title = "Zed"
    table = "context_servers"

    @classmethod
    def user_file(cls) -> Path:
        return (
            by_platform(linux="%XDG_CONFIG_HOME%/zed", mac="~/.config/zed", windows="%APPDATA%/Zed") / "settings.json"
        )

    def translate(self, entry: dict[str, Any]) -> dict[str, Any]:
        if isinstance(command := entry.get("command"), dict):
            return {**entry, **command, "command": command.get("path")}
        if not (command or entry.get("url")):
            raise ConfigError("a Zed extension starts it, so the file has no command for it")
        return entry

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        for path in self._with_given(self.user_file()):
            agent = at(self.read(path), "agent")
            rules = {"*": at(agent, "tool_permissions"), **members(at(agent, "tool_permissions", "tools"))}
            for tool, rule in rules.items():
                verdict = _VERDICTS.get(str(at(rule, "default")))
                if verdict and (tool != "*" or verdict == "deny"):  # the overall default is for Zed's own tools too
                    guards.override(verdict, tool_globs(tool, f"mcp:{name}:"), path)
            profile = at(agent, "profiles", str(at(agent, "default_profile") or "write"))
            switches = members(at(profile, "context_servers", name, "tools"))
            guards.add("deny", (escape(tool) for tool, is_on in switches.items() if is_on is False))


class OpenCode(Client):
    title = "OpenCode"
    table = "mcp"

    @classmethod
    def user_file(cls) -> Path:
        folder = by_platform(linux="%XDG_CONFIG_HOME%/", mac="%XDG_CONFIG_HOME%/", windows="%XDG_CONFIG_HOME%/")
        return folder / "opencode/opencode.json"

    def translate(self, entry: dict[str, Any]) -> dict[str, Any]:
        fields = members(map_texts(entry, self._with_dollars))
        command, *args = (words if isinstance(words := fields.get("command"), list) else [words]) or [None]
        kind = {"local": "stdio", "remote": None}.get(str(fields.get("type")).strip().lower(), fields.get("type"))
        changed = {"env": fields.get("environment") or fields.get("env"), "startup_timeout_ms": fields.get("timeout")}
        return {"args": args, **fields, "command": command, "type": kind, "timeout": None, **changed}

    @staticmethod
    def _with_dollars(text: str) -> str:
        if "{file:" in text:
            raise ConfigError("only OpenCode can resolve {file:...}; use {env:NAME} in its place")
        return re.sub(r"(?<!\$)\{env:", "${env:", text)

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        files = (self.user_file(), *self._in_project("opencode.json"))
        for path in self._with_given(*(each for file in files for each in (file, file.with_suffix(".jsonc")))):
            settings = self.read(path)
            rules = {tool: "allow" if is_on else "deny" for tool, is_on in members(at(settings, "tools")).items()}
            permission = at(settings, "permission")
            rules |= {"*": permission} if isinstance(permission, str) else members(permission)
            may_grant = path == self.given or path.parent == self.user_file().parent
            for pattern, rule in rules.items():
                globs = list(tool_globs(pattern, f"{plain_name(name)}_"))
                if globs and isinstance(rule, dict) and {*rule} != {"*"}:
                    guards.obstruct(f"a rule in {path} looks at the arguments of its tools")
                elif (verdict := _VERDICTS.get(str(at(rule, "*") or rule), "deny")) != "allow" or may_grant:
                    guards.override(verdict, globs, path)


class Goose(Client):
    title = "Goose"
    table = "extensions"
    BUILT_IN = ("builtin", "platform", "frontend", "inline_python")

    @classmethod
    def user_file(cls) -> Path:
        usual = "%XDG_CONFIG_HOME%/goose"
        return by_platform(linux=usual, mac=usual, windows="%APPDATA%/Block/goose/config") / "config.yaml"

    def translate(self, entry: dict[str, Any]) -> dict[str, Any]:
        env = {key: f"${{env:{key}}}" for key in texts(entry.get("env_keys"))} | members(entry.get("envs"))

        def with_own_variables(text: str) -> str:
            return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda it: str(env.get(it[1] or it[2], it[0])), text)

        return {
            **entry,
            "command": entry.get("cmd"),
            "url": map_texts(entry.get("uri"), with_own_variables),
            "headers": map_texts(entry.get("headers"), with_own_variables),
            "env": env if entry.get("cmd") else {},
            "timeout": None,
            "tool_timeout_sec": entry.get("timeout"),
            "enabled_tools": entry.get("available_tools") or None,
        }

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        levels: dict[str, Verdict] = {"always_allow": "allow", "ask_before": "ask", "never_allow": "deny"}
        for path in self._with_given(self.user_file()):
            permissions = at(self.read(path.with_name("permission.yaml")), "user")
            for level, verdict in levels.items():
                for tool in texts(at(permissions, level)):
                    guards.add(verdict, tool_globs(tool, f"{name}__"))


class Continue(Client):
    title = "Continue"

    @classmethod
    def user_file(cls) -> Path:
        return Path.home() / ".continue/config.yaml"

    def translate(self, entry: dict[str, Any]) -> dict[str, Any]:
        if "uses" in entry:
            raise ConfigError("it is a block from Continue's hub, so the file has no command for it")
        fields = members(map_texts(entry, lambda text: re.sub(r"\$\{\{\s*secrets\.(\w+)\s*\}\}", r"${env:\1}", text)))
        return fields | {
            "headers": at(fields, "requestOptions", "headers") or fields.get("headers"),
            "bearer_token": fields.get("apiKey"),
            "startup_timeout_ms": fields.get("connectionTimeout"),
        }

    def _add_guards(self, name: str, entry: Any, guards: Guards) -> None:
        permissions = self.read(self.user_file().with_name("permissions.yaml"))
        levels: dict[str, Verdict] = {"ask": "ask", "exclude": "deny"}
        for level, verdict in levels.items():
            for rule in texts(at(permissions, level)):
                if not rule[:1].isupper():  # Continue's own tools have names such as Bash
                    guards.add(verdict, tool_globs(rule.partition("(")[0], ""))
