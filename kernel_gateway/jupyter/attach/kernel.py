"""The Jupyter protocol's side of the attach kernel."""

import asyncio
import glob
import os
import platform
import re
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from ipykernel.kernelbase import Kernel
from IPython.core.inputtransformer2 import TransformerManager

from kernel_gateway import __version__
from kernel_gateway.errors import GatewayError, first_error
from kernel_gateway.journal.notebook import tools_among
from kernel_gateway.jupyter.attach.attachment import AttachedSession
from kernel_gateway.jupyter.attach.frontend import Frontend
from kernel_gateway.jupyter.attach.history import InputHistory
from kernel_gateway.jupyter.attach.magics import NAMES, language_of
from kernel_gateway.jupyter.attach.memory import Origin
from kernel_gateway.jupyter.attach.prompt import prompt
from kernel_gateway.wire.cells import METADATA_KEY
from kernel_gateway.wire.chores import Completions

_TYPED_HANDLE = re.compile(r"(?:\A|\n)%attach +(\w*)\Z")
_TYPED_FILE = re.compile(r"(?:\A|\n)%put +(?:\S+ +)*(\S*)\Z")
_TYPED_MAGIC = re.compile(r"(?:\A|\n)(%%?\w*)\Z")
_EXIT = re.compile(r"\s*(?:exit|quit)(?:\(\))?\s*")
_FAILURES = {"timeout": "Timeout", "died": "KernelDied"}


