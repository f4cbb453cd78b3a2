"""A notebook's dealings with a session: which one it is in, the magics that change that, and its cells."""

import re
import secrets
from functools import cached_property
from typing import Any

from kernel_gateway.control.client import Control
from kernel_gateway.control.connection import ControlConnection, ControlError
from kernel_gateway.control.views import (
    Asked,
    CellView,
    Finished,
    Progress,
    Prompted,
    Queued,
    Shown,
    Withdrawn,
    typed_answer,
)
from kernel_gateway.errors import GatewayError
from kernel_gateway.journal.notebook import RECORDED, about_unrepeated, may_repeat_calls, source_of
from kernel_gateway.journal.records import CellRequest
from kernel_gateway.journal.sanitize import safe_output
from kernel_gateway.jupyter.attach import files
from kernel_gateway.jupyter.attach.frontend import Frontend
from kernel_gateway.jupyter.attach.history import InputHistory
from kernel_gateway.jupyter.attach.magics import Magic, language_of, parts_of
from kernel_gateway.jupyter.attach.memory import NotebookMemory, Origin
from kernel_gateway.jupyter.attach.questions import Questions
from kernel_gateway.wire.cells import NotebookCell

_DEBUG = re.compile(r"\s*%debug(?: +--mine)?\s*")
_LEAVING = ("q", "quit", "exit", "c", "cont", "continue")
_MAX_HANDLE_CHARS = 100


