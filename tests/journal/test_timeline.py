"""The audit log's rows, in which an approval and its call are one."""

from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.timeline import Timeline


def test_every_page_has_each_approved_call_once_with_its_own_approval(tmp_path):
    journal = Journal(tmp_path, create=True)
    first, second, _ = (journal.begin_entry(1, "fx.send", name) for name in ("a", "b", "declined"))
    journal.begin_entry(1, "fx.send", "b", second)
    journal.begin_entry(1, "fx.read", "free")
    journal.begin_entry(1, "fx.send", "a", first)
    journal.begin_entry(2, "fx.send", "c", journal.begin_entry(2, "fx.send", "c"))
    expected = [("declined", None), ("b", "b"), ("free", None), ("a", "a"), ("c", "c")]

    def shown(rows):
        return [(row.entry.arguments, row.approval and row.approval.arguments) for row in rows]

    timeline = Timeline(journal)
    assert timeline.total == 5
    for skip in range(6):
        assert shown(timeline.rows(skip, 2)) == expected[skip : skip + 2]
    assert shown(timeline.rows(0, 5, cell=2)) == expected[4:]
    assert journal.entry_counts(1) == {"fx.send": 3, "fx.read": 1}
    assert len(Timeline(journal, joins_approvals=False).rows(0, 99)) == 8
    journal.close()
