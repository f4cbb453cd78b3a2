"""Which clients get the view, and who may call its tools."""

import json
from dataclasses import replace

import pytest
from mcp.client.extension import advertise
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult

from tests.support.agent import served
from tests.support.service import ERAS, serving, tokens
from tests.view.apps import APPS, EXTENSION, LOAD, RefusedError, View, audited, has_real_value, settings

pytestmark = pytest.mark.anyio

FOR_THE_MODEL = ["execute_code", "search_tools", "describe_tools", "read_output", "manage_session"]
MASKED = ["view_cell", "view_stop", "view_calls"]
REAL = ["view_values", "view_reveal", "view_download", "view_upload"]
EMAIL = LOAD + "print(people[0]['email'], end='')"


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    http = {"tokens": tokens("alice", "bob", "small"), "callers": {"small": {"limits": {"request_mb": 1}}}}
    async with serving(folder, settings(http=http, policy={"ask": ["fx.echo"]})) as it:
        yield it


async def listed(agent):
    return (await agent.client.list_tools()).model_dump(mode="json", by_alias=True, exclude_none=True)["tools"]


async def assert_has_view(agent):
    assert EXTENSION in agent.client.server_capabilities.extensions
    tools = await listed(agent)
    assert [tool["name"] for tool in tools] == FOR_THE_MODEL + MASKED + REAL
    assert len(json.dumps(tools[:5])) < 6000
    assert all(tool["_meta"] == {"ui": {"visibility": ["app"]}} for tool in tools[5:])
    view = await View.of(agent)
    assert view.key not in json.dumps(tools) and not (await agent.client.list_resources()).resources

    answer = await agent.run(EMAIL)
    assert not has_real_value(answer.result) and answer.result.structured_content is None
    assert {block.type for block in answer.result.content} == {"text"}
    assert view.key not in (sent := answer.result.model_dump_json()) and view.uri not in sent
    assert answer.notices.endswith(f"{answer.meta['session']}/1")
    assert not has_real_value(cell := await view.call("view_cell", answer))
    assert cell["parts"] == [{"kind": "text", "text": answer.text}]
    assert await view.call("view_values", answer, tokens=[answer.text]) == {answer.text: "zofia@example.com"}


async def assert_has_none(agent, view=None):
    offered = agent.client.server_capabilities
    assert offered.resources is None and EXTENSION not in (offered.extensions or {})
    tools = await listed(agent)
    assert [tool["name"] for tool in tools] == FOR_THE_MODEL and "ui://" not in json.dumps(tools)
    answer = await agent.run("1")
    assert "Shown" not in answer.notices
    with pytest.raises(MCPError, match=r"Unknown tool\. There are: execute_code, .* manage_session\.$"):
        await agent.client.call_tool("view_cell", {"key": view and view.key, **answer.meta})
    with pytest.raises(MCPError, match="Method not found"):
        await agent.client.read_resource(view.uri if view else "ui://kernel-gateway")


@pytest.mark.parametrize("mode", ERAS)
async def test_on_stdio_a_client_that_declares_apps_gets_the_view(tmp_path, mode):
    async with served(tmp_path, settings(), mode=mode, **APPS) as agent:
        await assert_has_view(agent)


@pytest.mark.parametrize("mode", ERAS)
async def test_over_http_only_a_client_that_declares_apps_gets_the_view(service, mode):
    other_type = {"extensions": [advertise(EXTENSION, {"mimeTypes": ["text/other"]})]}
    async with service.agent("alice", mode, **APPS) as agent:
        await assert_has_view(agent)
        for options in ({}, other_type):
            async with service.agent("alice", mode, **options) as plain:
                await assert_has_none(plain, await View.of(agent))


async def test_for_any_other_client_the_view_is_not_even_loaded(tmp_path):
    async with served(tmp_path, env={"PYTHONVERBOSE": "1"}) as agent:
        await assert_has_none(agent)
    loaded = {line.split("'")[1] for line in agent.log.splitlines() if line.startswith("import 'kernel_gateway.")}
    assert {name for name in loaded if ".view." in name} == {"kernel_gateway.server.view.offer"}
    assert not (tmp_path / "state/view").exists()


async def test_it_can_be_turned_off(tmp_path):
    async with served(tmp_path, {"view": {"enabled": False}}, **APPS) as agent:
        await assert_has_none(agent)


