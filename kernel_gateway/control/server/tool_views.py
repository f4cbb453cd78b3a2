"""A gateway's servers and tools, as an operator sees them."""

from collections.abc import Callable

from kernel_gateway.control.requests import MAX_WINDOW, FindTools
from kernel_gateway.control.views import ServerView, ToolView
from kernel_gateway.gateway import Gateway
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.broker import Broker
from kernel_gateway.tools.describe.discovery import ListedTool
from kernel_gateway.tools.describe.queries import SearchTools
from kernel_gateway.tools.skills import SKILLS

_BLANK = "..."  # it has no JSON form, so a call that still has one is never sent


def servers(gateway: Gateway, caller: str) -> list[ServerView]:
    catalog, views = gateway.broker.view(caller).catalog, []
    for name in gateway.settings.servers:
        if (upstream := catalog.upstreams.get(name)) is None:
            reason = "the policy denies all its tools" if name in catalog.denied else "it is disabled"
            views.append(ServerView(name, "off", reason, 0))
        else:
            server_tools, health = catalog.current(upstream), upstream.health
            reason = gateway.broker.redact(health.reason)
            views.append(ServerView(name, health.state, reason, len(server_tools.bindings) if server_tools else 0))
    return views


async def find(broker: Broker, caller: str, request: FindTools) -> list[ToolView]:
    view, limit = broker.view(caller), max(1, min(request.limit, MAX_WINDOW))
    catalog = view.catalog
    if request.query.strip() or request.server:
        given = {"query": request.query, "server": request.server, "limit": limit, "detail": "names"}
        found = await view.discovery.search(SearchTools.of("The search", given), broker.skills(caller), None)
        names = [(item["server"], item["tool"]) for item in found.items if not item["call"].startswith(f"{SKILLS}.")]
    else:
        await catalog.settle(catalog.upstreams.values())
        all_tools = filter(None, map(catalog.current, catalog.upstreams.values()))
        names = [(server_tools.server, tool) for server_tools in all_tools for tool in server_tools.bindings][:limit]
    views = []
    for server, tool in names:
        if (server_tools := catalog.current(catalog.upstream(server))) and (binding := server_tools.bindings.get(tool)):
            listed = ListedTool(server_tools, binding)
            texts = listed.summary("python"), listed.documentation(None, "python"), binding.purpose()
            summary, documentation, purpose = map(broker.redact, texts)
            asks = (verdict := server_tools.verdicts[tool]) != "allow"
            may = verdict == "ask if possible"
            call, blank = _call(binding, broker.redact)
            name = binding.python_name
            views.append(ToolView(server, tool, name, summary, documentation, call, asks, blank, may, purpose))
    return views


def _call(binding: Binding, redact: Callable[[str], str]) -> tuple[str, tuple[int, int] | None]:
    """Returns Python that calls a tool, with blanks for its required parameters, and where the first blank is.

    Each one's type is in a comment. The code holds only names that the gateway made, so no text of a server's is run.
    """
    required = [each for each in binding.parameters() if each.required]
    if not required:
        return f"{binding.python_name}()", None
    arguments = [f"{each.name}={_BLANK}" for each in required]
    comments = ["".join(filter(str.isprintable, redact(each.type))) for each in required]
    if len(required) == 1:
        call = f"{binding.python_name}({arguments[0]})  # {comments[0]}"
    else:
        lines = (f"    {argument},  # {comment}\n" for argument, comment in zip(arguments, comments, strict=True))
        call = f"{binding.python_name}(\n{''.join(lines)})"
    start = call.index(_BLANK)
    return call, (start, start + len(_BLANK))
