"""The calls that a server has been sent and has not yet answered."""

import asyncio
from collections.abc import Iterable
from typing import Any

from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import CONNECTION_CLOSED, ErrorData, RequestId

_FIRST_DIRECT_ID = 10**9  # clear of the SDK's, and within 32 bits for as many calls again


class InFlight:
    """One transport's unanswered tool calls and resource reads, whether the SDK sent them or the gateway did directly.

    A direct call has a waiter, which gets its result or an MCPError. The SDK waits for its own calls itself.
    """

    def __init__(self) -> None:
        self._calls: dict[RequestId, asyncio.Future[Any] | None] = {}
        self._maybe_misnumbered: set[RequestId] = set()  # those that an answer with a wrong id may have been for
        self._wrong_ids = 0  # how many such answers there were
        self._last_sdk_id = 0  # the SDK numbers its requests from 1
        self._last_direct_id = _FIRST_DIRECT_ID
        self._has_cancelled = False
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._calls)

    def __contains__(self, id_: RequestId) -> bool:
        return id_ in self._calls

    @property
    def ids(self) -> list[RequestId]:
        return list(self._calls)

    @property
    def has_cancelled(self) -> bool:
        """Whether any request was ever cancelled. Some servers answer that notification with an error."""
        return self._has_cancelled

    @property
    def expects_direct_answer(self) -> bool:
        """Whether a direct call is waiting, and no answer under a wrong id has yet to be matched to its call."""
        return not self._maybe_misnumbered and any(self._calls.values())

    def is_direct(self, id_: RequestId) -> bool:
        """Tells whether a direct call is waiting under this id."""
        return self._calls.get(id_) is not None

    def new_direct_id(self) -> int:
        """Returns an id for a direct call. Raises as the SDK would if the transport has closed."""
        if self._is_closed:
            raise _closed()
        self._last_direct_id += 1
        return self._last_direct_id

    def note_sdk_id(self, id_: int) -> None:
        """Records the id of any request that the SDK sends, so that its answer is not taken for a misnumbered one."""
        self._last_sdk_id = max(self._last_sdk_id, id_)

    def add(self, id_: RequestId, waiter: asyncio.Future[Any] | None = None) -> None:
        """Records a call that has been sent."""
        self._calls[id_] = waiter

    def resolve(self, id_: RequestId, outcome: object, *, is_to_a_call: bool = True) -> list[RequestId]:
        """Ends the call that a result or an ErrorData answers. Returns the calls now known to have been misnumbered.

        An answer under an id that was never sent belongs to some call. Which one shows once the others are answered.
        """
        is_usual = id_ in self._calls and not self._maybe_misnumbered
        self._end(id_, MCPError.from_error_data(outcome) if type(outcome) is ErrorData else outcome)
        if is_usual:
            return []
        self._maybe_misnumbered.discard(id_)
        # Start again if a call that the misnumbered answer may have been for has since been given up.
        if not self._maybe_misnumbered or not self._maybe_misnumbered <= self._calls.keys():
            self._maybe_misnumbered, self._wrong_ids = set(), 0
        if is_to_a_call and not self._was_sent(id_):
            self._maybe_misnumbered.update(self._calls)
            self._wrong_ids += 1
        return list(self._maybe_misnumbered) if len(self._maybe_misnumbered) <= self._wrong_ids else []

    def fail(self, ids: Iterable[RequestId], error: ErrorData) -> None:
        """Ends calls whose answers are lost."""
        for id_ in ids:
            self._end(id_, MCPError.from_error_data(error))

    def cancel(self, id_: RequestId) -> None:
        """Forgets a request that its caller has given up."""
        self._calls.pop(id_, None)
        self._has_cancelled = True

    def close(self) -> None:
        """Ends every call because the transport has closed, and refuses further direct ones."""
        self._is_closed = True
        for id_ in self.ids:
            self._end(id_, _closed())

    def _end(self, id_: RequestId, outcome: object) -> None:
        if (waiter := self._calls.pop(id_, None)) and not waiter.done():
            waiter.set_result(outcome)

    def _was_sent(self, id_: RequestId) -> bool:
        return isinstance(id_, int) and (0 < id_ <= self._last_sdk_id or _FIRST_DIRECT_ID < id_ <= self._last_direct_id)


def _closed() -> MCPError:
    return ConnectionClosedError(code=CONNECTION_CLOSED, message="Connection closed")