async def test_a_call_without_the_key_is_refused_and_audited(agent, view):
    answer = await agent.run(EMAIL)
    for tool in MASKED + REAL:
        for key in (None, "", "0" * 32, "é", [view.key], view.uri.split("/")[3]):
            with pytest.raises(RefusedError, match="Only the view in the chat"):
                await view.call(tool, answer, key=key, tokens=[answer.text])
    assert set(await audited(agent)) == {(tool.replace("_", ":"), "refused") for tool in MASKED + REAL}


async def test_a_view_belongs_to_its_caller(service):
    async with service.agent("alice", **APPS) as alice, service.agent("bob", **APPS) as bob:
        hers, his = await View.of(alice), await View.of(bob)
        answer, own = await alice.run(EMAIL), await bob.run("1")
        with pytest.raises(MCPError, match="no such resource"):
            await bob.client.read_resource(hers.uri)
        with pytest.raises(RefusedError, match="Only the view"):
            await replace(hers, agent=bob).call("view_values", answer, tokens=[answer.text])
        with pytest.raises(RefusedError, match="closed, erased or has expired"):
            await his.call("view_values", answer, tokens=[answer.text])
        assert (await his.call("view_reveal", own, text=answer.text))["text"] == answer.text
        assert (await hers.call("view_reveal", answer, text=answer.text))["text"] == "zofia@example.com"
    assert await service.metric("requests_total", tool="view_reveal", outcome="ok") == 2


async def test_over_http_a_file_comes_in_pieces_or_as_its_link_and_uploads_fit_a_request(service):
    async with service.agent("small", **APPS) as agent, service.http("small") as http:
        view, answer = await View.of(agent), await agent.run("open('a.txt', 'w').write('abc'); deliver('a.txt')")
        cell = await view.call("view_cell", answer)
        (file,) = cell["files"]
        assert await view.call("view_download", answer, id=file["id"]) == {"name": "a.txt", "data": "YWJj"}
        link = (await view.call("view_download", answer, id=file["id"], can_save=False))["link"]
        assert link == file["location"] and (await http.get(link)).text == "abc"
        largest = "AAAA" * (cell["uploads"]["bytes"] // 3)
        assert len(largest) > 10**6 and await view.call("view_upload", answer, name="b", data=largest) == "b"
        assert "PUT /files" in cell["uploads"]["for_larger"]


async def test_in_sealed_mode_nothing_real_passes_until_it_is_turned_on_and_old_views_outlast_a_restart(tmp_path):
    sealed = settings(pii={"mode": "sealed"})
    code = LOAD + "name = people[0]['email']; open('a.txt', 'w').write(name); deliver('a.txt', name=name + '.txt')"
    async with served(tmp_path, sealed, **APPS) as agent:
        tools = await listed(agent)
        assert [tool["name"] for tool in tools] == FOR_THE_MODEL + MASKED
        assert "cannot read tokens" in tools[0]["description"]
        view, answer = await View.of(agent), await agent.run(code)
        assert not has_real_value(cell := await view.call("view_cell", answer))
        assert cell["tools"] == MASKED and cell["files"][0]["name"] == "[EMAIL_1].txt"
        for tool in REAL:
            with pytest.raises(RefusedError, match=r"turned off \(view\.(reveal|downloads|uploads)\)"):
                await view.call(tool, answer)
    async with served(tmp_path, sealed | {"view": {"reveal": True}}, **APPS) as agent:
        assert "can reveal tokens" in (await listed(agent))[0]["description"]
        view = replace(view, agent=agent)
        assert (await view.call("view_cell", answer))["files"] == cell["files"]
        assert await view.call("view_values", answer, tokens=["[EMAIL_1]"]) == {"[EMAIL_1]": "zofia@example.com"}


@pytest.mark.parametrize("mode", ERAS)
async def test_a_cell_that_waits_for_an_approval_says_so_and_its_reply_names_it_once(service, mode):
    code, seen = "tools.fx.echo(text='a')", []

    async def approve(*_):
        seen.append(await view.call("view_cell", code=code))
        return ElicitResult(action="accept", content={"approve": True})

    async with service.agent("alice", mode, elicitation_callback=approve, **APPS) as agent:
        view = await View.of(agent)
        answer = await agent.run(code)
    assert [(cell["status"], cell["waits_for_person"]) for cell in seen] == [("running", True)]
    assert answer.text == "'a'" and answer.notices.count("Shown to the user") == 1
