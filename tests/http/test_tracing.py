"""Spans of requests, cells and tool calls join the client's trace, reach a collector, and hold nothing private."""

import json
import secrets
import subprocess

import pytest
from mcp_types import ElicitResult

from tests.support.agent import COMMAND, Answer, served, until, write_config
from tests.support.collector import META_SERVER, collecting
from tests.support.service import ERAS, modern_call, serving, token_of, tokens

pytestmark = pytest.mark.anyio

PARENT = "00f067aa0ba902b7"
EVERY_WAY = """
import json
metas = tools.m.get(), json.loads(tools.m.get.raw()["content"][0]["text"]), resources.read("m", "meta:")
print(json.dumps(metas))
"""


def new_trace(flags="01"):
    trace = secrets.token_hex(16)
    return trace, f"00-{trace}-{PARENT}-{flags}"


async def run(agent, code, meta, **arguments):
    return Answer(await agent.client.call_tool("execute_code", {"code": code, **arguments}, meta=meta))


@pytest.fixture(scope="module")
def collector():
    with collecting() as it:
        yield it


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory, collector):
    settings = {
        "servers": {"m": META_SERVER},
        "policy": {"ask": ["m.ask"]},
        "pii": {"mode": "off"},
        "http": {"tokens": tokens("alice")},
        "tracing": {"endpoint": collector.url},
    }
    env = {"OTEL_BSP_SCHEDULE_DELAY": "10", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=value"}
    async with serving(tmp_path_factory.mktemp("tracing"), settings, env=env) as it:
        yield it


async def spans_of(collector, trace):
    await until(lambda: "tools/call execute_code" in collector.of(trace))
    return collector.of(trace)


@pytest.mark.parametrize("mode", ERAS)
async def test_a_trace_goes_from_the_client_through_a_cell_to_a_server(service, collector, mode):
    async with service.agent("alice", mode) as unnamed:
        agent = await unnamed.started()
        for number in (1, 2):  # the kernel's tasks must not keep the first trace
            trace, parent = new_trace()
            meta = {"traceparent": parent, "tracestate": "a=b", "baggage": "user=ann"}
            answer = await run(agent, EVERY_WAY, meta, session=agent.session)
            spans = await spans_of(collector, trace)
            request, cell = spans["tools/call execute_code"], spans["cell"]
            assert (request.parent, cell.parent) == (PARENT, request.id)
            assert request.attributes["kernel_gateway.caller"] == "alice"
            assert cell.attributes == {
                "kernel_gateway.session": agent.stored.name,
                "kernel_gateway.language": "python",
                "kernel_gateway.cell": number,
                "kernel_gateway.tool_calls": 3,
                "kernel_gateway.outcome": "ok",
            }
            calls = [span for span in collector.spans if span.parent == cell.id]
            assert [span.name for span in calls] == ["call m.get", "call m.get", "call m.resources/read"]
            sent = [{"traceparent": f"00-{trace}-{span.id}-01", "tracestate": "a=b"} for span in calls]
            assert json.loads(answer.text) == sent
    assert collector.headers["x-key"] == "value"


async def test_a_header_serves_unless_the_request_itself_names_a_trace(service, collector):
    (outer, header), (inner, parent) = new_trace(), new_trace()
    async with service.http("alice") as http:
        await modern_call(http, "execute_code", {"code": "1"}, {"traceparent": header})
    assert (await spans_of(collector, outer))["tools/call execute_code"].parent == PARENT
    async with service.agent("alice") as agent:
        for wrong in ("nonsense", 7, [parent]):
            answer = await run(agent, "print(tools.m.get()['traceparent'])", {"traceparent": wrong})
            assert (await spans_of(collector, answer.text.split("-")[1]))["tools/call execute_code"].parent == ""
        unsampled, flagged = new_trace("00")
        assert unsampled in (await run(agent, "tools.m.get()", {"traceparent": flagged})).text
    async with service.http("alice") as http:
        meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "traceparent": parent}
        meta["io.modelcontextprotocol/clientCapabilities"] = {}
        await modern_call(http, "execute_code", {"code": "1"}, {"traceparent": header}, _meta=meta)
    await spans_of(collector, inner)
    assert not collector.of(unsampled)


async def test_spans_have_outcomes_and_no_code_values_handles_or_errors(service, collector):
    code = """
for call in (tools.m.fail, tools.m.PRIVATE, tools.PRIVATE.get, tools.m.ask, lambda **_: resources.list(given)):
    try:
        call(PRIVATE=given)
    except ToolError as error:
        print(error)
raise type("PRIVATE", (Exception,), {})(given)
"""

    async def decline(*_):
        return ElicitResult(action="decline")

    trace, parent = new_trace()
    async with service.agent("alice", "legacy", elicitation_callback=decline) as agent:
        with pytest.raises(Exception, match="Unknown tool"):
            await agent.client.call_tool("PRIVATE", {})
        with pytest.raises(Exception, match="no such prompt"):
            await agent.client.get_prompt("PRIVATE")
        answer = await run(agent, code, {"traceparent": parent, "baggage": "a=PRIVATE"}, context={"given": "PRIVATE"})
    await spans_of(collector, trace)
    found = [(it.name, it.attributes["error.type"]) for it in collector.spans if it.trace == trace and it.is_error]
    assert found == [
        ("call m.fail", "error"),
        ("refusal", "invalid"),
        ("refusal", "invalid"),
        ("approval m.ask", "declined"),
        ("refusal", "invalid"),
        ("cell", "error"),
        ("tools/call execute_code", "error"),
    ]
    sent = b"".join(collector.bodies)
    assert not [text for text in ("PRIVATE", answer.meta["session"], token_of("alice")) if text.encode() in sent]


async def test_on_stdio_the_last_spans_are_sent_as_the_gateway_stops(tmp_path, collector):
    trace, parent = new_trace()
    settings, env = {"tracing": {"endpoint": collector.url}}, {"OTEL_BSP_SCHEDULE_DELAY": "600000"}
    async with served(tmp_path, settings, env=env) as agent:
        await run(agent, "1", {"traceparent": parent})
    assert "cell" in await spans_of(collector, trace)


async def test_by_default_nothing_is_loaded_sent_or_passed_on(tmp_path, collector):
    trace, parent = new_trace()
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "PYTHONPROFILEIMPORTTIME": "1"}
    async with served(tmp_path, {"servers": {"m": META_SERVER}}, env=env) as agent:
        assert json.loads((await run(agent, EVERY_WAY, {"traceparent": parent, "baggage": "a=b"})).text) == [{}] * 3
    assert "kernel_gateway.server.app" in agent.log and "opentelemetry.sdk" not in agent.log
    assert not collector.of(trace)


def test_without_the_extra_the_refusal_names_it(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['opentelemetry.sdk'] = None")
    config = write_config(tmp_path, {"tracing": {"endpoint": "http://127.0.0.1:4318"}})
    command = [COMMAND, "serve", "--http", "0", "--config", config]
    done = subprocess.run(command, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "mcp-kernel-gateway[otel]" in done.stderr
