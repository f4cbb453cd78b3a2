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
    """A cell or a chore, as it is sent to a TypeScript kernel."""

    code: str
    inputs: CellInputs


class Thrown(Struct, frozen=True):
    """The error that a TypeScript cell threw."""

    name: str
    value: str
    traceback: str


class Picture(Struct, frozen=True, tag=True):
    """An image that a TypeScript cell shows. `data` is in base64, and is empty if the image was too large to send."""

    mime: str
    data: str


class Finished(Struct, frozen=True, tag=True):
    """Says that a cell has ended, with its last expression or its error. Also sent once when the kernel is ready."""

    text: str | None = None
    raised: Thrown | None = None


def find_deno() -> str | None:
    """Returns the path of the `js` extra's Deno, or None. No other will do: the kernel is written for that version."""
    try:
        from deno import find_deno_bin  # type: ignore[import-untyped, unused-ignore]

        return str(find_deno_bin())
    except (ImportError, FileNotFoundError):
        return None


def prepare(
    deno: str, spec: KernelSpec, temp: str, cells: int, tools: int, *, is_confined: bool
) -> tuple[list[str], dict[str, str]]:
    """Returns the command that starts a TypeScript kernel, and its environment variables.

    `temp` is the kernel's own folder, and it inherits the sockets `cells` and `tools`.
    """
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
