"""What a gateway does for an operator, who may use any caller's session."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, assert_never
from weakref import WeakKeyDictionary

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.control import record, requests
from kernel_gateway.control.connection import Connection
from kernel_gateway.control.views import CellView, SessionState, SessionView, Window
from kernel_gateway.gateway import Gateway
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.notebook import Mask, notebook, outputs
from kernel_gateway.journal.records import CellReply
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.server.control import toolbox
from kernel_gateway.server.control.feed import Feed, approval_view
from kernel_gateway.server.control.glances import Glances, download
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.output.masked import whole_excerpt
from kernel_gateway.sessions.output.stream import Redactor
from kernel_gateway.sessions.session import Session
from kernel_gateway.tools.context import LOCAL_CALLER


class Office:
    def __init__(self, gateway: Gateway, gateway_id: str) -> None:
        self._gateway = gateway
        self._id = gateway_id
        self._sessions = gateway.sessions
        self._questions = gateway.sessions.services.operators.questions
        self._glances = Glances()
        self._last_shown = WeakKeyDictionary[Cell, tuple[int, str]]()

    async def serve(self, request: requests.ControlRequest, connection: Connection) -> None:
        match request:
            case requests.Execute():
                await Feed(self._gateway, self._session(request), request, connection).run()
            case requests.Stay():
                await connection.receive()
            case requests.Download():
                await download(self._session(request), request.id, connection)
            case _:
                await connection.answer(await self._answer(request))

    async def _answer(self, request: requests.Query) -> Any:
        match request:
            case requests.ListSessions():
                waiting = {question.session.handle for question in self._questions.values()}
                return [self._view(session, session.handle in waiting) for session in self._sessions.awake()]
            case requests.NewSession():
                return self._sessions.new().handle
            case requests.ListApprovals():
                return [approval_view(each) for each in self._questions.values() if not each.answered.is_set()]
            case requests.Decide():
                return request.id in self._questions and self._questions[request.id].answer(request.approve)
            case requests.ListServers():
                return toolbox.servers(self._gateway)
            case requests.FindTools():
                caller = self._sessions.get(request.handle, caller=None).header.caller if request.handle else None
                return await toolbox.find(self._gateway.broker, caller or LOCAL_CALLER, request)
            case requests.Interrupt():
                live = self._session(request).awake
                if cell := live and live.running:
                    cell.stop("A person interrupted the cell.")
                return bool(cell)
            case requests.Fork():
                return await self._session(request).fork()
            case requests.Close():
                session = self._session(request)
                return await (session.erase() if request.erase else session.close())
            case requests.Release():
                for session in self._sessions.awake():
                    if session.handle == request.handle:
                        await session.hand_over()
                return None
            case requests.ReadCells():
                return await self._cells(self._session(request), request)
            case requests.ReadCalls(after=after, limit=limit):
                return await _read(self._session(request), partial(record.calls, after=after, limit=limit))
            case requests.ReadNotebook():
                return await _read(self._session(request), notebook)
            case requests.ListVariables() | requests.ListFiles():
                return await self._glances.listing(self._session(request), request)
            case requests.Complete() | requests.Inspect():
                return await self._glances.assist(self._session(request), request)
            case _:
                assert_never(request)

    def _session(self, request: requests.SessionRequest) -> Session:
        return self._sessions.get(request.handle, caller=None)

    def _view(self, session: Session, is_waiting: bool) -> SessionView:
        header, live = session.header, session.awake
        assert live is not None
        state: SessionState = "waiting" if is_waiting else "running" if live.running else "idle"
        last_used = time.time() - (0 if live.running else anyio.current_time() - session.last_used)
        folder = str(session.folder.path)
        return SessionView(
            header.handle,
            state,
            live.cells,
            last_used,
            header.created,
            header.caller,
            live.kernels.memory,
            self._id,
            folder,
        )

    async def _cells(self, session: Session, request: requests.ReadCells) -> msgspec.Raw:
        recorder = await session.memory()
        cell = session.awake and session.awake.running
        text, images = (cell.outputs.transcript.so_far(), cell.outputs.images.images) if cell else ("", ())
        begun = recorder.cells

        def read(journal: Journal, mask: Mask) -> Window[CellView]:
            window = record.cells(journal, mask, request.after, request.limit)
            if window.items and (last := window.items[-1]).status == "unfinished" and last.number >= begun:
                shown = self._so_far(cell, text, recorder.vault) if cell else ""
                so_far = (
                    outputs(last.number, CellReply("ok", "kept", shown, images=images)) if last.number == begun else ()
                )
                window.items[-1] = replace(last, status="running", outputs=list(so_far))
            return window

        return await _read(session, read)

    def _so_far(self, cell: Cell, text: str, vault: Vault) -> str:
        """Masked whole, since a table's heading says what its last rows hold; but not again until there is more."""
        digest, shown = self._last_shown.get(cell, (None, ""))
        if digest != hash(text):
            settled = text[: Redactor(vault, reveals=False).settled(text)]
            shown = whole_excerpt(settled, self._gateway.settings.limits.output_chars, vault.mask_output)
            self._last_shown[cell] = hash(text), shown
        return shown


async def _read(session: Session, read: Callable[[Journal, Mask], object]) -> msgspec.Raw:
    """With the session's own vault, so that any new token is on record before it is shown."""
    recorder = await session.memory()

    def work() -> bytes:
        with session.folder.read() as journal:
            return msgspec.json.encode(read(journal, recorder.vault.mask))

    made = await anyio.to_thread.run_sync(work)
    recorder.commit()
    return msgspec.Raw(made)
