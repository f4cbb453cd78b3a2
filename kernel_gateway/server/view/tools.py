"""The tools that only the view calls: who may call them, and what each does."""

import logging
import secrets
from contextlib import suppress
from typing import Any

import anyio
import msgspec
from mcp_types import Annotations, CallToolResult, TextContent, Tool, ToolAnnotations

from kernel_gateway.config.view import Ability
from kernel_gateway.errors import CallError, GatewayError, SessionError
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal.real_values import reveal
from kernel_gateway.journal.session_folder import UnknownSessionError
from kernel_gateway.server.caller import Caller, Context
from kernel_gateway.server.open_cell import OpenCell
from kernel_gateway.server.results import failure
from kernel_gateway.server.view import cells, requests
from kernel_gateway.server.view.cells import FoundCell, audit
from kernel_gateway.server.view.files import ViewFiles
from kernel_gateway.server.view.page import Page
from kernel_gateway.server.view.requests import REQUESTS
from kernel_gateway.server.view.unanswered import Sent, UnansweredCells
from kernel_gateway.sessions.cell_arguments import ExecuteCode
from kernel_gateway.sessions.notices.wording import STOPPED_IN_VIEW
from kernel_gateway.sessions.session import Session

logger = logging.getLogger(__name__)

_NO_KEY = (
    "Only the view in the chat can call this tool, with the key that it was loaded with. Nothing was done. If you are "
    "looking at the view, reconnect this server so that it is loaded again."
)
_FOR_THE_PERSON = Annotations(audience=["user"])


