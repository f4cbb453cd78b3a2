"""An ipykernel that can be built before a fork and given its sockets afterwards.

It serves the shell and iopub channels from the main thread. The heartbeat, control, stdin and subshell threads of a
stock kernel are left out: its one client watches the process and interrupts it by signal.
"""

import builtins
import getpass
import hmac
import logging
import multiprocessing
import os
import socket
import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from time import perf_counter
from typing import Any, NoReturn

import msgspec
import zmq
from ipykernel.ipkernel import IPythonKernel
from IPython.core.async_helpers import _pseudo_sync_runner
from IPython.core.profiledir import ProfileDir
from jupyter_client.session import Session, new_id
from traitlets import Any as AnyTrait
from traitlets import Type
from traitlets.config import Config

from kernel_gateway.kernel.channel import Channel
from kernel_gateway.kernel.chores.dispatch import Chores
from kernel_gateway.kernel.install.packages import Packages
from kernel_gateway.kernel.interrupts import Interrupts, stop_threads
from kernel_gateway.kernel.notebooks import Notebooks
from kernel_gateway.kernel.output import displays, pdf_pages
from kernel_gateway.kernel.output.figures import Figures
from kernel_gateway.kernel.output.iopub import IOPub
from kernel_gateway.kernel.output.origins import Origins
from kernel_gateway.kernel.output.pictures import Pictures
from kernel_gateway.kernel.output.pipe import OutputPipe
from kernel_gateway.kernel.output.printed_frames import PrintedFrames
from kernel_gateway.kernel.postmortem import PostMortem
from kernel_gateway.kernel.preloaded import bindings
from kernel_gateway.kernel.shell import CellCompiler, CellLoop, Shell, is_clean_exit
from kernel_gateway.wire.cells import METADATA_KEY, PRINTED_TYPE, CellInputs
from kernel_gateway.wire.chores import Chore

_MAX_QUEUED_MESSAGES = 64
_MORE = int(zmq.SNDMORE)
_SAVE_FRAMES = 3  # the sender, a signature and a chore. A Jupyter message has at least seven.


class _Socket(zmq.Socket[bytes]):
    """A socket that sends a message's frames without pyzmq's checks of each, which take a tenth of a small cell."""

    def send_multipart(self, msg_parts: Sequence[Any], flags: int = 0, copy: bool = True, *_: Any, **__: Any) -> None:
        for frame in msg_parts[:-1]:
            zmq.backend.Socket.send(self, frame, _MORE, copy)
        zmq.backend.Socket.send(self, msg_parts[-1], 0, copy)


