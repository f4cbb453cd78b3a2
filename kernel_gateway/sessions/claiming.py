"""Getting a session from whichever gateway has it."""

import anyio

from kernel_gateway.errors import SessionError
from kernel_gateway.journal.store import Folder
from kernel_gateway.sessions.operators import Operators

_HANDOVER_SECONDS = 10  # for a gateway that was just told to stop to say so
_HANDOVER_POLL_SECONDS = 0.05


async def claim(folder: Folder, handle: str, operators: Operators) -> None:
    """Returns with the folder taken."""
    deadline = anyio.current_time() + _HANDOVER_SECONDS
    while not folder.take():
        if door := operators.door:
            await door.reclaim(handle)
            if folder.take():
                break
        if folder.is_being_handed_over:
            deadline = anyio.current_time() + _HANDOVER_SECONDS
        if anyio.current_time() > deadline:
            raise SessionError(
                "This session is open in another gateway process. Use it there, or try again once that process "
                "has ended or has let the session hibernate."
            )
        await anyio.sleep(_HANDOVER_POLL_SECONDS)
