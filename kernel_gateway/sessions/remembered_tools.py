"""The tools that a person has approved for the rest of a session."""

from collections.abc import Callable

from kernel_gateway.journal.journal import Journal

_NOTE = "approved tools"


class RememberedTools:
    """Keeps the approved tools in the journal, under a key.

    Those of another key do not count. So a fork's copy does not have them, and a new policy makes them void.
    """

    def __init__(self, journal: Journal, key: Callable[[], str]) -> None:
        self._journal = journal
        self._key = key
        self._tools = journal.note(_NOTE, dict[str, list[str]]) or {}

    def __contains__(self, tool: str) -> bool:
        return bool(self._tools) and tool in self._tools.get(self._key(), ())

    def add(self, tool: str) -> None:
        if tool not in (tools := self._tools.get(key := self._key(), [])):
            self._tools = {key: [*tools, tool]}
            self._journal.set_note(_NOTE, self._tools)
