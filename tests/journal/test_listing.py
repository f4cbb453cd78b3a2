"""Journals that nobody has open are summed up without a lock."""

import os
import time

import pytest

from kernel_gateway.journal.database import FILE, at_rest
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import CellRequest, SessionHeader
from kernel_gateway.journal.store import SessionStore


@pytest.fixture
def resting(tmp_path):
    store = SessionStore(tmp_path, 7)
    handle, folder = store.create()
    folder.write_header(SessionHeader(handle, "local", time.time()))
    os.utime(folder.path / FILE, (time.time() - 60,) * 2)
    assert at_rest(folder.path)
    return store, folder


def test_a_cell_that_is_only_in_the_log_is_counted(resting):
    store, folder = resting
    assert store.summary(folder).cells == 0
    with folder.read() as journal:
        journal.begin_cell(1, CellRequest("1"), None)
        assert store.summary(folder).cells == 1


def test_a_listing_opens_only_the_journals_that_have_changed(resting, monkeypatch):
    store, folder = resting

    def add_cell(number):
        with folder.read() as journal:
            journal.begin_cell(number, CellRequest("1"), None)
        os.utime(folder.path / FILE, (time.time() - 50 + number,) * 2)

    add_cell(1)
    (listed,) = store.open_to("local", None)
    with monkeypatch.context() as patch:
        patch.delattr(Journal, "header")
        assert [it.header for it in store.open_to("local", None)] == [listed.header]
        assert not store.open_to("another", None)
    add_cell(2)
    assert [it.cells for it in store.open_to("local", None)] == [2]
    assert folder.take()
    folder.erase()
    assert not store.open_to("local", None)


def test_a_journal_that_changes_while_it_is_read_is_read_again(resting, monkeypatch):
    store, folder = resting
    latest = Journal.latest

    def overtaken(journal):
        monkeypatch.undo()
        stale = latest(journal)
        with folder.read() as writer:
            writer.begin_cell(1, CellRequest("1"), None)
        return stale

    monkeypatch.setattr(Journal, "latest", overtaken)
    assert store.summary(folder).cells == 1


def test_a_sweep_leaves_the_users_own_folders(tmp_path):
    store = SessionStore(tmp_path, 7)
    for name in ("2026-notes", "0" * 32):
        (store.root / name).mkdir()
        (store.root / name / "a.txt").touch()
        os.utime(store.root / name / "a.txt", (1, 1))
    store.sweep()
    assert os.listdir(store.root) == ["2026-notes"]
