"""The searcher, by words and with the real model."""

import logging
import sqlite3
import sys
from contextlib import asynccontextmanager, closing

import anyio
import psutil
import pytest
from pydantic import ValidationError

from kernel_gateway.config.settings import Settings
from kernel_gateway.config.tables import SearchSettings
from kernel_gateway.errors import ConfigError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.broker import Broker
from kernel_gateway.tools.search import warmup
from kernel_gateway.tools.search.entry import MAX_INDEXED, Entry
from kernel_gateway.tools.search.searcher import Searcher
from tests.support.agent import until
from tests.support.sloppy import SLOPPY

pytestmark = pytest.mark.anyio

ENTRIES = [
    Entry("mail", "sendMessage", "", "Sends a message to its recipients.", "to subject attachments"),
    Entry("code", "list_repositories", "", "Those of an organization."),
    Entry("crm", "get_customer", "", "One customer, by id."),
    Entry("crm", "delete_customer", "", "One customer, by id."),
    Entry("My Server", "get-row", "", "", "", "tools.My_Server.get_row"),
    Entry("crm", "get_row_of_row", "Get row", "Get row, get row. My server tools."),
    Entry("sky", "forecast", "", "Tomorrow's weather in a city, such as Zürich."),
    Entry("news", "hot", "", "获取微博热搜榜"),
    Entry("charts", "word_cloud"),
    Entry("misc", "do"),
    Entry("youtube", "top"),
    Entry("index", "list_packages"),
]
CRM = [entry for entry in ENTRIES if entry.server == "crm"]


@asynccontextmanager
async def running(state_dir, **settings):
    searcher = Searcher(SearchSettings(**settings), state_dir)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(searcher.run)
        yield searcher
        tasks.cancel_scope.cancel()


async def names(searcher, query, entries=ENTRIES, limit=3):
    return [entry.name for entry in await searcher.rank(entries, query, limit)]


def embedders():
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in children if "kernel_gateway.tools.search.embedder" in child.cmdline()]


@pytest.fixture
def lexical(tmp_path):
    return Searcher(SearchSettings(ranking="lexical"), tmp_path)


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("sending messages", "sendMessage"),
        ("attachment", "sendMessage"),
        ("repo", "list_repositories"),
        ("remove a customer", "delete_customer"),
        ("client libraries", "list_packages"),
        ("you tube", "top"),
        ("forcast", "forecast"),
        ("zurich", "forecast"),
        ("微博热搜", "hot"),
        ("wordcloud", "word_cloud"),
        ('weather" OR (* \ud800', "forecast"),
        ("weather " * 100_000, "forecast"),
        ("do", "do"),
        *((name, "get-row") for name in ("get-row", "My Server.get-row", "get_row", "`tools.My_Server.get_row()`")),
    ],
    ids=lambda value: ascii(value[:30]),
)
async def test_the_right_entry_is_first(lexical, query, name):
    assert (await names(lexical, query))[0] == name


async def test_an_exact_name_beats_one_that_differs_in_case(lexical):
    entries = [Entry("a", "Run", "run", "run"), Entry("b", "run")]
    assert await names(lexical, "run", entries) == ["run", "Run"]


async def test_only_what_is_given_and_matches_is_found(lexical):
    assert await names(lexical, "xylophone") == []
    assert await names(lexical, "get-row", CRM, limit=1) == ["get_row_of_row"]
    assert await names(lexical, "forecast", ENTRIES[:3]) == []
    assert await names(lexical, "tides", [ENTRIES[6]._replace(description="Tides.")]) == ["forecast"]
    assert await names(lexical, "tides") == []


async def test_a_large_catalogue_lets_others_run_and_is_forgotten_when_it_goes(lexical):
    many = [Entry("s", f"tool{n}") for n in range(MAX_INDEXED + 1)]
    finished = []

    async def search(query, entries):
        finished.extend(await names(lexical, query, entries, 1))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(search, "tool4999", many)
        tasks.start_soon(search, "weather", ENTRIES)
    await search("repo", ENTRIES)
    assert finished == ["forecast", "tool4999", "list_repositories"]
    assert len(lexical._lexical.numbers) == len(ENTRIES)


async def test_the_model_loads_at_the_first_search_and_then_ranks_by_meaning(tmp_path):
    pytest.importorskip("onnxruntime")
    async with running(tmp_path) as searcher:
        await anyio.wait_all_tasks_blocked()
        assert not embedders()
        assert await names(searcher, "will it rain") == []
        if not await searcher.prepare(ENTRIES):
            pytest.skip("needs the model hub")
        assert (await names(searcher, "will it rain"))[0] == "forecast"
        assert (await names(searcher, "get-row"))[0] == "get-row"
        assert await names(searcher, "will it rain", CRM) == []
        with anyio.move_on_after(0):
            await names(searcher, "a client")
        added = [*ENTRIES, Entry("skills", "book_flight", "", "Buys an airline ticket. \ud800")]
        assert await searcher.prepare(added)
        assert (await names(searcher, "travel by plane", added))[0] == "book_flight"
        embedders()[0].kill()
        assert await names(searcher, "weather") == ["forecast"]

    # A restart reads the cache: with every vector in it the same, meaning no longer tells the entries apart.
    cache = tmp_path / "embeddings.sqlite3"
    with closing(sqlite3.connect(cache)) as database, database:
        database.execute("UPDATE vectors SET vector = (SELECT vector FROM vectors WHERE rowid = 7)")
    async with running(tmp_path) as searcher:
        assert await searcher.prepare(ENTRIES)
        assert len(await names(searcher, "will it rain", limit=99)) == len(ENTRIES)

    for path in tmp_path.glob("embeddings.*"):
        path.write_bytes(b"damaged" * 1000)
    folder = pytest.importorskip("huggingface_hub").try_to_load_from_cache(SearchSettings().model, "tokenizer.json")
    async with running(tmp_path, model=folder.removesuffix("tokenizer.json")) as searcher:
        assert await searcher.prepare(ENTRIES)
        assert (await names(searcher, "will it rain"))[0] == "forecast"
    assert not embedders()


async def test_a_gateway_that_serves_starts_the_model_before_any_search(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(warmup, "_DELAY_SECONDS", 0)
    settings = Settings.model_validate({"state_dir": tmp_path, "servers": {"it": SLOPPY}})
    async with Broker(settings, Credentials()).running() as broker, warmup.warming(broker):
        await until(embedders)


async def test_a_model_that_cannot_load_is_logged_once_and_words_still_work(tmp_path, caplog):
    pytest.importorskip("onnxruntime")
    async with running(tmp_path, ranking="semantic", model=str(tmp_path / "none")) as searcher:
        for _ in range(2):
            assert not await searcher.prepare(ENTRIES)
            assert await names(searcher, "weather") == ["forecast"]
    [warning] = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert "No such file" in warning and "none/tokenizer.json" in warning


async def test_without_the_extra_auto_is_lexical_and_semantic_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    async with running(tmp_path) as searcher:
        assert not await searcher.prepare(ENTRIES)
    with pytest.raises(ConfigError, match=r"mcp-kernel-gateway\[semantic\]"):
        Searcher(SearchSettings(ranking="semantic"), tmp_path)


@pytest.mark.parametrize("model", ["./models/mini", "mini", "a/b/c"])
def test_a_model_is_never_read_from_the_current_folder(model):
    with pytest.raises(ValidationError, match="absolute path"):
        SearchSettings(model=model)