class Kernel(IPythonKernel):
    """The Python kernel, which runs cells and chores one at a time. Call `build`, and then `serve`."""

    shell: Any
    session: Any
    shell_class = Type(Shell)
    compiler_class: Any = Type(CellCompiler)
    shell_stream: Any = AnyTrait()
    _postmortem: PostMortem

    @classmethod
    def build(cls, home: str) -> "Kernel":
        """Makes and configures the kernel. It starts no thread and opens no socket, so the process can still fork."""
        config = Config()
        config.HistoryManager.enabled = False
        config.InteractiveShell.update(cache_size=3, colors="nocolor", display_page=True)
        config.Kernel._execute_sleep = 0.0
        config.PlainTextFormatter.max_seq_length = 0  # only the gateway cuts output, and it says so
        log = logging.Logger("kernel", logging.WARNING)  # outside the tree of loggers that a cell configures
        # Without this, ipykernel would load a debugger that nobody can connect to.
        sys.modules["debugpy"] = None  # type: ignore[assignment]
        kernel: Kernel = cls.instance(config=config, session=Session(), log=log, profile_dir=ProfileDir(location=home))
        del sys.modules["debugpy"]
        warnings.filterwarnings("ignore", message="This process .* is multi-threaded")  # with the kernel's own threads
        warnings.filterwarnings("ignore", message="To exit: use")
        # For good, and not only in cells: pandas cuts columns if it is preloaded or restored without `get_ipython`.
        kernel.shell.builtin_trap.__enter__()
        kernel.shell.displayhook.do_full_cache = False
        kernel.shell.loop_runner = CellLoop()
        kernel._postmortem = PostMortem(kernel.shell)
        sys.argv = [""]
        if sys.platform == "linux":
            # Only a fork has the functions that cells define. Unlike set_start_method, this leaves cells the choice.
            default: Any = multiprocessing.context._default_context
            default._default_context = multiprocessing.get_context("fork")
        builtins.input, getpass.getpass = _input, _getpass
        return kernel

    def serve(
        self,
        bind: Callable[[zmq.Socket[bytes], str], object],
        key: bytes,
        tools: socket.socket,
        pipe: tuple[int, int],
        on_orphaned: Callable[[], object] | None = None,
    ) -> NoReturn:
        """Opens the sockets with `bind`, adds the preloaded objects, and answers requests until the process ends."""
        self._pipe = OutputPipe(*pipe)
        self.ident = str(uuid.uuid4())
        self.session.session, self.session.key, self.session.check_pid = new_id(), key, False
        context = zmq.Context()
        self.shell_stream, iopub = _Socket(context, zmq.ROUTER), _Socket(context, zmq.XPUB)
        iopub.xpub_nodrop, iopub.sndhwm = True, _MAX_QUEUED_MESSAGES
        bind(self.shell_stream, "shell")
        bind(iopub, "iopub")

        self._interrupts = Interrupts()
        self._channel = Channel(tools, self._interrupts, on_orphaned)
        self._packages = Packages(self._channel, self.shell)
        self._origins = Origins(self._channel)
        self._pictures = Pictures(0, self._origins)
        self.iopub_socket = IOPub(iopub, self.session, self._pipe, self._interrupts)
        for publisher in (self.shell.displayhook, self.shell.display_pub):
            publisher.session, publisher.pub_socket = self.session, self.iopub_socket
            publisher.register_hook(lambda message: displays.fit(message, self._pictures))
            publisher.register_hook(displays.with_table)
        self._origins.install()
        pdf_pages.install(self._origins)
        self._figures = Figures(self._channel, self._origins)
        self._figures.install()
        self._printed_frames = PrintedFrames()
        names = bindings.preloaded(self._channel)
        vars(builtins).update(names)
        self.shell.push(names, interactive=False)
        self._notebooks = Notebooks(self._channel, self.shell)
        self._chores = Chores(self._channel, self._interrupts)

        while True:
            frames = self.shell_stream.recv_multipart(copy=False)
            if len(frames) == _SAVE_FRAMES:
                self._save(*(frame.bytes for frame in frames[1:]))
                continue
            # Nothing in dispatching suspends, so it needs no event loop.
            _pseudo_sync_runner(self.dispatch_shell(frames))
            self.iopub_socket.parent = None

    def _save(self, signature: bytes, chore: bytes) -> None:
        """Does a save that came as a bare chore. Its last chunk is the only reply, and what it prints is dropped."""
        if hmac.compare_digest(signature, self.session.sign([chore])):
            self._chores.do(msgspec.json.decode(chore, type=Chore))
            self._pipe.flush()

    def read_line(self, prompt: object, *, is_password: bool) -> str:
        return self._notebooks.read_line(prompt, is_password)

    def pre_handler_hook(self) -> None:
        """Does nothing, since `Interrupts` owns SIGINT."""

    post_handler_hook = pre_handler_hook

    def _publish_execute_input(self, *_: object) -> None:
        """Does nothing, since the only client is the one that sent the code."""

    def _publish_status(self, status: str, channel: str, parent: Any = None) -> None:
        """Says when the kernel is idle, which ends a cell's output. That client knows when it is busy."""
        if status != "busy":
            super()._publish_status(status, channel, parent)

    async def do_execute(
        self, code: str, silent: bool, *args: Any, cell_meta: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        inputs = msgspec.json.decode(cell_meta[METADATA_KEY], type=CellInputs)
        self._pipe.forget()
        self.iopub_socket.parent = self.get_parent("shell")["header"]
        failed, started = False, perf_counter()
        if inputs.chore is None:
            failed = self._run(code, inputs)
        else:
            self._chores.do(inputs.chore)
        self._pipe.flush()
        self._pipe.restore(after_failure=failed)
        status, seconds = "error" if failed else "ok", perf_counter() - started
        return {"status": status, "execution_count": inputs.number, "ename": "", "seconds": seconds}

    def _run(self, code: str, inputs: CellInputs) -> bool:
        """Runs a cell's code, and returns whether it failed."""
        shell, threads, pid = self.shell, set(threading.enumerate()), os.getpid()
        shell.execution_count, shell.tokens = inputs.number, inputs.tokens
        shell.user_ns.update(inputs.context)
        self._figures.begin_cell(inputs.notebook)
        self._pictures = Pictures(inputs.number, self._origins, is_for_notebook=inputs.notebook is not None)
        self._channel.cell = inputs.number
        self._printed_frames.begin_cell()
        failed = True
        if inputs.notebook is None:
            self._notebooks.before_agents_cell(code)
        as_notebook = self._notebooks.running(inputs.notebook) if inputs.notebook else nullcontext()
        with suppress(KeyboardInterrupt), as_notebook, self._interrupts.armed():
            self._packages.refresh()
            result = shell.run_cell(code)
            self._notebooks.keep_result(result.result)
            failed = not (result.success or is_clean_exit(result.error_in_exec))
            failed |= shell._last_traceback_during_displayhook
            if failed:
                self._postmortem.note(result.error_in_exec, inputs)
        if os.getpid() != pid:  # a forked child has reached the end of the cell
            self._pipe.flush()
            os._exit(failed)
        self._channel.cell = 0
        if self._interrupts.happened:
            stop_threads(set(threading.enumerate()) - threads)
            shell.loop_runner.cancel_new_tasks()
        if frames := self._printed_frames.end_cell():
            self.session.send(
                self.iopub_socket, "display_data", {"data": {PRINTED_TYPE: frames}}, self.iopub_socket.parent
            )
        shell.displayhook.finish_freeing()
        shell.payload_manager.clear_payload()
        return failed


def _input(prompt: object = "", /) -> str:
    return Kernel.instance().read_line(prompt, is_password=False)


def _getpass(prompt: object = "Password: ", *_: object, **__: object) -> str:
    return Kernel.instance().read_line(prompt, is_password=True)
