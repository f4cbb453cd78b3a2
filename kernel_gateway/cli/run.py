"""`kernel-gateway run`: runs code, a file or a notebook in a new or an existing session."""

import importlib.util
import signal
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from msgspec.structs import replace

from kernel_gateway.cli.options import gateway_from, settings_from
from kernel_gateway.control.options import GatewayOptions
from kernel_gateway.control.server.listener import control_socket
from kernel_gateway.control.views import Finished, Progress
from kernel_gateway.errors import GatewayError
from kernel_gateway.journal.records import CellRequest
from kernel_gateway.sessions.cell_arguments import MAX_CODE_CHARS, ExecuteCode
from kernel_gateway.system.signals import cancel_on_signal, ignore_further_signals

if TYPE_CHECKING:
    from kernel_gateway.control.client import Control

_SUFFIXES = {".ts": "typescript", ".mts": "typescript", ".js": "javascript", ".mjs": "javascript"}
_TYPESCRIPT = "%%typescript\n"  # how a notebook marks such a cell


async def main(options: Namespace) -> int:
    cells = [
        replace(
            ExecuteCode(code=code, timeout=options.timeout, language=language, packages=options.packages).request(),
            author="person",
        )
        for code, language in _read_cells(options)
    ]
    launch = GatewayOptions.of(options)
    if options.session:
        from kernel_gateway.control.client import Control  # not before a new session's fork server has started

        async with Control(launch) as control:
            if await control.is_awake(options.session):
                if not (await control.gateway_for(options.session)).launch.sandbox:
                    print("NO SANDBOX: the gateway that has this session runs code unconfined.", file=sys.stderr)
                seconds = options.timeout or settings_from(options)[0].limits.timeout
                cells = [replace(cell, timeout=seconds) for cell in cells]
                return await _run_all(cells, partial(_in_other_gateway, control, options.session))
    async with (
        gateway_from(options, *settings_from(options), keep_spare=False) as gateway,
        control_socket(gateway, launch),
    ):
        sessions = gateway.sessions
        session = sessions.get(options.session, caller=None) if options.session else sessions.new()

        async def run(cell: CellRequest) -> Finished:
            result = await session.execute(cell)
            return Finished.of(result.cell, result.reply, result.notices)

        status = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_on_signal, tasks.cancel_scope, {signal.SIGINT})
            status = await _run_all(cells, run)
            tasks.cancel_scope.cancel()
        ignore_further_signals()
        if status is None:
            print("Stopped by a signal. The session is kept.", file=sys.stderr)
            return 1
        gateway.store.sweep_old()  # this process seldom lives until the gateway's own sweep
    if location := session.files_location():
        print(f"Files are in {location}", file=sys.stderr)
    return status


async def _run_all(cells: list[CellRequest], run: Callable[[CellRequest], Awaitable[Finished]]) -> int:
    for cell in cells:
        reply = await run(cell)
        print(reply.text, end="\n" if reply.text and not reply.text.endswith("\n") else "", flush=True)
        notices = reply.notices.splitlines()
        if reply.is_cut:
            notices.append("To see more here, raise limits.output_chars or write the output to a file.")
        if reply.images:
            notices.append(f"Images not shown: {reply.images}. `kernel-gateway notebook` has them.")
        for notice in notices:
            print(notice, file=sys.stderr)
        if reply.status != "ok":
            return 1
    return 0


async def _in_other_gateway(control: "Control", handle: str, cell: CellRequest) -> Finished:
    """Runs a cell in the gateway that has the session awake, under that gateway's settings."""
    async with control.execute(handle, cell) as connection:
        (finished,) = [event async for event in connection.answers(Progress) if isinstance(event, Finished)]
    return finished


def _read_cells(options: Namespace) -> list[tuple[str, Any]]:
    """Returns the code and language of each cell that the options name."""
    name = "The code" if options.file in (None, "-") else options.file
    try:
        if options.code is not None:
            cells = [options.code]
        elif options.file.lower().endswith(".ipynb"):
            cells = _notebook_cells(Path(options.file))
        else:
            source = sys.stdin.buffer.read() if options.file == "-" else Path(options.file).read_bytes()
            cells = [importlib.util.decode_source(source)]
        for cell in cells:
            cell.encode()
    except OSError as error:
        raise GatewayError(f"Cannot read {name}: {error.strerror}.") from None
    except (UnicodeError, SyntaxError):
        raise GatewayError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    if any(len(cell) > MAX_CODE_CHARS for cell in cells):
        raise GatewayError(f"{name} has more than {MAX_CODE_CHARS:,} characters in one cell.")
    language = options.language or _SUFFIXES.get(Path(options.file or "").suffix.lower(), "python")
    return [
        (cell.removeprefix(_TYPESCRIPT), "typescript") if cell.startswith(_TYPESCRIPT) else (cell, language)
        for cell in cells
    ]


def _notebook_cells(path: Path) -> list[str]:
    import nbformat

    from kernel_gateway.journal.notebook import CALLED, about_unrepeated, may_repeat_calls

    text = path.read_text(encoding="utf-8-sig")
    try:
        cells = [str(cell.source) for cell in nbformat.reads(text, as_version=4).cells if cell.cell_type == "code"]
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError) as error:
        raise GatewayError(f"{path} is not a valid notebook: {error}") from None
    for index, cell in enumerate(cells):
        if called := CALLED.match(cell):
            if not may_repeat_calls():
                raise GatewayError(
                    f"Nothing was run, because of cell {index + 1}. {about_unrepeated(called[1].strip())}"
                )
            cells[index] = cell[called.end() :]
    return cells
