"""Each caller reaches a `per_caller` server over a connection of its own, with the credentials in its entry."""

import ast
import os
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import psutil
import pytest

from kernel_gateway.config.accounts import home_folder
from tests.support.agent import COMMAND, until, write_config
from tests.support.person import notebook
from tests.support.personal import PERSONAL
from tests.support.service import serving, tokens
from tests.support.web import Web

pytestmark = pytest.mark.anyio

ALICES, BOBS, OWNERS = "alices-own-0123456789", "bobs-own-9876543210", "owners-own-5555555555"
CALLERS = tokens("alice", "bob", "carol", "dave")
ENVIRONMENT = {"ALICES_KEY": ALICES, "AWS_PROFILE": "owner", "AWS_REGION": "eu-west-1", "SHOP_PIN": "4711"}
MAIL = PERSONAL | {"env": {"API_TOKEN": OWNERS, "ADMIN_TOKEN": OWNERS, "STAGE": "live"}, "inheritEnv": ["SHOP_*"]}
MAIL["env"]["TOKEN_FILE"] = "${callerHome}/token.json"


def account(topic, token="", **servers):
    return {"servers": {"mail": {"env": {"TOPIC": topic, "API_TOKEN": token}}, **servers}}


def settings_with(web, **callers):
    entries = {
        "alice": account("zeppelin", "${ALICES_KEY}", wiki={"headers": {"authorization": f"Bearer {ALICES}"}}),
        "bob": account("harpsichord", BOBS, wiki={"headers": {"Authorization": f"Bearer {BOBS}"}}),
        "dave": account("broken"),
        "*": {"policy": {"deny": ["payroll.*"]}},
    }
    wiki = web.server("/private", per_caller=True, headers={"Authorization": f"Bearer {OWNERS}", "X-Team": "red"})
    servers = {"mail": MAIL, "wiki": wiki, "payroll": PERSONAL}
    return {"servers": servers, "http": {"tokens": CALLERS, "callers": entries | callers}}


@pytest.fixture(scope="module")
def web():
    with Web() as web:
        web.tokens |= {ALICES, BOBS, OWNERS}
        yield web


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory, web):
    async with serving(tmp_path_factory.mktemp("accounts"), settings_with(web), env=ENVIRONMENT) as it:
        assert not processes_of(it) and not web.requests
        yield it


def processes_of(service):
    def is_personal(process):
        try:
            return process.cmdline()[1:] == PERSONAL["args"]
        except psutil.Error:
            return False

    return {each.pid for each in psutil.Process(service.process.pid).children() if is_personal(each)}


async def pid(agent, server="mail", **arguments):
    return int(await agent.ok(f"tools.{server}.me(**{arguments!r})['pid']"))


async def environment(agent, server="mail"):
    """Read from outside, since the cell's output is masked."""
    return psutil.Process(await pid(agent, server)).environ()


async def command(service, *arguments, **variables):
    line = [COMMAND, *arguments, "--config", str(service.folder / "config.toml")]
    done = await anyio.run_process(line, check=False, env=os.environ | ENVIRONMENT | variables)
    return done.returncode, (done.stdout + done.stderr).decode()