class AttachKernel(Kernel):
    """A Jupyter kernel that passes cells, completions and help requests on to a gateway's session."""

    implementation = "kernel-gateway"
    implementation_version = __version__
    banner = "Kernel Gateway: a sandbox with your MCP tools in `tools`. %attach HANDLE joins an agent's session."
    language_info = {
        "name": "python",
        "version": platform.python_version(),
        "mimetype": "text/x-python",
        "file_extension": ".py",
        "codemirror_mode": {"name": "ipython", "version": 3},
        "pygments_lexer": "ipython3",
    }

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._history = InputHistory()
        self._attachment = AttachedSession(_origin(self.parent), self._history)
        self._interrupted = asyncio.Event()
        for kind in ("comm_open", "comm_msg", "comm_close"):  # front ends send these unasked
            self.shell_handlers[kind] = lambda *_: None

    @property
    def kernel_info(self) -> dict[str, Any]:
        """The kernel's info, with no optional features.

        A session has one queue, so it has no subshells, and Jupyter's debugger would be debugging this process.
        """
        return {**super().kernel_info, "supported_features": []}

    def pre_handler_hook(self) -> None:
        loop = asyncio.get_running_loop()
        self._interrupted = interrupted = asyncio.Event()
        self.saved_sigint_handler = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(interrupted.set))

    async def do_execute(
        self,
        code: str,
        silent: bool,
        store_history: bool = True,
        user_expressions: Any = None,
        allow_stdin: bool = False,
        *,
        cell_meta: Any = None,
        cell_id: str | None = None,
        **_: Any,
    ) -> dict[str, Any]:
        errors: list[dict[str, Any]] = []

        def publish(kind: str, content: dict[str, Any]) -> None:
            if kind == "error":
                errors.append(content)
            if kind == "execute_result":
                content["execution_count"] = self.execution_count
            if not silent:
                self.send_response(self.iopub_socket, kind, content)

        self._history.begin(self.execution_count if store_history and not silent else 0, code)
        frontend = Frontend(publish, partial(prompt, self, can_close=cell_id is not None) if allow_stdin else None)
        reply = {"execution_count": self.execution_count, "user_expressions": {}, "payload": []}
        if _EXIT.fullmatch(code):  # a console ends on this, and the session stays
            return {"status": "ok", **reply, "payload": [{"source": "ask_exit", "keepkernel": False}]}
        name, value = "KeyboardInterrupt", ""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._pass_on_interrupt, tasks.cancel_scope)
                if tools := _tools_called(cell_meta):
                    await self._attachment.confirm_repeat(tools, frontend)
                finished = await self._attachment.run(code, frontend, cell_id if isinstance(cell_id, str) else None)
                tasks.cancel_scope.cancel()
                if finished is None or finished.status == "ok":
                    return {"status": "ok", **reply}
                name = _FAILURES.get(finished.status) or finished.error or "Error"
                return {"status": "error", **reply, **(errors[-1] if errors else _error(name, ""))}
        except Exception as group:
            if not isinstance(error := first_error(group), GatewayError | OSError):
                self.log.exception("A cell could not be passed on")
            name, value = "GatewayError", str(error)
        publish("error", failure := _error(name, value))
        return {"status": "error", **reply, **failure}

    async def do_complete(self, code: str, cursor_pos: int) -> dict[str, Any]:
        found = Completions([], [], cursor_pos, cursor_pos)
        with suppress(GatewayError, OSError):
            found = await self._complete(code, cursor_pos)
        types = [
            {"text": match, "type": kind, "start": found.start, "end": found.end}
            for match, kind in zip(found.matches, found.types, strict=True)
        ]
        place = {"cursor_start": found.start, "cursor_end": found.end}
        return {"status": "ok", "matches": found.matches, **place, "metadata": {"_jupyter_types_experimental": types}}

    async def do_inspect(self, code: str, cursor_pos: int, detail_level: int = 0, *_: Any) -> dict[str, Any]:
        attachment, text = self._attachment, ""
        with suppress(GatewayError, OSError):
            if language_of(code)[0] == "python":
                handle = await attachment.handle()
                text = await attachment.control.inspect(
                    handle, code, cursor_pos, detail_level, reveal=attachment.reveals
                )
        return {"status": "ok", "found": bool(text), "data": {"text/plain": text} if text else {}, "metadata": {}}

    async def do_is_complete(self, code: str) -> dict[str, Any]:
        status, indent = TransformerManager().check_complete(code)
        return {"status": status, **({"indent": " " * (indent or 0)} if status == "incomplete" else {})}

    async def do_history(self, hist_access_type: str, output: bool, raw: bool, **asked: Any) -> dict[str, Any]:  # type: ignore[override]
        """Returns the history of this notebook's own input, which is kept only in memory."""
        entries = self._history.find(hist_access_type, asked)
        return {"status": "ok", "history": [(1, number, (code, None) if output else code) for number, code in entries]}

    async def do_shutdown(self, restart: bool) -> dict[str, Any]:
        """Agrees to shut down, and leaves the session alive. A standby sees this process end, and saves it."""
        return {"status": "ok", "restart": restart}

    async def _complete(self, code: str, cursor: int) -> Completions:
        attachment, before = self._attachment, code[:cursor]
        if typed := _TYPED_HANDLE.search(before):
            handles = await attachment.handles_from(typed[1])
            return Completions(handles, ["instance"] * len(handles), typed.start(1), cursor)
        if typed := _TYPED_FILE.search(before):
            paths = sorted(glob.glob(f"{glob.escape(typed[1])}*"))
            return Completions(paths, ["path"] * len(paths), typed.start(1), cursor)
        if typed := _TYPED_MAGIC.search(before):
            names = {name for name in NAMES if name.startswith(typed[1])}
            with suppress(GatewayError, OSError):
                found = await attachment.control.complete(await attachment.handle(), typed[1], len(typed[1]))
                names.update(typed[1][: found.start] + match for match in found.matches)
            return Completions(sorted(names), ["magic"] * len(names), typed.start(1), cursor)
        if language_of(code)[0] != "python":
            return Completions([], [], cursor, cursor)
        return await attachment.control.complete(await attachment.handle(), code, cursor, reveal=attachment.reveals)

    async def _pass_on_interrupt(self, request: anyio.CancelScope) -> None:
        while await self._interrupted.wait() and self._attachment.running is not None:
            self._interrupted.clear()
            await self._attachment.running.interrupt()
        request.cancel()


def _origin(app: Any) -> Origin:
    """Returns what is known of the notebook. Jupyter Server names it, and starts its kernel in its folder."""
    name = os.environ.get("JPY_SESSION_NAME")
    return Origin(f"{app.connection_file} {app.session.key!r}", Path(name).absolute() if name else None)


def _tools_called(metadata: Any) -> str:
    """Lists the tools that a cell of an older export called. It has no `%called` line, but JupyterLab sends this."""
    match metadata.get(METADATA_KEY) if isinstance(metadata, dict) else None:
        case {"author": "agent", "tool_calls": [*calls], **others} if not others.get("is_guarded"):
            return tools_among(str(call.get("tool")) for call in calls if isinstance(call, dict))
    return ""


def _error(name: str, value: str) -> dict[str, Any]:
    return {"ename": name, "evalue": value, "traceback": [value or name]}