class ViewTools:
    """Answers one caller's views."""

    def __init__(self, gateway: Gateway, caller: Caller) -> None:
        self.page = Page(gateway.settings.state_dir, caller.name)
        self._gateway = gateway
        self._caller = caller
        self._files = ViewFiles(gateway.settings, caller.name)
        self.unanswered = UnansweredCells()

    def added_to(self, tools: list[Tool]) -> list[Tool]:
        """Returns the model's tools with the view attached to `execute_code`, and then the view's own."""
        attached = {"ui": {"resourceUri": self.page.uri}}
        return [
            *(
                tool.model_copy(update={"meta": {**(tool.meta or {}), **attached}})
                if tool.name == "execute_code"
                else tool
                for tool in tools
            ),
            *(_listed(request) for request in REQUESTS.values() if self._allows(request.needs)),
        ]

    def note(self, cell: OpenCell, arguments: ExecuteCode, ctx: Context) -> None:
        """Lets a view find a cell that has not been answered yet."""
        self.unanswered.add(cell, Sent(arguments.code, arguments.session, self._caller.connection_id(ctx)))

    def has(self, tool: str) -> bool:
        return tool in REQUESTS

    async def call(self, ctx: Context, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        """Answers with JSON as text, the one part of a result that every host passes on."""
        started = anyio.current_time()
        try:
            answer = await self._answer(ctx, await self._admitted(ctx, tool, arguments))
            text = msgspec.json.encode(answer).decode()
            result = CallToolResult(content=[TextContent(text=text, annotations=_FOR_THE_PERSON)])
        except UnknownSessionError:
            result = failure(SessionError("This cell's session was closed, erased or has expired."))
        except GatewayError as error:
            result = failure(error)
        self._caller.replying(ctx, tool, result, anyio.current_time() - started)
        return result

    async def _admitted(self, ctx: Context, tool: str, arguments: dict[str, Any]) -> requests.Request:
        if not self.page.has_key(arguments.get("key")):
            await self._note_refusal(ctx, tool, arguments.get("session"), "it lacked the view's key")
            raise CallError(_NO_KEY)
        if not self._allows(needs := REQUESTS[tool].needs):
            await self._note_refusal(ctx, tool, arguments.get("session"), f"view.{needs} is off")
            raise CallError(f"This is turned off (view.{needs}).")
        try:
            return msgspec.convert(arguments, REQUESTS[tool])
        except (msgspec.ValidationError, UnicodeError) as error:
            raise CallError(f"{tool}: {error}"[:500]) from None

    async def _note_refusal(self, ctx: Context, tool: str, handle: object, reason: str) -> None:
        """Logs a refused call, and puts it in the audit log of the caller's session that it names, if there is one."""
        logger.warning("Refused a call of %s by caller '%s': %s", tool, self._caller.name, reason)
        with suppress(GatewayError):
            if isinstance(handle, str):
                await audit(self._caller.session(ctx, handle, create=False), tool, None, {"reason": reason}, "refused")

    def _allows(self, ability: Ability | None) -> bool:
        settings = self._gateway.settings
        return ability is None or settings.view.allows(ability, settings.pii)

    async def _answer(self, ctx: Context, request: requests.Request) -> object:
        if isinstance(request, requests.AboutSent):
            if (cell := self._find(ctx, request)) is None:
                return None
            return await (self._show(cell, request) if isinstance(request, requests.ShowCell) else _stop(cell))
        assert isinstance(request, requests.AboutCell)
        session = self._caller.session(ctx, request.session, create=False)
        match request:
            case requests.ListCalls():
                return await cells.calls(session, request.cell)
            case requests.ShowValues():
                return await _values(session, request)
            case requests.RevealText():
                return await self._reveal(session, request)
            case requests.Download():
                return await self._files.download(session, request)
            case requests.Upload():
                self._caller.admit_file(len(request.data))
                return await self._files.upload(session, request)
        raise AssertionError(request.tool)

    def _find(self, ctx: Context, request: requests.AboutSent) -> FoundCell | None:
        """Returns None if the cell is named by the arguments that sent it, and cannot be told by those."""
        if request.cell is not None and request.session is not None:
            session = self._caller.session(ctx, request.session, create=False)
            run = next((run for run in session.cells.queue if request.cell in (run.number, run.promised)), None)
            return FoundCell(session, (run and run.number) or request.cell, run)
        if request.code is None:
            raise SessionError("Name the cell by `session` and `cell`, or by `code`.")
        arguments = ExecuteCode.of(request.tool, {"code": request.code, "session": request.session})
        sent = Sent(arguments.code, arguments.session, self._caller.connection_id(ctx))
        if cell := self.unanswered.find(request.view, sent):
            return FoundCell(cell.session, cell.run.number or cell.run.promised, cell.run)
        return None

    async def _show(self, cell: FoundCell, request: requests.ShowCell) -> object:
        shown = await cells.shown(cell)
        return msgspec.structs.asdict(shown) | {
            "session": cell.session.handle,
            "cell": cell.number,
            "images_id": shown.images_id,
            "images": None if shown.images_id == request.images_id else shown.images,
            "tools": [tool for tool, each in REQUESTS.items() if self._allows(each.needs)],
            "uploads": {"bytes": self._files.upload_bytes, "for_larger": self._files.for_larger(cell.session)},
        }

    async def _reveal(self, session: Session, request: requests.RevealText) -> object:
        gateway = self._gateway
        revealed = await anyio.to_thread.run_sync(
            reveal, gateway.store, self._caller.name, request.text, gateway.credentials
        )
        await audit(session, request.tool, request.cell, {"values": revealed.count}, "shown")
        return {"text": revealed.text, "notices": revealed.notices}


async def _stop(cell: FoundCell) -> bool:
    """Stops that cell and no other. Returns False if it has ended."""
    session, number, run = cell
    if run is None:
        return False
    if run.number is None:
        await run.cancel()
    elif not session.interrupt(STOPPED_IN_VIEW):
        return False
    await audit(session, requests.StopCell.tool, number, {}, "stopped")
    return True


async def _values(session: Session, request: requests.ShowValues) -> dict[str, str]:
    """Returns the value of each token that the session knows, once that is on record."""
    tokens, between = list(dict.fromkeys(request.tokens)), f"\n{secrets.token_hex(16)}\n"
    values = (await session.reveal(between.join(tokens))).text.split(between)
    known = {token: value for token, value in zip(tokens, values, strict=False) if value != token}
    await audit(session, request.tool, request.cell, {"values": len(known)}, "shown")
    return known


def _listed(request: type[requests.Request]) -> Tool:
    (_,), schemas = msgspec.json.schema_components([request])
    schema = schemas[request.__name__]
    return Tool(
        name=request.tool,
        description=f"{schema.pop('description')} Only for the view in the chat: a model's call is refused.",
        input_schema=schema,
        annotations=ToolAnnotations(
            read_only_hint=request not in (requests.StopCell, requests.Upload), destructive_hint=False
        ),
        _meta={"ui": {"visibility": ["app"]}},
    )
