"""What the panel can ask. No GET starts a program or wakes a session, except a download."""

import json
import shlex
from collections.abc import AsyncGenerator
from contextlib import aclosing

import anyio

from kernel_gateway.control.client import Control
from kernel_gateway.control.views import ServerView, ToolView
from kernel_gateway.jupyter.extension import pages
from kernel_gateway.jupyter.extension.handler import DownloadedFile, Query, Route

_SESSION = r"sessions/(\w+)"
_SHORT_HANDLE = 10


async def _overview(control: Control, _: Query) -> dict[str, object]:
    launch = control.launch
    serve = ["kernel-gateway", "serve", *(["--config", launch.config] if launch.config else [])]
    for file in launch.servers:
        serve += "--servers", file
    return {"sessions": await control.sessions(), "serve": shlex.join(serve)}


async def _notebook(control: Control, _: Query, handle: str) -> DownloadedFile:
    made = await control.notebook(handle)

    async def pieces() -> AsyncGenerator[bytes]:
        yield (await anyio.to_thread.run_sync(lambda: json.dumps(made, indent=1, ensure_ascii=False))).encode()

    return DownloadedFile(f"{handle[:_SHORT_HANDLE]}.ipynb", aclosing(pieces()))


async def _download(control: Control, query: Query, handle: str) -> DownloadedFile:
    return DownloadedFile(query.name, control.download(handle, query.id))


async def _servers(control: Control, query: Query) -> list[ServerView] | None:
    """Lists the upstream servers, or returns None if no gateway is running."""
    return await control.servers(await _if_awake(control, query.session)) if await control.gateways() else None


async def _tools(control: Control, query: Query) -> list[ToolView]:
    if not await control.gateways():
        return []
    handle = await _if_awake(control, query.session)
    return await control.tools(query.query, server=query.server, limit=query.limit, handle=handle)


async def _if_awake(control: Control, handle: str | None) -> str | None:
    return handle if handle and await control.is_awake(handle) else None


ROUTES = {
    "sessions": Route(get=_overview),
    f"{_SESSION}/cells": Route(get=pages.cells),
    f"{_SESSION}/calls": Route(get=pages.calls),
    f"{_SESSION}/variables": Route(
        get=lambda control, _, handle: control.variables(handle),
        post=lambda control, _, handle: control.variables(handle, wake=True),
    ),
    f"{_SESSION}/files": Route(
        get=lambda control, _, handle: control.files(handle),
        post=lambda control, _, handle: control.files(handle, wake=True),
    ),
    f"{_SESSION}/download": Route(get=_download, is_masked=False),
    f"{_SESSION}/notebook": Route(get=_notebook),
    f"{_SESSION}/interrupt": Route(post=lambda control, _, handle: control.interrupt(handle)),
    f"{_SESSION}/fork": Route(post=lambda control, _, handle: control.fork(handle)),
    f"{_SESSION}/rename": Route(post=lambda control, query, handle: control.rename(handle, query.title)),
    f"{_SESSION}/undelivered": Route(post=lambda control, _, handle: control.about_undelivered(handle)),
    f"{_SESSION}/close": Route(post=lambda control, _, handle: control.close(handle)),
    f"{_SESSION}/erase": Route(post=lambda control, _, handle: control.erase(handle)),
    "approvals": Route(get=lambda control, _: control.approvals(), is_masked=False),
    r"approvals/([\w-]+)/approve": Route(post=lambda control, _, id: control.decide(id, approve=True)),
    r"approvals/([\w-]+)/remember": Route(post=lambda control, _, id: control.decide(id, approve=True, remember=True)),
    r"approvals/([\w-]+)/deny": Route(post=lambda control, _, id: control.decide(id, approve=False)),
    "servers": Route(get=_servers, post=lambda control, _: control.servers()),
    "tools": Route(get=_tools),
}
