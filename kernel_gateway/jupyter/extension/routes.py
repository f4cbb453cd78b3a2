"""What the panel can ask. No GET starts a program or wakes a session, except a download."""

import io
import json
import os
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import Annotated, BinaryIO

import anyio
import msgspec

from kernel_gateway.config.file import own_settings
from kernel_gateway.config.places import PROJECT_VARIABLE, config_folders, program
from kernel_gateway.control.client import Control
from kernel_gateway.control.connection import ControlError
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.jupyter.extension import pages
from kernel_gateway.jupyter.extension.handler import DownloadedFile, Query, Route
from kernel_gateway.system.terminal import command_line
from kernel_gateway.wire.chores import CHUNK_BYTES
from kernel_gateway.wire.files import WantedFile

_SESSION = r"sessions/(\w+)"
_SHORT_HANDLE = 10
_MAX_TOKENS_BYTES = 2**24
_Tokens = Annotated[list[Annotated[str, msgspec.Meta(max_length=100)]], msgspec.Meta(max_length=100_000)]
_NamedPieces = tuple[str, AsyncIterator[bytes]]


async def _overview(control: Control, _: Query) -> dict[str, object]:
    return {"sessions": await control.sessions(), "serve": _serve_command(control.launch, control.state_dir)}


@lru_cache(1)
def _serve_command(launch: GatewayOptions, state_dir: Path) -> str:
    """Returns a command that starts a gateway on this state folder, from any folder and with any environment."""
    variables = {PROJECT_VARIABLE: launch.project} if launch.project else {}
    if "state_dir" not in own_settings(launch.config_file).model_fields_set:
        variables["KERNEL_GATEWAY_STATE_DIR"] = str(state_dir)
    words = [*program(), "serve"]
    words += ["--config", launch.config] if launch.config else []
    for file in launch.servers:
        words += "--servers", file
    words += ["--allow-private-urls"] * launch.allow_private_urls + ["--no-sandbox"] * (not launch.sandbox)
    return command_line(words, variables)


async def _approvals(control: Control, _: Query) -> dict[str, object]:
    waiting, silent = await control.approvals_and_silence()
    return {"waiting": waiting, "silent": [gateway.pid for gateway in silent]}


async def _values(control: Control, _: Query, handle: str, body: BinaryIO) -> dict[str, str]:
    """Maps each token in the body to its value, or to itself if it has none that may be shown."""
    try:
        tokens = msgspec.json.decode(body.read(_MAX_TOKENS_BYTES), type=_Tokens)
    except msgspec.DecodeError as error:
        raise ControlError(f"The body must be a list of tokens: {error}.") from None
    separator = f"\n{secrets.token_hex(16)}\n"
    values = (await control.reveal(handle, separator.join(tokens))).split(separator)
    return dict(zip(tokens, values, strict=False))


@asynccontextmanager
async def _pieces_of(name: str, file: BinaryIO) -> AsyncIterator[_NamedPieces]:
    async def pieces() -> AsyncGenerator[bytes]:
        while piece := await anyio.to_thread.run_sync(file.read, CHUNK_BYTES):
            yield piece

    with file:
        async with aclosing(pieces()) as content:
            yield name, content


async def _notebook(control: Control, _: Query, handle: str) -> DownloadedFile:
    made = await control.notebook(handle)
    text = await anyio.to_thread.run_sync(lambda: json.dumps(made, indent=1, ensure_ascii=False))
    return DownloadedFile(_pieces_of(f"{handle[:_SHORT_HANDLE]}.ipynb", io.BytesIO(text.encode())))


async def _delivery(control: Control, query: Query, handle: str) -> DownloadedFile:
    return DownloadedFile(_pieces_of(*await control.open_delivery(handle, query.id)))


async def _download(control: Control, query: Query, handle: str) -> DownloadedFile:
    @asynccontextmanager
    async def content() -> AsyncIterator[_NamedPieces]:
        async with control.get(handle, WantedFile(id=query.id or "none")) as (file, pieces):
            yield file.name, pieces

    return DownloadedFile(content())


async def _upload(control: Control, query: Query, handle: str, body: BinaryIO) -> str:
    return await control.put(handle, query.name, body, os.fstat(body.fileno()).st_size)


async def _servers(control: Control, query: Query) -> dict[str, object]:
    """Lists the gateways that can be chosen, and the servers of the one that is. With none running, that is None."""
    gateways = await control.running_for(query.session)
    chosen = next((it for it in gateways if it.id == query.gateway), gateways[0] if gateways else None)
    return {
        "gateways": gateways[:1] if query.session else gateways,
        "chosen": chosen,
        "servers": await control.servers(query.session, gateway=chosen.id) if chosen else [],
        "is_outdated": chosen is not None and control.is_outdated(chosen, query.session),
        "default_config": str(config_folders()[0] / "config.toml"),
    }


async def _tools(control: Control, query: Query) -> object:
    if query.gateway is None:
        raise ControlError("Name the gateway whose tools are wanted.")
    return await control.tools(
        query.query, server=query.server, limit=query.limit, handle=query.session, gateway=query.gateway
    )


ROUTES = {
    "sessions": Route(get=_overview),
    "search": Route(get=lambda control, query: control.search(query.query)),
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
    f"{_SESSION}/upload": Route(post=_upload, takes_body=True),
    f"{_SESSION}/deliveries": Route(get=lambda control, _, handle: control.deliveries(handle)),
    f"{_SESSION}/delivery": Route(get=_delivery, is_masked=False),
    f"{_SESSION}/values": Route(post=_values, takes_body=True),
    f"{_SESSION}/notebook": Route(get=_notebook),
    f"{_SESSION}/interrupt": Route(post=lambda control, query, handle: control.interrupt(handle, query.cell)),
    f"{_SESSION}/fork": Route(post=lambda control, _, handle: control.fork_with_notice(handle)),
    f"{_SESSION}/rename": Route(post=lambda control, query, handle: control.rename(handle, query.title)),
    f"{_SESSION}/undelivered": Route(post=lambda control, _, handle: control.about_undelivered(handle)),
    f"{_SESSION}/close": Route(post=lambda control, _, handle: control.close(handle)),
    f"{_SESSION}/erase": Route(post=lambda control, _, handle: control.erase(handle)),
    "approvals": Route(get=_approvals, is_masked=False),
    r"approvals/([\w-]+)/approve": Route(post=lambda control, _, id: control.decide(id, approve=True)),
    r"approvals/([\w-]+)/remember": Route(post=lambda control, _, id: control.decide(id, approve=True, remember=True)),
    r"approvals/([\w-]+)/deny": Route(post=lambda control, _, id: control.decide(id, approve=False)),
    "servers": Route(get=_servers, post=lambda control, query: control.connect(query.session)),
    "tools": Route(get=_tools),
}
