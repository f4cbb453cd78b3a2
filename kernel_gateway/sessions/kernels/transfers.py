"""Moves a file between the gateway's disk and a chore."""

import os
import zlib
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import anyio

from kernel_gateway.hosts.interface import Died
from kernel_gateway.sessions.kernels.chores import ChoreError, ChoreRun, Sink, reason
from kernel_gateway.sessions.kernels.driver import KernelDriver
from kernel_gateway.system.files import sync
from kernel_gateway.wire.chores import CHUNK_BYTES, Chore, ChoreReport, Chunk


async def pack(driver: KernelDriver, path: Path) -> tuple[str, ...]:
    """Has a kernel write its workspace to an archive, and returns the paths that it could not read.

    The file is then whole and on the disk. Otherwise this raises, and the file is gone.
    """
    max_mb = 2 * driver.spec.quota.disk_mb

    def write(chunk: Chunk) -> None:
        if file.tell() + len(chunk.data) > max_mb * 2**20:
            raise ChoreError(f"it takes more than {max_mb} MB")
        file.write(chunk.data)

    cell, is_whole = ChoreRun(Chore("pack"), sink=write), False
    try:
        with open(path, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            await driver.run(cell)
        skipped = cell.report().skipped
        await anyio.to_thread.run_sync(_sync, path, abandon_on_cancel=True)
        is_whole = True
    except OSError as error:
        raise ChoreError(reason(error)) from None
    finally:
        if not is_whole:
            path.unlink(missing_ok=True)
    return skipped


async def unpack(driver: KernelDriver, path: Path) -> tuple[str, ...]:
    """Has a kernel fill its workspace from an archive, and returns the paths that it could not make."""
    return (await download(driver, Chore("unpack"), path)).skipped


async def download(driver: KernelDriver, chore: Chore, path: Path, crc: int | None = None) -> ChoreReport:
    """Feeds a file to a chore that fills a new kernel, and returns its report."""
    with path.open("rb") as file:
        return await feed_file(driver, ChoreRun(chore, grace_seconds=0), file, crc)


async def feed_file(driver: KernelDriver, chore: ChoreRun, file: BinaryIO, crc: int | None = None) -> ChoreReport:
    """Feeds a file to a chore, and returns its report. A file that lacks that checksum ends the kernel."""

    async def feed() -> None:
        found = 0
        with suppress(OSError):
            while data := file.read(CHUNK_BYTES):
                found = found if crc is None else zlib.crc32(data, found)
                await driver.feed(Chunk(data))
            if crc in (None, found):
                await driver.feed(Chunk(b"", is_last=True))
                return
        driver.kill(Died("was given a damaged file"))

    return await _run_beside(driver, chore, feed)


async def run_fed(
    driver: KernelDriver, chore: Chore, feed: Callable[[], Coroutine[None, None, None]], sink: Sink | None = None
) -> ChoreReport:
    """Runs a chore that fills a new kernel, with `feed` beside it."""
    return await _run_beside(driver, ChoreRun(chore, sink=sink, grace_seconds=0), feed)  # it has nothing to lose yet


class DriverArchiver:
    """The `Archiver` of a kernel that has run no cell."""

    def __init__(self, driver: KernelDriver) -> None:
        self._driver = driver

    async def pack(self, path: Path) -> tuple[str, ...]:
        return await pack(self._driver, path)

    async def unpack(self, path: Path) -> tuple[str, ...]:
        return await unpack(self._driver, path)

    def kill(self, death: Died) -> None:
        self._driver.end(death)


async def _run_beside(
    driver: KernelDriver, chore: ChoreRun, feed: Callable[[], Coroutine[None, None, None]]
) -> ChoreReport:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(feed)
        await driver.run(chore)
        tasks.cancel_scope.cancel()
    return chore.report()


def _sync(path: Path) -> None:
    with open(path, "rb+") as file:
        sync(file)
