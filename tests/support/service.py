"""`kernel-gateway serve --http` on a loopback port, and its clients."""

import os
import re
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from prometheus_client.parser import text_string_to_metric_families

from tests.support.agent import COMMAND, Agent, until, write_config

ERAS = ["legacy", "auto"]
MODERN = "2026-07-28"
ACCEPT = {"Accept": "application/json, text/event-stream"}
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
}


def token_of(name):
    return f"{name}-0123456789abcdef"


def tokens(*names):
    return {name: token_of(name) for name in names}


@dataclass(frozen=True)
class Service:
    process: subprocess.Popen
    folder: Path
    url: str

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def http(self, caller=None, token=None):
        token = token or (caller and token_of(caller))
        headers = ACCEPT | ({"Authorization": f"Bearer {token}"} if token else {})
        # Nothing here is TLS, and loading the certificates would take longer than most tests.
        return httpx2.AsyncClient(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    @asynccontextmanager
    async def agent(self, caller=None, mode="auto", token=None, **options):
        async with (
            self.http(caller, token) as http,
            Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode, **options) as client,
        ):
            yield Agent(client, self.folder)

    async def metric(self, name, caller="alice", **labels):
        async with self.http(caller) as http:
            text = (await http.get("/metrics")).raise_for_status().text
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == f"kernel_gateway_{name}" and labels.items() <= sample.labels.items()
        )

    async def until_metric(self, name, value, **labels):
        with anyio.fail_after(30):
            while await self.metric(name, **labels) != value:
                await anyio.sleep(0.02)

    async def ended(self):
        await until(lambda: self.process.poll() is not None, 150)
        return self.process.returncode


async def modern_call(http, tool, arguments, headers=None, **params):
    """One request as it is on the wire, for what the SDK's client would not send."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    }
    params = {"name": tool, "arguments": arguments, "_meta": meta, **params}
    routing = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": tool}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return await http.post("/mcp", json=body, headers=routing | (headers or {}))


@asynccontextmanager
async def serving(folder, settings=None, *, flags=(), env=None, program=(COMMAND,)):
    command = [*program, "serve", "--http", "0", "--config", str(write_config(folder, settings or {})), *flags]
    with open(log := folder / "log", "w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=file, env=os.environ | (env or {}))
    try:
        await until(lambda: "Serving MCP" in log.read_text() or process.poll() is not None, 150)
        url = re.search(r"Serving MCP at (http://127.0.0.1:\d+)/mcp", log.read_text())
        assert url, log.read_text()
        yield Service(process, folder, url[1])
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()
    assert process.returncode == 0 and "Traceback" not in log.read_text(), log.read_text()
