"""The signals on which a gateway saves its sessions and ends."""

import signal
import sys
from collections.abc import AsyncIterator, Iterator, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import anyio

_MAX_WAITING = 16


def stop_signals() -> set[signal.Signals]:
    """Returns the signals that stop a gateway.

    SIGHUP comes when a client's terminal is closed, unless `nohup` has turned it off. SIGBREAK is Windows' Ctrl-Break.
    """
    if sys.platform == "win32":
        return {signal.SIGTERM, signal.SIGINT, signal.SIGBREAK}
    hangs_up = signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN
    return {signal.SIGTERM, signal.SIGINT, *([signal.SIGHUP] if hangs_up else [])}


@contextmanager
def receiving(numbers: Set[signal.Signals]) -> Iterator[AsyncIterator[signal.Signals]]:
    """Gives the signals as they arrive during the block, on the event loop."""
    import anyio  # the gateway's parent process has this module too, and is half the size without anyio

    if sys.platform == "win32":  # its event loop has no handlers of its own, but does wake for Python's
        import asyncio

        loop = asyncio.get_running_loop()
        sender, receiver = anyio.create_memory_object_stream[signal.Signals](_MAX_WAITING)

        def note(number: int) -> None:
            if (state := sender.statistics()).open_send_streams and state.current_buffer_used < _MAX_WAITING:
                sender.send_nowait(signal.Signals(number))

        earlier = {each: signal.signal(each, lambda it, _: loop.call_soon_threadsafe(note, it)) for each in numbers}
        try:
            with sender, receiver:
                yield receiver
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
    else:
        with anyio.open_signal_receiver(*numbers) as signals:
            yield signals


async def cancel_on_signal(scope: "anyio.CancelScope", but: Set[signal.Signals] = frozenset()) -> None:
    """Cancels `scope` when a stop signal arrives.

    Once this has ended, for whatever reason, the gateway is stopping, and a further signal does not hurry it.
    """
    try:
        with receiving(stop_signals() - but) as signals:
            await anext(signals)
            scope.cancel()
    finally:
        ignore_further_signals()


def ignore_further_signals() -> None:
    """Ignores further stop signals while the last checkpoints are made. Ctrl-C still cuts them short."""
    for number in stop_signals() - {signal.SIGINT}:
        signal.signal(number, signal.SIG_IGN)
