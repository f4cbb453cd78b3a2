"""Jupyter messages: the one that goes to a kernel, and those that come from it, checked field by field."""

import hmac
import math
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from kernel_gateway.errors import ProtocolError
from kernel_gateway.hosts.interface import Cleared, Display, Output, Raised, Stream
from kernel_gateway.wire.cells import METADATA_KEY, CellInputs
from kernel_gateway.wire.pictures import Digest, Origin

T = TypeVar("T")

_DELIMITER = b"<IDS|MSG>"
_HEADER = {"msg_type": "execute_request", "session": METADATA_KEY, "username": "", "version": "5.4"}
_OPTIONS = {"silent": False, "store_history": False, "allow_stdin": False, "stop_on_error": False}


class _Header(Struct):
    msg_id: str = ""
    msg_type: str = ""


class _Status(Struct):
    execution_state: str = ""
    status: str = ""
    seconds: float = math.inf


class _Error(Struct):
    ename: str
    evalue: str
    traceback: list[str]


class _Note(Struct):
    display_id: str | None = None
    saved: str | None = None
    masked: bool = False
    origin: Origin = "unknown"
    source: Digest = ""
    size: tuple[int, int] | None = None


class _Metadata(Struct):
    kernel_gateway: _Note = field(default_factory=_Note)


# Left as JSON text, because parsing what a kernel chose to nest can take thirty times its size.
_Forms = TypedDict(
    "_Forms",
    {
        "text/plain": Raw,
        "text/markdown": Raw,
        "text/latex": Raw,
        "application/json": Raw,
        "text/html": Raw,
        "image/svg+xml": Raw,
        "image/png": Raw,
        "image/jpeg": Raw,
        "application/vnd.kernel-gateway.table+json": Raw,
        "application/vnd.kernel-gateway.revealed+json": Raw,
        "application/vnd.kernel-gateway.printed+json": Raw,
    },
    total=False,
)


class _Display(Struct):
    data: _Forms
    metadata: _Metadata = field(default_factory=_Metadata)
    transient: _Note = field(default_factory=_Note)


def execute_request(request_id: str, code: str, inputs: CellInputs, key: bytes) -> list[bytes]:
    """Returns the frames of an execute_request. Loading jupyter_client for it would slow the gateway's start by 5%."""
    encode = msgspec.json.encode
    header = {**_HEADER, "msg_id": request_id}  # with no date, which the kernel would only parse
    # As text, because Jupyter's packers turn large integers into floats.
    metadata = {METADATA_KEY: encode(inputs).decode()}
    parts = [encode(header), b"{}", encode(metadata), encode({**_OPTIONS, "code": code})]
    return [_DELIMITER, *signed(parts, key)]


def signed(parts: list[bytes], key: bytes) -> list[bytes]:
    """Returns the frames with their signature in front, which is empty if the key is."""
    return [key and hmac.digest(key, b"".join(parts), "sha256").hex().encode(), *parts]


def decode(data: bytes | bytearray, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise ProtocolError("a malformed message") from None


@dataclass(frozen=True)
class JupyterMessage:
    """A message from a kernel. Its signature is not checked: the kernel holds the key, so one would prove nothing."""

    kind: str
    parent: str
    content: bytearray

    @classmethod
    def parse(cls, frames: list[bytearray]) -> "JupyterMessage":
        try:
            _, _, header, parent, _, content, *_ = frames[frames.index(bytearray(_DELIMITER)) :]
        except ValueError:
            raise ProtocolError("a malformed message") from None
        return cls(decode(header, _Header).msg_type, decode(parent, _Header).msg_id, content)

    def is_idle(self) -> bool:
        return self.kind == "status" and decode(self.content, _Status).execution_state == "idle"

    def outcome(self) -> tuple[bool, float]:
        """Returns whether a reply's cell succeeded, and how many seconds the kernel says that it took."""
        reply = decode(self.content, _Status)
        return reply.status == "ok", reply.seconds

    def output(self) -> Output | None:
        match self.kind:
            case "stream":
                return decode(self.content, Stream)
            case "clear_output":
                return decode(self.content, Cleared)
            case "error":
                error = decode(self.content, _Error)
                return Raised(error.ename, error.evalue, "\n".join(error.traceback))
            case "execute_result" | "display_data" | "update_display_data":
                shown = decode(self.content, _Display)
                is_update = self.kind == "update_display_data"
                data = {mime: _text(form) for mime, form in shown.data.items()}
                note, is_result = shown.metadata.kernel_gateway, self.kind == "execute_result"
                return Display(
                    data,
                    shown.transient.display_id,
                    is_update,
                    note.saved,
                    is_result,
                    note.masked,
                    note.origin,
                    note.source,
                    note.size,
                )
        return None


def _text(form: Any) -> str:
    text = bytes(form)
    return decode(text, str) if text.startswith(b'"') else text.decode(errors="replace")
