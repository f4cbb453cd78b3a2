"""The audit log as a person reads it: an approval and the call that followed it are one row."""

from typing import NamedTuple

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import AuditEntry


class Row(NamedTuple):
    """An entry of the audit log, its number there, and the entry of the approval that it followed, if any."""

    number: int
    entry: AuditEntry
    approval: AuditEntry | None


class Timeline:
    """The rows of one journal. Unless it `joins_approvals`, each entry is a row."""

    def __init__(self, journal: Journal, *, joins_approvals: bool = True) -> None:
        self._journal = journal
        self._approvals = journal.approvals() if joins_approvals else {}
        self._joined = set(self._approvals.values())
        self.total = journal.last_id("audit") - len(self._joined)

    def rows(self, skip: int, limit: int, cell: int | None = None) -> list[Row]:
        """Returns the rows after the first `skip`, or only those of them that are one cell's."""
        after = skip
        for number in sorted(self._joined):
            after += number <= after
        entries = self._journal.numbered_entries(after, limit + len(self._joined), cell)
        kept = [(number, entry) for number, entry in entries if number not in self._joined][:limit]
        return [Row(number, entry, self._approval_of(number)) for number, entry in kept]

    def _approval_of(self, number: int) -> AuditEntry | None:
        if (approval := self._approvals.get(number)) is None:
            return None
        ((_, entry),) = self._journal.numbered_entries(approval - 1, 1)
        return entry
