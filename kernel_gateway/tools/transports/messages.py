"""A transport's messages on their way to the SDK, which would leave a call waiting for an answer it cannot read."""

import json
import logging
import re
from collections import deque
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.message import SessionMessage
from mcp_types import (
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)
from pydantic import ValidationError

from kernel_gateway.tools import loose
from kernel_gateway.tools.transports.link import UNREADABLE, Link

logger = logging.getLogger(__name__)

EDGE_CHARS = 300
LOST_ANSWER = -39_999  # outside the range that JSON-RPC reserves; never sent to a server
_VERSION = r'"jsonrpc"\s*:\s*"[^"]*"'
_ID = r'"id"\s*:\s*"?(\d{1,18})"?'
_FIRST_ID = re.compile(rf"[^{{]*\{{\s*(?:{_VERSION}\s*,\s*)?{_ID}")
_LAST_ID = re.compile(rf"{_ID}\s*(?:,\s*{_VERSION}\s*)?\}}\s*$")
_KIND = re.compile(r'"(method|result|error)"\s*:')
# Servers written without an SDK answer notifications too.
_TO_A_NOTIFICATION = re.compile(r'"result"\s*:\s*(null|\{\s*\})|-32601')


@dataclass(frozen=True)
class Unreadable:
    """The two ends of a message. Its id is at one of them, if it has one."""

    head: str
    tail: str
    reason: str = UNREADABLE

    @classmethod
    def of(cls, text: str) -> "Unreadable":
        return cls(text[:EDGE_CHARS], text[-EDGE_CHARS:])


class Incoming(ObjectReceiveStream[Any]):
    def __init__(self, name: str, stream: Any, link: Link, end_reason: str) -> None:
        self._name = name
        self._stream = stream
        self._link = link
        self._end_reason = end_reason
        self._failures: deque[SessionMessage] = deque()
        self._warned = False
        self._misnumbered = 0

    async def receive(self) -> SessionMessage:
        while not self._failures:
            try:
                item = await self._stream.receive()
            except (anyio.EndOfStream, anyio.ClosedResourceError):
                self._link.end(self._end_reason)
                raise
            if isinstance(item, SessionMessage):
                self._observe(item.message)
                return item
            if isinstance(item, ValidationError):
                item = Unreadable.of(_text_of(item))
            if isinstance(item, Unreadable):
                self._give_up(item)
        return self._failures.popleft()

    async def aclose(self) -> None:
        self._link.calls.clear()
        if self._link.shortcut:
            self._link.shortcut.close()
        await self._stream.aclose()

    def _observe(self, message: Any) -> None:
        match message:
            case JSONRPCResponse():
                self._answered(message.id, message.result, "content" in message.result or "contents" in message.result)
                if isinstance(tools := message.result.get("tools"), list):
                    message.result["tools"] = loose.repair(tools)
            case JSONRPCError(id=None):
                may_answer_a_notification = self._link.has_cancelled and message.error.code != PARSE_ERROR
                if not may_answer_a_notification:
                    self._fail(list(self._link.calls), "the server rejected a request, and did not say which")
            case JSONRPCError(id=int() | str() as id_):
                self._answered(id_, message.error, isinstance(id_, int) and not self._link.has_cancelled)
            case JSONRPCNotification(method="notifications/tools/list_changed"):
                self._link.tools_changed()

    def _answered(self, id_: RequestId, outcome: dict[str, Any] | ErrorData, is_to_a_call: bool) -> None:
        """An answer under an id that was never sent is some call's. Which, shows once the others have theirs."""
        link, id_ = self._link, coerce_request_id(id_)
        link.calls.discard(id_)
        if link.shortcut:
            link.shortcut.settle(id_, outcome)
        link.suspects.discard(id_)
        if not link.suspects or not link.suspects <= link.calls:  # one that was given up may have been the one
            link.suspects, self._misnumbered = set(), 0
        if is_to_a_call and not link.has_sent(id_):
            link.suspects |= link.calls
            self._misnumbered += 1
        if 0 < len(link.suspects) <= self._misnumbered:
            self._fail(list(link.suspects), "the server answered with the wrong id")

    def _give_up(self, item: Unreadable) -> None:
        kind = _KIND.search(item.head)
        has_version = '"jsonrpc"' in item.head + item.tail
        if kind[1] != "method" if kind else has_version:
            if found := _FIRST_ID.match(item.head) or _LAST_ID.search(item.tail):
                return self._fail([int(found[1])], item.reason)
            if has_version and not _TO_A_NOTIFICATION.search(item.head):
                return self._fail(list(self._link.calls), item.reason)
        if not self._warned:
            self._warned = True
            logger.warning("Server '%s' writes text that is not MCP among its messages. It is ignored.", self._name)
        return None

    def _fail(self, ids: list[Any], reason: str) -> None:
        if ids:
            logger.warning("Server '%s': %s.", self._name, reason)
        self._link.calls.difference_update(ids)
        error = ErrorData(code=LOST_ANSWER, message=reason)
        for id_ in ids:
            self._failures.append(SessionMessage(JSONRPCError(jsonrpc="2.0", id=id_, error=error)))
            if self._link.shortcut:
                self._link.shortcut.settle(id_, error)


class Outgoing(ObjectSendStream[SessionMessage]):
    def __init__(self, stream: Any, link: Link) -> None:
        self._stream = stream
        self._link = link

    async def send(self, item: SessionMessage) -> None:
        if isinstance(item.message, JSONRPCRequest) and isinstance(item.message.id, int):
            self._link.last_id = max(self._link.last_id, item.message.id)
        match item.message:
            case JSONRPCRequest(method="tools/list", params={"_meta": meta}) if self._link.shortcut:
                self._link.shortcut.envelope = {"_meta": meta}
            case JSONRPCRequest(method="tools/call" | "resources/read") as request:
                self._link.calls.add(request.id)
            case JSONRPCNotification(method="notifications/cancelled", params={"requestId": cancelled}):
                self._link.calls.discard(cancelled)
                self._link.has_cancelled = True
        await self._stream.send(item)

    async def aclose(self) -> None:
        await self._stream.aclose()


def _text_of(error: ValidationError) -> str:
    """What the SDK's SSE transport failed to parse. The problem nearest the top has all of it."""
    problem = min(error.errors(), key=lambda problem: len(problem["loc"]) - (problem["type"] == "missing"))
    return problem["input"] if isinstance(problem["input"], str) else json.dumps(problem["input"])
