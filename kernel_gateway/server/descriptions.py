"""The gateway's tools as a model sees them: their schemas, their descriptions and the primer for `execute_code`.

They are all that a model is told, and name nothing that this gateway cannot do.
"""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from mcp_types import Tool, ToolAnnotations, ToolExecution

from kernel_gateway.config.pii import Pii
from kernel_gateway.gateway import Gateway
from kernel_gateway.hosts.spec import linux_path
from kernel_gateway.tools.caller_tools import CallerTools

_STRINGS = {"type": "array", "items": {"type": "string"}}
_NEVER_DEFERRED = {"anthropic/alwaysLoad": True}  # or Claude Code spends a turn on loading the description
_HANDLE = {"type": "string"}
_DEFAULT_SESSION = "for your default session. After a reconnect, pass the old handle to keep its variables and tokens"

_UNREADABLE = "The user cannot read tokens without `kernel-gateway reveal`, so deliver an answer that has some: "
_READABLE_IN_VIEW = "The user can reveal tokens in a cell's output, so print or deliver an answer that has some: "

_MAX_SERVER_LIST_CHARS = 1300
_MAX_PRELOADED_CHARS = 600  # the listing must stay under 6,000 characters
_MAX_LIST_CHARS = 200
_WELL_KNOWN = ("numpy", "pandas", "polars", "scipy", "sklearn", "matplotlib", "openpyxl", "yaml", "bs4")


def instructions(view: CallerTools, is_listable: bool) -> str:
    """Returns what a client tells its model of this server. Some clients show no tool's description at first."""
    start = "execute_code runs Python in a persistent kernel."
    earlier = " To carry on with work from an earlier conversation, find its session with manage_session's list."
    if not (servers := view.python_names):
        return start + earlier * is_listable
    return (
        f"The user's MCP servers are behind this gateway: {_listed(servers, _MAX_SERVER_LIST_CHARS)}. Their tools are "
        f"not listed one by one, so come here for any task that they could help with. {start} First find tools with "
        "search_tools, then call them in that code as tools.SERVER.TOOL(name=value). Results stay in variables, so "
        f"print only what you need.{earlier * is_listable}"
    )


def list_tools(
    gateway: Gateway,
    view: CallerTools,
    has_default_session: bool,
    *,
    is_local: bool = True,
    with_tasks: bool = False,
    with_view: bool = False,
) -> list[Tool]:
    absent = _DEFAULT_SESSION if has_default_session else "to start a new, empty session"
    limits = gateway.settings.limits
    timeout = f"Seconds; default {min(limits.timeout, limits.max_timeout):g}, at most {limits.max_timeout:g}."
    languages = [*gateway.languages, "javascript"] if "typescript" in gateway.languages else []
    language = {"language": {"type": "string", "enum": languages}} if languages else {}
    packages = {"packages": _STRINGS} if gateway.settings.packages.allow else {}
    is_listable = gateway.settings.sessions.listable
    actions = [
        "new",
        "status",
        "interrupt",
        "reset",
        "fork",
        "close",
        *["purge"] * (not is_local),
        *["list"] * is_listable,
    ]
    return [
        Tool(
            name="execute_code",
            description=primer(gateway, view, has_default_session, is_local, with_view),
            input_schema=_schema(
                code={"type": "string"},
                session={"type": "string", "description": f"A session handle. Leave out {absent}."},
                timeout={"type": "number", "description": timeout},
                wait={
                    "type": "number",
                    "description": f"Reply after this long ({limits.wait_seconds:g} s); it runs on.",
                },
                context={"type": "object", "description": "JSON data; each key becomes a variable."},
                **language,
                **packages,
            ),
            execution=ToolExecution(task_support="optional") if with_tasks else None,
            _meta=_NEVER_DEFERRED,
        ),
        Tool(
            name="search_tools",
            description=(
                "Find preloaded tools and saved skills by what they do; gives signatures, best first. "
                "With no query: the servers and their status, or one server's tools."
            ),
            input_schema={
                "type": "object",
                "properties": {
                    "query": {"type": "string"},
                    "server": {"type": "string"},
                    "limit": {"type": "integer"},
                    "detail": {"type": "string", "enum": ["names", "summary", "full"]},
                    **language,
                },
            },
            _meta=_NEVER_DEFERRED,
            annotations=ToolAnnotations(read_only_hint=True),
        ),
        Tool(
            name="describe_tools",
            description="Full signatures and docs of tools named SERVER.TOOL, with the shape of results seen so far.",
            input_schema=_schema(names=_STRINGS, session=_HANDLE, **language),
            annotations=ToolAnnotations(read_only_hint=True),
        ),
        Tool(
            name="read_output",
            description=(
                "With wait (seconds): a running cell's new output, as soon as it ends or that time is up. "
                "Without: page through output that was cut, by characters."
            ),
            input_schema=_schema(
                cell={"type": "integer"},
                session=_HANDLE,
                wait={"type": "number"},
                offset={"type": "integer"},
                limit={"type": "integer"},
            ),
            annotations=ToolAnnotations(read_only_hint=True),
        ),
        Tool(
            name="manage_session",
            description=(
                "new: a separate session, and its handle. status: list variables and workspace files. "
                "interrupt: stop the running cell. reset: also clear the variables; files stay. "
                "fork: a new session with a copy of the variables and files. "
                "close: end the session and delete its files."
                + " purge: also its links and outputs." * (not is_local)
                + " list: earlier sessions, to carry on with past work." * is_listable
            ),
            input_schema=_schema(action={"type": "string", "enum": actions}, session=_HANDLE),
        ),
    ]


