"""The `NodeSource` that finds a place for a node on this machine, and prepares it once."""

import logging
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

import anyio
import filelock
from anyio.abc import TaskGroup

from kernel_gateway.errors import HostError
from kernel_gateway.wire.erase import erase
from kernel_gateway.wire.launch import LauncherSpec

logger = logging.getLogger(__name__)

_LOCK_POLL_SECONDS = 0.2
_REBUILD_SECONDS = 30  # after a build has failed

Progress = Callable[[str], None]


class Place(Protocol):
    """Where a node can run: under a container engine, or in WSL. Its methods raise HostError, in whole sentences."""

    @property
    def name(self) -> str:
        """For messages, such as "the Podman container"."""

    async def is_prepared(self) -> bool:
        """Checks that the place works, and tells whether it has this version of the gateway."""

    async def prepare(self, folder: Path, progress: Progress) -> None:
        """Installs this version of the gateway, using an empty scratch folder."""

    async def command(self) -> Sequence[str]: ...

    def localize(self, spec: LauncherSpec) -> LauncherSpec:
        """As `NodeSource.localize`."""


def print_step(name: str, step: str) -> None:
    print(f"Preparing {name}: {step} ...", file=sys.stderr, flush=True)


async def prepare_once(place: Place, state_dir: Path, progress: Progress) -> None:
    """Prepares a place, unless it is prepared or another gateway does that first."""
    try:
        if not await place.is_prepared():
            async with _build_folder(state_dir, progress) as folder:
                if not await place.is_prepared():
                    await place.prepare(folder, progress)
    except OSError as error:
        raise HostError(f"The files for {place.name} could not be written: {error}.") from None


@asynccontextmanager
async def _build_folder(state_dir: Path, progress: Progress) -> AsyncIterator[Path]:
    """Gives an empty scratch folder for a build, once no other gateway has it."""
    state_dir.mkdir(0o700, parents=True, exist_ok=True)
    lock, folder = filelock.FileLock(state_dir / "node-build.lock", blocking=False), state_dir / "node-build"
    is_first_try = True
    while True:
        try:
            lock.acquire()
            break
        except filelock.Timeout:
            if is_first_try:
                progress("waiting for another gateway that is preparing it")
            is_first_try = False
            await anyio.sleep(_LOCK_POLL_SECONDS)
    try:
        await anyio.to_thread.run_sync(erase, folder)
        folder.mkdir(0o700)
        yield folder
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(erase, folder)
        lock.release()


class _Attempt:
    """One pass over the places, until one of them is prepared."""

    def __init__(self) -> None:
        self.step = ""  # of a build, once one has begun
        self.failure: str | None = None
        self.ended = 0.0
        self.is_building_or_done = anyio.Event()
        self.done = anyio.Event()

    def begin_step(self, step: str) -> None:
        self.step = step
        self.is_building_or_done.set()

    def end(self) -> None:
        self.ended = anyio.current_time()
        self.done.set()
        self.is_building_or_done.set()


class PreparedSource:
    """The `NodeSource` of the first place that works. A build runs in the background, and holds up no caller.

    `explain` turns the reasons why no place worked into a refusal.
    """

    def __init__(
        self, places: Sequence[Place], state_dir: Path, explain: Callable[[Sequence[str]], str], tasks: TaskGroup
    ) -> None:
        self._places = places
        self._place = places[0]
        self._state_dir = state_dir
        self._explain = explain
        self._tasks = tasks
        self._last_failure: str | None = None
        self._attempt: _Attempt | None = None
        self._is_watched = False

    @property
    def name(self) -> str:
        return self._place.name

    def localize(self, spec: LauncherSpec) -> LauncherSpec:
        return self._place.localize(spec)

    async def prepared(self) -> None:
        """Waits for a place to be prepared, and prints each step. Raises HostError if none can be."""
        self._is_watched = True
        await (attempt := self._current()).done.wait()
        if attempt.failure is not None:
            raise HostError(attempt.failure)

    async def command(self) -> Sequence[str]:
        await (attempt := self._current()).is_building_or_done.wait()
        if not attempt.done.is_set():
            earlier = f"\nThe last attempt failed. {self._last_failure}" if self._last_failure else ""
            raise HostError(
                f"No code can run yet, because {self.name} is still being prepared: {attempt.step}. That is done once, "
                f"and takes a minute or two. Try again then.{earlier}"
            )
        if attempt.failure is not None:
            raise HostError(attempt.failure)
        self._attempt = None  # by the next start, the engine may have stopped or lost the image
        return await self._place.command()

    def _current(self) -> _Attempt:
        """Returns the attempt that is under way or still holds, or else begins one."""
        if (last := self._attempt) is not None:
            is_recent_build = last.step and anyio.current_time() < last.ended + _REBUILD_SECONDS
            if last.failure is None or is_recent_build:
                return last
        self._last_failure = last.failure if last and last.step else None
        self._attempt = attempt = _Attempt()
        self._tasks.start_soon(self._try_places, attempt)
        return attempt

    async def _try_places(self, attempt: _Attempt) -> None:
        reasons = []
        for place in self._places:
            self._place = place
            try:
                await prepare_once(place, self._state_dir, partial(self._begin_step, attempt))
                break
            except HostError as error:
                reasons.append(str(error))
        else:
            attempt.failure = self._explain(reasons)
        attempt.end()

    def _begin_step(self, attempt: _Attempt, step: str) -> None:
        attempt.begin_step(step)
        if self._is_watched:
            print_step(self.name, step)
        else:
            logger.warning("Preparing %s: %s", self.name, step)
