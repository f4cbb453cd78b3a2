"""The answer to `manage_session` `list`: the caller's recent sessions, for the model."""

import time
from collections.abc import Callable, Sequence

from kernel_gateway.journal.store import StoredSession

_MAX_SESSIONS = 30


def describe_sessions(sessions: Sequence[StoredSession], current: str | None, mask: Callable[[str], str]) -> str:
    """Returns a line for each of the sessions that were used last. `current` is the default session's handle.

    The titles are masked once more, since a session may have run under settings that mask less.
    """
    if not sessions:
        return "There are no earlier sessions to list. One from another project or other settings needs its handle."
    newest = sorted(sessions, key=lambda each: -each.last_used)[:_MAX_SESSIONS]
    older = f"{more} older sessions are left out." if (more := len(sessions) - len(newest)) else ""
    heading = f"Sessions by last use; it is now {_local(time.time())}. Pass a handle as `session` to carry on in it."
    return "\n".join(
        filter(None, [heading, *(f"{_line(each, current)}  {mask(each.title)}".rstrip() for each in newest), older])
    )


def _line(session: StoredSession, current: str | None) -> str:
    header = session.header
    assert header is not None
    facts = [f"{session.cells} cell{'s' * (session.cells != 1)}"]
    facts += ["a fork"] * header.is_fork + ["your default session"] * (header.handle == current)
    return f"{header.handle}  {_local(session.last_used)}  ({', '.join(facts)})"


def _local(moment: float) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M", time.localtime(moment))
