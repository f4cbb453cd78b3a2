"""What a gateway does for an operator, who may use any caller's session."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, assert_never
from weakref import WeakKeyDictionary

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.control import history, requests
from kernel_gateway.control.connection import ControlConnection
from kernel_gateway.control.server import tool_views
from kernel_gateway.control.server.inspection import InspectionCache, assist
from kernel_gateway.control.server.operator_cell import OperatorCell, approval_view
from kernel_gateway.control.views import SessionState, SessionView
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.notebook import Mask, outputs
from kernel_gateway.journal.records import REVEAL, CellReply
from kernel_gateway.sessions.files.names import name_for
from kernel_gateway.sessions.notices.notice import fact
from kernel_gateway.sessions.output.masked import whole_excerpt
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.sessions.output.transcript import TextSoFar
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.context import LOCAL_CALLER, Decision


class RequestHandler:
    """Answers the requests that come to the control socket."""

    def __init__(self, gateway: Gateway, gateway_id: str) -> None:
        self._gateway = gateway
        self._id = gateway_id
        self._sessions = gateway.sessions
        self._approvals = gateway.approvals
        self._listings = InspectionCache()
        self._last_shown = WeakKeyDictionary[Session, tuple[int, str]]()

    async def serve(self, request: requests.ControlRequest, connection: ControlConnection) -> None:
        match request:
            case requests.Execute():
                await OperatorCell(self._gateway, self._session(request), request, connection).run()
            case requests.Stay():
                await connection.receive()
            case requests.Download():
                async with self._session(request).files.get(request.wanted) as (contents, file):
                    await connection.answer(requests.Downloaded(name_for(contents), contents.left_out))
                    await connection.send_file(file)
                    await connection.receive()  # the client has saved it
            case requests.Upload():
                session = self._session(request)
                name = await session.files.put(request.name, connection.receive_file(), request.size)
                self._listings.expire(session)
                await connection.answer(name)
            case _:
                await connection.answer(await self._answer(request))

    async def _answer(self, request: requests.Query) -> Any:
        match request:
            case requests.ListSessions(handle=handle):
                waiting = {approval.session.handle for approval in self._approvals.pending()}
                await self._sessions.update_titles()
                wanted = (session for session in self._sessions.awake() if handle in (None, session.handle))
                return [self._view(session, session.handle in waiting) for session in wanted]
            case requests.NewSession():
                return self._sessions.new().handle
            case requests.Reload():
                return self._gateway.operators.reload(request.variables)
            case requests.ListApprovals():
                return list(map(approval_view, self._approvals.pending()))
            case requests.Decide():
                return self._approvals.decide(
                    request.id, Decision.of(approve=request.approve, remember=request.remember)
                )
            case requests.ListServers():
                return tool_views.servers(self._gateway, request.caller or LOCAL_CALLER)
            case requests.FindTools():
                return await tool_views.find(self._gateway.broker, request.caller or LOCAL_CALLER, request)
            case requests.Interrupt():
                session = self._session(request)
                is_that_cell = session.activity is not None and request.cell in (None, session.activity.cells)
                return is_that_cell and session.interrupt(fact("A person interrupted the cell."))
            case requests.Fork():
                return await self._session(request).fork()
            case requests.Close():
                session = self._session(request)
                await (session.erase() if request.erase else session.close())
                return None
            case requests.Restart():
                return await self._session(request).reset_unless_agents()
            case requests.ListUndelivered():
                return await self._session(request).files.about_undelivered()
            case requests.Release():
                held = [session for session in self._sessions.awake() if session.handle == request.handle]
                return not held or await held[0].hand_over()
            case requests.Rename():
                return await self._session(request).title(request.title)
            case requests.ReadCells():
                return await self._cells(self._session(request), request)
            case requests.ReadCalls():
                return await _read(self._session(request), partial(history.calls, request=request))
            case requests.ReadDeliveries():
                return await _read(self._session(request), history.deliveries)
            case requests.Reveal():
                return await _reveal(self._session(request), request.text)
            case requests.ReadNotebook():
                return await _read(self._session(request), history.as_notebook)
            case requests.ListVariables() | requests.ListFiles():
                return await self._listings.listing(self._session(request), request)
            case requests.Complete() | requests.Inspect():
                return await assist(self._session(request), request)
            case _:
                assert_never(request)

    def _session(self, request: requests.SessionRequest) -> Session:
        return self._sessions.get(request.handle, caller=None)

    def _view(self, session: Session, is_waiting: bool) -> SessionView:
        activity = session.activity
        assert activity is not None
        state: SessionState = "waiting" if is_waiting else "running" if activity.is_running else "idle"
        last_used = time.time() - (0 if activity.is_running else anyio.current_time() - session.last_used)
        return SessionView(
            session.handle,
            state,
            activity.cells,
            last_used,
            session.created,
            session.caller,
            activity.memory,
            self._id,
            str(session.path),
            title=activity.title,
            name=session.name,
            inherited=session.inherited,
            is_fork=session.is_fork,
        )

    async def _cells(self, session: Session, request: requests.ReadCells) -> msgspec.Raw:
        """Returns some of a session's cells, with the output so far of one that is running."""
        activity, so_far = session.activity, session.output_so_far()

        def read(journal: Journal, redactor: Redactor) -> msgspec.Raw:
            window = history.cells(journal, redactor.mask, request.after, request.limit)
            last = window.items[-1] if window.items else None
            if activity and last and last.status == "unfinished" and last.number >= activity.cells:
                shown = []
                if last.number == activity.cells:
                    text, code, images, lines = so_far or (TextSoFar(""), "", (), ())
                    masked = self._so_far(session, text, code, redactor)
                    reply = CellReply("ok", "kept", masked, images=images, image_lines=lines)
                    shown = list(outputs(last.number, reply))
                window.items[-1] = replace(last, status="running", outputs=shown)
            return _encoded(window)

        return await session.read_record(read)

    def _so_far(self, session: Session, text: TextSoFar, code: str, redactor: Redactor) -> str:
        """Masks a running cell's text whole, since a heading says what later rows hold; but only when it has grown."""
        digest, shown = self._last_shown.get(session, (None, ""))
        if digest != hash(text):
            settled = redactor.showable(text, code)
            shown = whole_excerpt(settled, self._gateway.settings.limits.output_chars, redactor.show)
            self._last_shown[session] = hash(text), shown
        return shown


async def _reveal(session: Session, text: str) -> str:
    if (revealed := await session.reveal(text)).count:
        await session.cells.audit(None, REVEAL, {"values": revealed.count}, "shown")
    return revealed.text


async def _read(session: Session, read: Callable[[Journal, Mask], object]) -> msgspec.Raw:
    return await session.read_record(lambda journal, redactor: _encoded(read(journal, redactor.mask)))


def _encoded(answer: object) -> msgspec.Raw:
    """Encodes an answer in the thread that made it, since a large one would hold up the event loop."""
    return msgspec.Raw(msgspec.json.encode(answer))