def _schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """Returns an object schema in which only the first property is required."""
    return {"type": "object", "properties": properties, "required": list(properties)[:1]}


def primer(gateway: Gateway, view: CallerTools, has_default_session: bool, is_local: bool, with_view: bool) -> str:
    """Returns the description of `execute_code`, which teaches a model how to use this gateway."""
    settings, has_typescript = gateway.settings, "typescript" in gateway.languages
    installed = "".join(f", {name}" for name in _WELL_KNOWN if find_spec(name))
    condition = "" if has_default_session else " if you pass the `session` that the reply names"
    paragraphs = [
        f"Run Python in a persistent IPython kernel. Variables and files last from call to call{condition}. Only what "
        f"you print, the last expression and figures come back, cut to {settings.limits.output_chars} characters: keep "
        "data in variables and print summaries."
        + " A comment in the first cell is the session's title."
        * settings.sessions.listable,
        _tools(view),
        "skills.save(function) keeps a function for later sessions, as skills.NAME(...); print(skills) lists them.",
        'language="typescript" runs Deno, with its own variables and the same files: '
        "await tools.SERVER.TOOL({name: value})"
        if has_typescript
        else "",
        f"{_sandbox(gateway)} Libraries: the standard library{installed}. {gateway.installer.describe(has_typescript)}",
        _files(is_local),
        _tokens(settings.pii, with_view and settings.view.allows("reveal", settings.pii)),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _tools(view: CallerTools) -> str:
    if not (servers := view.python_names):
        return ""
    return (
        f"The tools of these MCP servers are preloaded: {_listed(servers, _MAX_PRELOADED_CHARS)}.\n"
        "Find them with search_tools and describe_tools, which are also functions in a cell.\n"
        "rows = tools.SERVER.TOOL(name=value)  # returns data; raises ToolError\n"
        'tools.SERVER.TOOL.map([{"name": 1}, {"name": 2}])  # concurrent; or await asyncio.gather on TOOL.aio(...)\n'
        "resources.list(server); resources.read(server, uri)"
        "\nSome wait for the user's approval."
    )


def _sandbox(gateway: Gateway) -> str:
    if not gateway.is_confined:
        return "NO SANDBOX: code has the user's own access to files and the network. Stay in the current folder."
    limits, hosts = gateway.settings.limits, gateway.settings.sandbox.network
    mounts = [
        f"{linux_path(mount.target)} ({'writable' if mount.writable else 'read-only'})" for mount in gateway.mounts
    ]
    network = f"HTTP(S) only, to {'public hosts' if hosts == ('*',) else _listed(hosts)}" if hosts else "no network"
    files = f"no host files except {_listed(mounts)}" if mounts else "no host files"
    return (
        f"Sandbox: {network}; {files}. The current folder is your workspace; tools cannot see it. Subprocesses work. "
        f"Limits: {limits.memory_mb} MB of memory, {limits.disk_mb} MB of disk."
    )


def _files(is_local: bool) -> str:
    asks = 'path = request_file("~/a.csv") asks them for a copy of theirs'
    asks = asks if is_local else "request_file(name) says how they can upload theirs"
    return f"The user cannot see the workspace. deliver(path) hands them a file, or a folder as a zip. {asks}."


def _tokens(pii: Pii, view_reveals: bool) -> str:
    if not pii.masked_kinds:
        return ""
    advice = _READABLE_IN_VIEW if view_reveals else _UNREADABLE
    if pii.mode == "sealed":
        some = f"becomes its real value only for these tools: {_listed(pii.reveal_to)}; others get the text"
        fate = some if pii.reveal_to else "reaches the tool as it is"
        return (
            "Most personal data from tools reaches your code as tokens such as [EMAIL_1]. Equal values have equal "
            f"tokens, so compare and group on them. A token in tool arguments {fate}. "
            f"{advice}a delivered text file, such as CSV or HTML, has the values."
        )
    return (
        "Most personal data in output is shown as tokens such as [EMAIL_1]. Variables hold the real values. A token "
        f"written whole in a string or in context becomes its value, in its own session only. {advice}"
        "delivered files have real values."
    )


def _listed(names: Sequence[str], room: int = _MAX_LIST_CHARS) -> str:
    """Joins as many names as fit in `room` characters of JSON, and counts the rest."""
    for count, name in enumerate(names):
        if (room := room - len(json.dumps(name))) < 0:
            return f"{', '.join(names[:count])} and {len(names) - count} more".lstrip()
    return ", ".join(names)
