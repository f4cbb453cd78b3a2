"""How a TypeScript kernel is started, confined or not, and its messages. Its code is in typescript/."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from kernel_gateway.wire.calls import MAX_NAME_CHARS, MAX_OPEN_CALLS
from kernel_gateway.wire.cells import MAX_MESSAGE_BYTES, CellInputs
from kernel_gateway.wire.launch import KernelSpec

_KERNEL = Path(__file__).resolve().parents[1] / "typescript" / "kernel.ts"
# The operating system confines it, and so its child processes and native modules too.
_FLAGS = ("--allow-all", "--quiet", "--no-config", "--no-lock", "--cached-only", "--node-modules-dir=manual")
_ENVIRONMENT = {"DENO_NO_UPDATE_CHECK": "1", "DENO_NO_PACKAGE_JSON": "1", "NO_COLOR": "1"}
_MAX_HEAP_MB = 2**17


class DenoCell(Struct, frozen=True):
    code: str
    inputs: CellInputs


class Thrown(Struct, frozen=True):
    name: str
    value: str
    traceback: str


class Picture(Struct, frozen=True, tag=True):
    mime: str
    data: str


class Finished(Struct, frozen=True, tag=True):
    """Sent after each cell, with its last expression or its error, and once when the kernel is ready."""

    text: str | None = None
    raised: Thrown | None = None


def find_deno() -> str | None:
    """Only the `js` extra's, since the kernel is written for its version."""
    try:
        from deno import find_deno_bin  # type: ignore[import-untyped, unused-ignore]

        return str(find_deno_bin())
    except (ImportError, FileNotFoundError):
        return None


def prepare(
    deno: str, spec: KernelSpec, temp: str, cells: int, tools: int, *, is_confined: bool
) -> tuple[list[str], dict[str, str]]:
    """The command and its variables. `temp` is the kernel's own folder, and it inherits the two sockets."""
    setup = {
        "cells": cells,
        "tools": tools,
        "packages": os.path.realpath(spec.packages or os.devnull),
        "is_confined": is_confined,
        "open_calls": MAX_OPEN_CALLS * 3 // 4,  # leaves the gateway room to read their cancellations
        "name_chars": MAX_NAME_CHARS,
        "message_bytes": MAX_MESSAGE_BYTES,
    }
    # Above the quota, so that it is the warden that stops a kernel, and names the limit.
    heap = f"--max-old-space-size={min(2 * spec.quota.memory_mb, _MAX_HEAP_MB)}"
    arguments = f"--v8-flags={heap},--expose-gc-as=__collectGarbage", str(_KERNEL), msgspec.json.encode(setup).decode()
    return [deno, "run", *_FLAGS, *arguments], {"DENO_DIR": f"{temp}/.deno", **_ENVIRONMENT}