@asynccontextmanager
async def calling(agent, server, gate):
    """Keeps a call in flight for the block, and checks that it then succeeds."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: pid(agent, server, until=str(gate)))
        await until(gate.with_suffix(".waiting").exists)
        try:
            yield
        finally:
            gate.touch()


async def test_a_process_has_its_callers_credentials_and_none_of_the_servers_own(service):
    async with service.agent("alice") as alice, service.agent("bob", "legacy") as bob:
        hers, his = await environment(alice), await environment(bob)
        assert await pid(alice) == await pid(alice) != await pid(bob)
    assert (hers["API_TOKEN"], his["API_TOKEN"]) == (ALICES, BOBS)
    assert (hers["STAGE"], hers["AWS_REGION"]) == ("live", "eu-west-1")
    assert not {"ADMIN_TOKEN", "AWS_PROFILE", "SHOP_PIN", "ALICES_KEY"} & (hers.keys() | his.keys())
    assert len({hers["HOME"], his["HOME"], os.environ["HOME"]}) == 3
    assert os.stat(hers["HOME"]).st_mode & 0o777 == 0o700


async def test_each_place_where_a_process_would_keep_its_data_is_its_callers_own(service):
    for caller in ("alice", "bob"):
        async with service.agent(caller) as agent:
            env, folder = await environment(agent), psutil.Process(await pid(agent)).cwd()
        assert folder == env["HOME"] and env["TOKEN_FILE"] == f"{folder}/token.json"
        assert os.path.dirname(env["npm_config_cache"]) == os.path.dirname(env["MEMORY_FILE_PATH"]) == folder
        assert os.listdir(env["TMPDIR"]) == []
        Path(env["TMPDIR"], "left").touch()


async def test_forgetting_a_caller_erases_its_home_folder_and_no_other(service):
    left, stays = (home_folder(service.folder / "state", caller, "mail") for caller in ("left", "bob"))
    for home in (left, stays):
        home.mkdir(parents=True, exist_ok=True)
        (home / "token.json").touch()
    assert (await command(service, "login", "mail", "--caller", "left", "--forget"))[0] == 0
    assert not left.exists() and (stays / "token.json").exists()


async def test_a_remote_server_gets_each_callers_headers_in_a_session_of_its_own(service, web):
    for caller in ("alice", "bob"):
        async with service.agent(caller) as agent:
            assert await agent.ok("tools.wiki.act()") == "'called'"
    calls = [each.headers for each in web.requests if "tools/call" in each.body]
    assert [each["authorization"] for each in calls] == [f"Bearer {ALICES}", f"Bearer {BOBS}"]
    assert len({each["mcp-session-id"] for each in calls}) == 2 and calls[0]["x-team"] == "red"
    assert not any(OWNERS in str(each.headers) for each in web.requests)


async def test_a_caller_with_no_account_is_told_how_to_get_one(service, web):
    async with service.agent("alice") as alice, service.agent("carol") as carol:
        await alice.ok("tools.mail.me(), tools.wiki.act()")
        before = processes_of(service), len(web.calls)
        assert "`env` in the table [http.callers.carol.servers.mail]" in await carol.fails("tools.mail.me()")
        assert f"{service.url}/login/wiki" in await carol.fails("tools.wiki.act()")
        status = (await carol.call("search_tools")).text
        assert "[http.callers.carol.servers.mail]" in status and "login wiki --caller carol" in status
        assert (processes_of(service), len(web.calls)) == before


async def test_an_entry_of_accounts_alone_keeps_the_policy_for_all_callers(service):
    async with service.agent("alice") as alice:
        assert "denied" in await alice.fails("tools.payroll.me()")


async def all_it_can_learn(agent, word):
    """Everything that the gateway says of the servers to a caller who looks for a word, without the word itself."""
    await agent.run("tools.mail.me()")
    told = [await agent.call("search_tools", query=query, detail="full") for query in ("", "read folder", word)]
    told += [await agent.call("describe_tools", names=[name]) for name in ("mail.me", "mail.read_it", "read_it")]
    for code in ("print(tools.mail)", "resources.list()", "tools.mail.me(); describe_tools(['mail.me'])"):
        told.append(await agent.run(code))
    listings = await agent.client.list_prompts(), await agent.client.list_tools(), agent.client.instructions
    return "\n".join([*(each.text + each.notices for each in told), *map(str, listings)])


async def test_nothing_that_one_connection_learns_reaches_another_caller(service):
    async with service.agent("alice") as alice, service.agent("bob") as bob, service.agent("dave") as dave:
        hers = await all_it_can_learn(alice, "zeppelin")
        for part in ("read_zeppelin", "Mind the zeppelin", "mail.zeppelin", "note://zeppelin", "about_zeppelin"):
            assert part in hers
        assert "the mailbox is locked" in await dave.fails("tools.mail.me()")
        his = await all_it_can_learn(bob, "zeppelin")
        assert "Mind the harpsichord" in his and "zeppelin" not in his and "locked" not in his
        async with service.agent("carol") as carol:
            nobodys = await all_it_can_learn(carol, "zeppelin")
        assert not any(word in nobodys for word in ("zeppelin", "harpsichord", "locked"))
    async with service.http("alice") as http:
        assert (await http.get("/metrics")).status_code == 403


async def test_credentials_are_masked_and_cannot_be_guessed_bit_by_bit(service):
    clipped = f"print({ALICES[:-4]!r} + '...')"
    async with service.agent("alice") as alice, service.agent("bob") as bob:
        assert "[SECRET" in await alice.ok("tools.mail.me()['env']['API_TOKEN'].split()")
        assert "[SECRET" in await alice.ok(clipped)
        assert "[SECRET" not in await bob.ok(clipped)
        assert (await bob.ok(f"print({ALICES!r}, {OWNERS!r})")).count("[SECRET") == 2
    await until(lambda: "[mail for alice] serving [SECRET]" in service.log)
    assert ALICES not in service.log


async def test_an_operators_notebook_uses_the_account_of_the_sessions_caller(service):
    async with service.agent("bob") as bob:
        handle = (await bob.run("1")).meta["session"]
    async with notebook(service.folder) as person:
        await person.run(f"%attach {handle}")
        assert ast.literal_eval((await person.run("tools.mail.me()['env']['TOPIC']")).result) == "harpsichord"


async def test_tools_and_doctor_check_each_callers_account(service):
    assert "read_harpsichord" in (await command(service, "tools", "--caller", "bob", "--server", "mail"))[1]
    status, printed = await command(service, "doctor")
    assert status == 1 and "Problems: 1\n" in printed
    assert "no HTTP caller gets its API_TOKEN, ADMIN_TOKEN, inheritEnv" in printed
    assert "ok    Server 'mail' for 'alice': 2 tools" in printed and "ok    Server 'wiki' for 'bob'" in printed
    assert "note  Server 'mail' for 'carol'" in printed and "FAIL  Server 'mail' for 'dave' is down" in printed


async def test_a_reload_closes_the_connections_whose_credentials_changed(service, web, tmp_path):
    async with service.agent("alice") as alice, service.agent("bob") as bob, service.agent("carol") as carol:
        hers, his, temp = await pid(alice), await pid(bob), (await environment(alice))["TMPDIR"]
        write_config(service.folder, settings_with(web, carol=account("carillon")))
        async with calling(alice, "mail", tmp_path / "gate"):
            assert (await command(service, "reload", ALICES_KEY="alices-new-0123456789"))[0] == 0
            assert (await environment(alice))["API_TOKEN"] == "alices-new-0123456789"
        await until(lambda: hers not in processes_of(service) and not os.path.exists(temp))
        assert await pid(bob) == his and (await environment(carol))["TOPIC"] == "carillon"

        carols = await pid(carol)
        write_config(service.folder, settings_with(web))
        assert (await command(service, "reload"))[0] == 0
        await until(lambda: carols not in processes_of(service))
        assert "this one has none" in await carol.fails("tools.mail.me()")


def crowded(**limits):
    entry = {"servers": {"a": {}, "b": {}, "c": {}}}
    http = {"tokens": CALLERS, "callers": dict.fromkeys(CALLERS, entry)}
    return {"servers": dict.fromkeys("abc", PERSONAL), "http": http, "limits": limits}


async def test_connections_are_bounded_and_a_busy_one_is_never_closed_for_room(tmp_path):
    async with (
        serving(tmp_path, crowded(account_connections=2)) as service,
        service.agent("alice") as alice,
        service.agent("bob") as bob,
        service.agent("carol") as carol,
    ):
        his, first = await pid(bob, "a"), await pid(alice, "a")
        second = await pid(alice, "b")
        await until(lambda: processes_of(service) == {his, second})  # her own made room, though his is older
        async with calling(alice, "b", tmp_path / "hers"):
            assert "this caller may have are in use" in await alice.fails("tools.c.me()")
            async with calling(bob, "a", tmp_path / "his"):
                assert "the gateway may have are in use" in await carol.fails("tools.a.me()")
            carols = await pid(carol, "a")
            assert processes_of(service) == {second, carols}
        assert await pid(alice, "a") != first


async def test_an_idle_connection_is_closed_and_opened_again(tmp_path):
    async with (
        serving(tmp_path, crowded(account_idle_seconds=0.3)) as service,
        service.agent("alice") as alice,
        service.agent("bob") as bob,
    ):
        async with calling(alice, "a", tmp_path / "gate"):
            his = await pid(bob, "a")
            await until(lambda: his not in processes_of(service))
            assert len(processes_of(service)) == 1  # hers was last used before his
        await until(lambda: not processes_of(service))
        assert "tools.a.me" in (await bob.call("search_tools", query="process", server="a")).text
        assert await pid(bob, "a") != his
    assert "is down" not in service.log
