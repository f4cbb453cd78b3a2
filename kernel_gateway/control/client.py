"""Everything that an operator can do, over all the gateways and stored sessions of one state folder."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, BinaryIO, Self

import anyio
from msgspec.structs import replace

from kernel_gateway.control import requests
from kernel_gateway.control.connection import LOST, ControlConnection, ControlError, NoAnswerError, ask, requested
from kernel_gateway.control.directory import GatewayAddress
from kernel_gateway.control.gateways import Gateways
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.stored import StoredSessions
from kernel_gateway.control.views import (
    ApprovalView,
    CallView,
    CellView,
    DeliveryView,
    FileView,
    GatewayView,
    Listing,
    ServerView,
    SessionView,
    ToolView,
    VariableView,
    Window,
)
from kernel_gateway.errors import SessionError
from kernel_gateway.journal.notebook import Node
from kernel_gateway.journal.records import CellRequest
from kernel_gateway.journal.session_folder import UnknownSessionError
from kernel_gateway.wire.chores import Completions
from kernel_gateway.wire.files import WantedFile

_in_thread = anyio.to_thread.run_sync


class Control:
    """An operator's client for the sessions of one state folder.

    Any method may raise a GatewayError, whose message is for the person.

    Where a hibernated session's kernel is needed, it is woken in a gateway with the options that it last ran under. If
    there is none, a standby is started, which ends with `aclose` or with this process.
    """

    def __init__(self, launch: GatewayOptions | None = None) -> None:
        self.launch = launch or GatewayOptions.from_environment()
        self._stored = StoredSessions(self.launch)
        self._gateways = Gateways(self._stored.store.root)
        self.store = self._stored.store
        self.state_dir = self._stored.store.root.parent

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._gateways.aclose()

    async def gateways(self) -> list[GatewayView]:
        return [address.gateway for address, _ in (await self._gateways.awake()).given]

    async def sessions(self) -> list[SessionView]:
        """Returns all sessions, awake or stored, the most recently used first."""
        answers, silent = await self._gateways.awake()
        views = {view.handle: view for view in await _in_thread(self._stored.sessions)}
        views |= {view.handle: view for _, awake in answers for view in awake}
        for view in list(views.values()) if silent else ():
            if view.state == "hibernated" and self._stored.is_held(view.handle):
                views[view.handle] = replace(view, state="silent")
        return sorted(views.values(), key=lambda view: -view.last_used)

    async def search(self, query: str) -> dict[str, str]:
        """Finds the sessions that have every word in their title, masked code or tools.

        Returns for each handle a line that matched, or nothing if the title was enough.
        """
        return await _in_thread(self._stored.search, query)

    async def sweep(self) -> None:
        """Erases expired sessions, as a running gateway does from time to time."""
        await _in_thread(self._stored.store.sweep_old)

    async def is_awake(self, handle: str) -> bool:
        return await self._readable_in(handle) is not None

    async def gateway_for(self, handle: str) -> GatewayView:
        """Returns the gateway that has the session or would wake it, starting a standby if there is none."""
        return (await self._waker(handle)).gateway

    async def new(self) -> str:
        """Starts a session in a gateway with this client's own options, and returns its handle."""
        handle: str = await ask(await self._launched_as(self.launch), requests.NewSession(), str)
        return handle

    async def interrupt(self, handle: str, cell: int | None = None) -> bool:
        """Interrupts the session's running cell, or only the one with that number. Returns False if there was none."""
        holder = await self._holder(handle)
        return holder is not None and bool(await ask(holder, requests.Interrupt(handle, cell), bool))

    def is_open(self, handle: str) -> bool:
        """Tells whether a session exists and has not been closed."""
        try:
            return not self.store.find(handle)[1].closed
        except UnknownSessionError:
            return False

    async def restart(self, handle: str) -> bool:
        """Clears a session's variables, and keeps its files and packages. Returns False if they are an agent's."""
        return bool(await ask(await self._waker(handle), requests.Restart(handle), bool))

    async def fork(self, handle: str) -> str:
        return (await self.fork_with_notice(handle))[0]

    async def fork_with_notice(self, handle: str) -> tuple[str, str]:
        """Copies a session. Returns the new handle, and a notice of any files that could not be copied."""
        forked: tuple[str, str] = await ask(await self._waker(handle), requests.Fork(handle), tuple[str, str])
        return forked

    async def rename(self, handle: str, title: str) -> str:
        """Changes a session's title, and returns it as it is stored: masked and short. An empty one resets it."""
        if holder := await self._holder(handle):
            stored: str = await ask(holder, requests.Rename(handle, title), str)
            return stored
        return await _in_thread(self._stored.rename, handle, title)

    async def about_undelivered(self, handle: str) -> str:
        """Returns a sentence that names the files that closing a session would lose, or nothing if there are none."""
        if await self._holder(handle) is None and self._stored.store.folder(handle).files_location() is None:
            return ""
        sentence: str = await ask(await self._waker(handle), requests.ListUndelivered(handle), str)
        return sentence

    async def close(self, handle: str) -> None:
        """Closes a session. Its workspace and variables go; its record stays."""
        if holder := await self._holder(handle):
            await ask(holder, requests.Close(handle), None)
        else:
            await _in_thread(self._stored.close, handle)

    async def erase(self, handle: str) -> None:
        if holder := await self._awake_in(handle):
            await ask(holder, requests.Close(handle, erase=True), None)
        else:
            await _in_thread(self._stored.erase, handle)

    async def cells(self, handle: str, after: int | None = None, limit: int = 50) -> Window[CellView]:
        """Returns the cells after that number, or without one the latest. A running cell has its output so far."""
        if holder := await self._readable_in(handle):
            window: Window[CellView] = await ask(holder, requests.ReadCells(handle, after, limit), Window[CellView])
            return window
        return await _in_thread(self._stored.cells, handle, after, limit)

    async def whole_cell(self, handle: str, number: int) -> CellView:
        """Returns one cell with all the output that is kept of it, where `cells` cuts that as the model's reply was."""
        window = await self.cells(handle, max(0, number - 1), 1)
        if not 0 < number <= window.total:
            raise ControlError(f"There is no cell {number}: this session has run {window.total}.")
        return await _in_thread(self._stored.with_whole_output, handle, window.items[0])

    async def calls(
        self, handle: str, after: int | None = None, limit: int = 200, *, joins_approvals: bool = False
    ) -> Window[CallView]:
        """Returns entries of the audit log. With `joins_approvals`, an approved call and its approval are one item."""
        request = requests.ReadCalls(handle, after, limit, joins_approvals)
        if holder := await self._readable_in(handle):
            window: Window[CallView] = await ask(holder, request, Window[CallView])
            return window
        return await _in_thread(self._stored.calls, request)

    async def deliveries(self, handle: str) -> Window[DeliveryView]:
        """Returns the latest files that a session's cells have delivered, oldest first."""
        if holder := await self._readable_in(handle):
            window: Window[DeliveryView] = await ask(holder, requests.ReadDeliveries(handle), Window[DeliveryView])
            return window
        return await _in_thread(self._stored.deliveries, handle)

    async def open_delivery(self, handle: str, delivery_id: str) -> tuple[str, BinaryIO]:
        """Returns the real name of a file that `deliveries` listed, and the file, for the caller to close."""
        return await _in_thread(self._stored.open_delivery, handle, delivery_id)

    async def reveal(self, handle: str, text: str) -> str:
        """Returns a text with a session's tokens as their values. It is for a person, and wakes no session.

        The audit log gets the number of values. If it cannot, none is returned.
        """
        if holder := await self._holder(handle, "no value is shown, since that could not be put in the audit log"):
            revealed: str = await ask(holder, requests.Reveal(handle, text), str)
            return revealed
        return await _in_thread(self._stored.reveal, handle, text)

    async def notebook(self, handle: str) -> Node:
        """Returns the session as a notebook, as `kernel-gateway notebook` writes it."""
        if holder := await self._readable_in(handle):
            made: Node = await ask(holder, requests.ReadNotebook(handle), Node)
            return made
        return await _in_thread(self._stored.notebook, handle)

    async def variables(self, handle: str, *, wake: bool = False) -> Listing[VariableView]:
        """Lists a session's variables. Never waits for a cell. Asking often is cheap, and keeps no session awake."""
        return await self._list(requests.ListVariables(handle), Listing[VariableView], wake)

    async def files(self, handle: str, *, wake: bool = False) -> Listing[FileView]:
        return await self._list(requests.ListFiles(handle), Listing[FileView], wake)

    @asynccontextmanager
    async def download(self, handle: str, file_id: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yields the bytes of a file that `files` listed, in pieces."""
        async with self.get(handle, WantedFile(id=file_id or "none")) as (_, pieces):
            yield pieces

    @asynccontextmanager
    async def get(
        self, handle: str, wanted: WantedFile
    ) -> AsyncIterator[tuple[requests.Downloaded, AsyncIterator[bytes]]]:
        """Yields a workspace file's name and its bytes, in pieces. A folder comes as a zip. It waits for no cell."""
        async with requested(await self._waker(handle), requests.Download(handle, wanted)) as connection:
            async with aclosing(connection.answers(requests.Downloaded)) as answers:
                downloaded = await anext(answers)
            yield downloaded, (pieces := connection.receive_file())
            with suppress(ControlError, *LOST):  # it then only counts as never delivered
                if await anext(pieces, None) is None:
                    await connection.send(requests.Answer())
                    await connection.receive()

    async def put(self, handle: str, name: str, file: BinaryIO, size: int | None) -> str:
        """Copies a file into a workspace, and returns the name that it got there. It waits for no cell."""
        async with requested(await self._waker(handle), requests.Upload(handle, name, size)) as connection:
            with suppress(*LOST):  # it was refused early, and the answer says why
                await connection.send_file(file)
            (stored,) = [each async for each in connection.answers(str)]
        return str(stored)

    @asynccontextmanager
    async def execute(
        self, handle: str, cell: CellRequest, *, reveal: bool = False
    ) -> AsyncIterator[ControlConnection]:
        """Runs an operator's cell, and yields the connection, whose answers are `Progress`."""
        await self._gateways.stay_in(address := await self._waker(handle))
        async with requested(address, requests.Execute(handle, cell, reveal)) as connection:
            yield connection

    async def complete(self, handle: str, code: str, cursor: int, *, reveal: bool = False) -> Completions:
        request = requests.Complete(handle, code, cursor, reveal)
        found: Completions = await ask(await self._waker(handle), request, Completions)
        return found

    async def inspect(self, handle: str, code: str, cursor: int, detail: int = 0, *, reveal: bool = False) -> str:
        """Returns help on the code at the cursor, or an empty string if there is nothing there."""
        text: str = await ask(await self._waker(handle), requests.Inspect(handle, code, cursor, detail, reveal), str)
        return text

    async def approvals(self) -> list[ApprovalView]:
        """Returns the calls that are waiting for approval, oldest first.

        Calling this at least once a minute tells the gateways that there is somebody to ask.
        """
        return (await self.approvals_and_silence())[0]

    async def approvals_and_silence(self) -> tuple[list[ApprovalView], list[GatewayView]]:
        """Returns what `approvals` does, and the gateways that did not answer, which may have more."""
        self._gateways.directory.note_watcher()
        found, silent = await self._gateways.ask_all(requests.ListApprovals(), list[ApprovalView])
        waiting = sorted((view for _, views in found for view in views), key=lambda view: view.asked)
        return waiting, [address.gateway for address in silent]

    async def decide(self, approval_id: str, *, approve: bool, remember: bool = False) -> None:
        """Answers a call. With `remember`, approving covers its tool for the rest of the session, where that can be."""
        decision = requests.Decide(approval_id, approve, remember)
        answers, silent = await self._gateways.ask_all(decision, bool, is_action=True)
        if any(took for _, took in answers):
            return
        if silent:
            raise NoAnswerError(silent, "the outcome is unknown. It may act on your answer when it goes on")
        raise ControlError("That call is not waiting: it was answered, ran out of time, or its cell was stopped.")

    async def running_for(self, handle: str | None) -> list[GatewayView]:
        """Returns the running gateways that have a session or would wake it, or with no handle all. The best is first.

        It starts none, and raises NoAnswerError in place of saying that there is none while one is silent.
        """
        if handle is not None and (holder := await self._awake_in(handle, "its servers are unknown")):
            return [holder.gateway]
        answers, silent = await self._gateways.awake()
        launch, home = (self.launch, None) if handle is None else self._home(handle)
        wanted = (launch, replace(launch, sandbox=True))
        running = [it.gateway for it, _ in answers if handle is None or it.gateway.launch in wanted]
        if not running and (silent := [it for it in silent if handle is None or it.gateway.launch in wanted]):
            raise NoAnswerError(silent, "its servers are unknown")
        return sorted(running, key=lambda it: (it.standby, it.id != home, it.launch not in wanted))

    async def connect(self, handle: str | None = None) -> None:
        """Starts a standby for a session, or else with this client's options, unless a running gateway will do.

        Those of its own standbys that are outdated are replaced.
        """
        for gateway in (running := await self.running_for(handle)):
            await self._gateways.renew(gateway, self._current(gateway.launch, handle))
        if not running:
            await self._launched_as(self._home(handle)[0] if handle else self.launch.with_users_config())

    def is_outdated(self, gateway: GatewayView, handle: str | None = None) -> bool:
        """Tells whether a gateway is a standby of this client's, whose servers have since been changed in its files."""
        return self._gateways.is_outdated(gateway, self._current(gateway.launch, handle))

    async def servers(self, handle: str | None = None, *, gateway: str | None = None) -> list[ServerView]:
        """Lists the servers of that session's gateway, or of the gateway with that id, for the session's caller.

        With neither it asks a running gateway, or else starts one with this client's options.
        """
        request = requests.ListServers(self._caller(handle))
        views: list[ServerView] = await ask(await self._any(handle, gateway), request, list[ServerView])
        return views

    async def tools(
        self,
        query: str = "",
        *,
        server: str | None = None,
        limit: int = 30,
        handle: str | None = None,
        gateway: str | None = None,
    ) -> list[ToolView]:
        """Returns the tools that match a query, best first; with no query, in their servers' order."""
        request = requests.FindTools(query, server, limit, self._caller(handle))
        views: list[ToolView] = await ask(await self._any(handle, gateway), request, list[ToolView])
        return views

    async def _list(self, request: requests.ListVariables | requests.ListFiles, kind: Any, wake: bool) -> Listing[Any]:
        address = await (self._waker(request.handle) if wake else self._holder(request.handle, "nothing can be listed"))
        return await ask(address, request, kind) if address else Listing("hibernated")

    async def _awake_in(self, handle: str, otherwise: str = "nothing was done") -> GatewayAddress | None:
        """Returns the gateway that has a session awake. Raises NoAnswerError if that is a silent one."""
        answers, silent = await self._gateways.awake(handle)
        holder: GatewayAddress | None = next((address for address, views in answers if views), None)
        if holder is None and silent and self._stored.is_held(handle):
            raise NoAnswerError(silent, otherwise)
        return holder

    async def _readable_in(self, handle: str) -> GatewayAddress | None:
        """Returns the gateway that has a session awake, if it answers. The record can be read without it."""
        with suppress(NoAnswerError):
            return await self._awake_in(handle)
        return None

    async def _holder(self, handle: str, otherwise: str = "nothing was done") -> GatewayAddress | None:
        if (holder := await self._awake_in(handle, otherwise)) is None:
            self._stored.store.look_up(handle)
        return holder

    async def _waker(self, handle: str) -> GatewayAddress:
        if holder := await self._awake_in(handle):
            return holder
        if self._stored.store.look_up(handle)[1].closed:
            raise SessionError("That session was closed, so only its record is left.")
        return await self._launched_as(*self._home(handle))

    async def _any(self, handle: str | None, gateway: str | None) -> GatewayAddress:
        if gateway is None and handle is not None:
            return await self._waker(handle)
        running = [address for address, _ in (await self._gateways.awake()).given]
        if gateway is not None and not (running := [each for each in running if each.gateway.id == gateway]):
            raise ControlError("That gateway has ended, or does not answer.")
        best = min(running, key=lambda each: (each.gateway.standby, each.gateway.launch != self.launch), default=None)
        return best or await self._launched_as(self.launch)

    def _home(self, handle: str) -> tuple[GatewayOptions, str | None]:
        """Returns the options that a session last ran under, and the id of that gateway."""
        home = self._stored.home(handle)
        return (home.launch, home.id) if home else (self.launch, None)

    def _caller(self, handle: str | None) -> str | None:
        return self._stored.store.look_up(handle)[1].caller if handle else None

    def _current(self, launch: GatewayOptions, handle: str | None) -> GatewayOptions:
        """Returns the options for a standby's successor. A session keeps its own, so that it keeps its policy."""
        return launch if handle else launch.with_users_config()

    async def _launched_as(self, launch: GatewayOptions, prefer: str | None = None) -> GatewayAddress:
        return await self._gateways.launched_as(launch, may_start_unconfined=not self.launch.sandbox, prefer=prefer)
