"""Hosts for injecting faults: one whose kernels are in memory, and one whose nodes are folders on this machine."""

import hashlib
import json
import math
import secrets
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from kernel_gateway.errors import HostError
from kernel_gateway.hosts.interface import Died, Display, Done
from kernel_gateway.hosts.languages import Languages
from kernel_gateway.wire import blobs
from kernel_gateway.wire.chores import ChoreReport, Chunk
from kernel_gateway.wire.interpreter import this_interpreter


class MemoryHost:
    """A `KernelHost` that starts no process. A cell is `name = number`, a name to show, `hang` or `die`.

    `before` maps "open", "cell" or a chore's name to a coroutine function that runs first. It can wait, or raise.
    """

    is_confined, proof = False, None
    languages = Languages(("python",), {})

    def __init__(self):
        self.before = {}
        self.kernels = 0

    async def reach(self, step):
        if step in self.before:
            await self.before[step]()

    @asynccontextmanager
    async def open(self, spec):
        await self.reach("open")
        self.kernels += 1
        try:
            async with anyio.create_task_group() as tasks:
                yield _MemoryKernel(self, tasks)
                tasks.cancel_scope.cancel()
        finally:
            self.kernels -= 1


class _MemoryKernel:
    def __init__(self, host, tasks):
        self._host, self._tasks = host, tasks
        self._variables = {}
        self._events = []
        self._changed = anyio.Event()
        self._running = anyio.CancelScope()

    async def execute(self, code, inputs):
        self._running = anyio.CancelScope()
        self._tasks.start_soon(self._run, code, inputs.chore, self._running)

    async def interrupt(self):
        self._running.cancel()

    async def kill(self):
        self._send(Died("was killed"))

    async def reply(self, reply):
        raise AssertionError("it asks for nothing")

    async def feed(self, chunk):
        raise AssertionError("its checkpoint is all in the root")

    async def receive(self):
        while not self._events:
            self._changed = anyio.Event()
            await self._changed.wait()
        return self._events.pop(0)

    def _send(self, event):
        self._events.append(event)
        self._changed.set()

    async def _run(self, code, chore, scope):
        report = ChoreReport("KeyboardInterrupt")
        with scope:
            try:
                await self._host.reach(chore.name if chore else "cell")
                await (self._chore(chore) if chore else self._cell(code))
                report = ChoreReport()
            except Exception as error:
                report = ChoreReport(type(error).__name__)
        if chore:
            self._send(Chunk(msgspec.json.encode(report), is_last=True))
        self._send(Done(report.error is None))

    async def _cell(self, code):
        name, _, value = code.partition(" = ")
        if value:
            self._variables[name] = int(value)
        elif name == "hang":
            await anyio.sleep(math.inf)
        elif name == "die":
            await self.kill()
        else:
            self._send(Display({"text/plain": str(self._variables[name])}, is_result=True))

    async def _chore(self, chore):
        if chore.name == "save":
            self._send(Chunk(blobs.ROOT + json.dumps(self._variables).encode()))
        elif chore.name == "load":
            self._variables = json.loads(chore.root)


class FolderNodes:
    """A `RemoteHost` that runs real kernels on `host`, in folders outside the state folder.

    While `failure` is set, each call to a node raises it.
    """

    def __init__(self, host, root):
        self.host, self.root = host, root
        self.is_confined, self.proof, self.languages = host.is_confined, host.proof, host.languages
        self.failure = None
        self._placements = {}

    async def interpreter(self):
        return this_interpreter()

    def placement(self, spec):
        self._placements[spec.workspace] = _FolderPlacement(self, spec)
        return self._placements[spec.workspace]

    async def nodes(self):
        return []

    def open(self, spec):
        folder = self._placements[spec.workspace].folder
        if folder is None or not folder.exists():
            raise HostError("The node was lost.")
        packages = spec.packages and str(folder / "packages")
        return self.host.open(replace(spec, workspace=str(folder / "workspace"), packages=packages))

    def lose_files(self):
        for folder in self.root.iterdir():
            shutil.rmtree(folder)


class _FolderPlacement:
    def __init__(self, nodes, spec):
        self._nodes, self._spec = nodes, spec
        self.folder = None

    async def is_held(self):
        if self._nodes.failure:
            raise self._nodes.failure
        return self.folder is not None and self.folder.exists()

    async def move(self):
        await self.release()
        self.folder = self._nodes.root / Path(self._spec.workspace).parent.name
        for name in ("workspace", "packages"):
            (self.folder / name).mkdir(0o700, parents=True)

    async def send_packages(self):
        if Path(self._spec.packages).exists():
            shutil.copytree(self._spec.packages, self.folder / "packages", dirs_exist_ok=True)

    async def digest(self):
        """Says that a workspace with files has always changed."""
        return hashlib.sha256(secrets.token_bytes()).digest() if any((self.folder / "workspace").iterdir()) else b""

    async def release(self):
        if self.folder is not None and self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder = None