class AttachedSession:
    """The session that a notebook's cells run in: the one that it attached to, or else one of its own."""

    def __init__(self, origin: Origin, history: InputHistory) -> None:
        self.reveals = False
        self.running: ControlConnection | None = None  # once its request has been sent
        self._origin = origin
        self._history = history
        self._id = secrets.token_hex(8)  # stands for this run of the notebook's kernel
        self._first_cell: str | None = None
        self._checked: set[str] = set()  # the sessions that this process has made ready
        self._news: list[str] = []  # for the next cell's output
        self._has_explained_saving = False

    @cached_property
    def control(self) -> Control:
        return Control()

    @cached_property
    def _memory(self) -> NotebookMemory:
        return NotebookMemory(self.control.store, self._origin, self._first_cell)

    async def handle(self) -> str:
        """Returns the notebook's session. Its own one loses its variables the first time, as after any restart."""
        attached, own = self._memory.attached, self._memory.own
        if attached is not None:
            if attached not in self._checked:  # if this fails, "Run All" must not carry on in another session
                await self._resume(attached)
            return attached
        if own is None or (own not in self._checked and not await self._restart(own)):
            self._memory.note_own(own := await self.control.new())
        self._checked.add(own)
        return own

    async def run(self, cell: str, frontend: Frontend, cell_id: str | None) -> Finished | None:
        """Obeys a cell's magics and runs its code, as far as the first failure. Returns None if it had no code."""
        self._first_cell = self._first_cell or cell_id
        self._memory.note_cell(cell_id)
        parts, finished = list(parts_of(cell)), None
        try:
            while parts and (finished is None or finished.status == "ok"):
                if isinstance(part := parts.pop(0), Magic):
                    await self._obey(part, frontend)
                else:
                    finished = await self._code(part, frontend)
        finally:
            if any(isinstance(part, Magic) and _masks(part) for part in parts):  # a failure must not leave it revealed
                self.reveals = False
        return finished

    async def handles_from(self, start: str) -> list[str]:
        """Returns the handles of the open sessions that begin so, the most recently used first."""
        views = await self.control.sessions()
        return [view.handle for view in views if view.handle.startswith(start) and view.state != "closed"]

    async def confirm_repeat(self, tools: str, frontend: Frontend) -> None:
        """Raises ControlError unless the person wants an exported cell to call these tools again."""
        if may_repeat_calls():
            return
        question = f"When this cell was recorded, it called {tools}.\nRun it again, with real calls? [y/N] "
        answer = frontend.prompt and await frontend.prompt(question)
        if not typed_answer(answer or "")["approve"]:
            raise ControlError(about_unrepeated(tools))

    async def _resume(self, handle: str) -> None:
        try:
            await self.control.gateway_for(handle)
        except GatewayError as error:
            raise ControlError(
                f"No cell is run, because %attach failed for {handle}. {error} %attach another session, or %detach."
            ) from None
        self._checked.add(handle)
        self._news.append(f"This notebook is still attached to {handle}, masked.")

    async def _restart(self, handle: str) -> bool:
        """Clears the variables of the notebook's own session. Returns False if that session is gone."""
        if not self.control.is_open(handle):
            self._news.append("This notebook's last session was closed or has expired, so it has a new one.")
            return False
        if not await self.control.restart(handle):
            self._news.append("An agent has worked in this notebook's session, so its variables were kept.")
        return True

    async def _obey(self, magic: Magic, frontend: Frontend) -> None:
        argument = magic.argument.partition("#")[0].strip()
        match magic.name:
            case "attach":
                frontend.say(await self._attach(argument.strip("'\".…")))
            case "put" | "get":
                copy = files.put if magic.name == "put" else files.get
                frontend.say(await copy(self.control, await self._ready(frontend), magic.argument))
            case "output":
                _show(await self._record_of(argument, frontend), frontend)
            case "called":
                await self.confirm_repeat(argument or "tools", frontend)
            case "recorded":
                await self._skip(argument, magic.body, frontend)
            case _:
                frontend.say(self._switch(magic.name, argument))

    def _switch(self, magic: str, argument: str) -> str:
        self.reveals = magic == "reveal" and argument in ("", "on")
        if argument not in (("", "on", "off") if magic == "reveal" else ("",)):
            raise ControlError(f"%{magic} does not take {argument!r}.")
        if magic == "detach":
            self._memory.note_attached(None)
            return "Detached. Cells now run in this notebook's own session, masked."
        if self.reveals:
            return (
                "Real values are shown from here on, and are saved in this notebook's file. The model and the "
                "session's record still get tokens. %mask ends this."
            )
        return "Output is masked."

    async def _attach(self, handle: str) -> str:
        if not handle:
            return self._about_attachment()
        self.reveals = False
        self._news.clear()
        self._memory.note_attached(handle := handle[:_MAX_HANDLE_CHARS])
        if not self.control.is_open(handle):
            self._memory.note_attached(handle := await self._whole(handle))
        gateway = await self.control.gateway_for(handle)
        self._checked.add(handle)
        unconfined = "" if gateway.launch.sandbox else " Its gateway has NO SANDBOX."
        return (
            f"Attached to {handle}. Cells run in its kernel and go on its record as yours.{unconfined}\n"
            "%reveal shows real values, and %debug looks into the agent's last exception."
        )

    def _about_attachment(self) -> str:
        attached, own = self._memory.attached, self._memory.own
        if attached is not None:
            return f"This notebook is attached to {attached}. %detach leaves it, and %attach HANDLE joins another."
        where = f"has a session of its own, {own}" if own else "will start a session of its own"
        return f"This notebook {where}. To join an agent's, type %attach and a space, and press Tab."

    async def _whole(self, start: str) -> str:
        """Returns the one handle that begins so, with or without its `s_`, or else what was given."""
        if len(handles := await self.handles_from(start if start.startswith("s") else f"s_{start}")) > 1:
            raise ControlError(f"Several sessions' handles begin with {start}. Type more of it, or press Tab.")
        return handles[0] if handles else start

    async def _ready(self, frontend: Frontend) -> str:
        handle = await self.handle()
        while self._news:
            frontend.say(self._news.pop(0), "stderr")
        return handle

    async def _record_of(self, number: str, frontend: Frontend) -> CellView:
        if not (number.isdecimal() and len(number) < _MAX_HANDLE_CHARS):
            raise ControlError("Give the number that the cell has in the session, as the panel shows it.")
        return await self.control.whole_cell(await self._ready(frontend), int(number))

    async def _skip(self, number: str, body: str, frontend: Frontend) -> None:
        """Shows what a `%%recorded` cell gave, if it is that cell of the session, in place of running it."""
        if self._memory.attached is not None:
            record = await self._record_of(number, frontend)
            if source_of(record.language, record.source).strip() == body.strip():
                _show(record, frontend)
        frontend.say(f"Not run again. To run it, tool calls included, delete its {RECORDED} line.", "stderr")

    async def _code(self, code: str, frontend: Frontend) -> Finished:
        finished = await self._cell(code, frontend)
        if finished.status == "ok" and _DEBUG.fullmatch(code):
            await self._debug(frontend)
        elif finished.status == "ok" and not self._has_explained_saving and files.saves_a_file(code):
            self._has_explained_saving = True
            frontend.say(files.ABOUT_SAVING, "stderr")
        return finished

    async def _debug(self, frontend: Frontend) -> None:
        if frontend.prompt is None:
            frontend.say("This front end has no prompt. Give one command a cell, such as: %debug where")
            return
        last = ""
        while (line := await frontend.prompt("ipdb> ")) is not None and line.strip() not in _LEAVING:
            if last := line.strip() or last:
                await self._cell(f"%debug {last}", frontend)

    async def _cell(self, code: str, frontend: Frontend) -> Finished:
        language, code = language_of(code)
        notebook = NotebookCell(self._id, self._history.count, self._history.for_code(code))
        request, finished, advice = CellRequest(code, language=language, notebook=notebook), None, None
        async with (
            self.control.execute(await self._ready(frontend), request, reveal=self.reveals) as connection,
            (questions := Questions(self.control, connection, frontend)).asking(),
        ):
            self.running = connection
            try:
                async for event in connection.answers(Progress):
                    match event:
                        case Queued():
                            frontend.say("Waiting for the session's running cell to end.", "stderr")
                        case Shown(kind, content):
                            frontend.publish(kind, safe_output(content))
                            if kind == "error":
                                advice = files.about_missing(code, content["evalue"] or "\n".join(content["traceback"]))
                        case Asked() | Prompted():
                            questions.add(event)
                        case Withdrawn():
                            await questions.withdraw(event)
                        case Finished():
                            finished = event
            finally:
                self.running = None
        if finished is None:
            raise ControlError("Interrupted before the cell began, so it was not run.")
        for text in filter(None, (finished.remarks, advice)):
            frontend.say(text, "stderr")
        return finished


def _masks(magic: Magic) -> bool:
    return magic.name in ("mask", "attach", "detach") or (magic.name == "reveal" and magic.argument.startswith("off"))


def _show(record: CellView, frontend: Frontend) -> None:
    """Shows a recorded cell's outputs. Its traceback goes as text, since an error would stop "Run All"."""
    for output in map(safe_output, record.outputs):
        content: dict[str, Any] = dict(output)
        if (kind := content.pop("output_type")) == "error":
            frontend.say("\n".join(content["traceback"]) or content["ename"], "stderr")
        else:
            frontend.publish(kind, content)
