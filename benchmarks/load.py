"""Many callers on one gateway over HTTP: throughput, latency, and whether everything is given back afterwards.

    .venv/bin/python benchmarks/load.py

Each client is a caller with a token and sessions of its own, and sends its next cell as soon as the last is answered.
A cell prints its session's mark and count, so an output that went astray is seen. Every tenth also calls a tool.
Settings are the defaults, except that limits.live_sessions has room for all and no ranking model is loaded.
Exits 1 on any error, if more processes or descriptors are held at the end than at the start, or if under 98% of the
memory that the load took is given back. The rest is room that Python's allocator keeps, so a leak is looked for apart:
the gateway may hold at most 2% more Python objects after the load than after an earlier peak of as many sessions,
besides the size that it remembers of each closed session's folder.
"""

import argparse
import http.client
import json
import os
import platform
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

UPSTREAM = Path(__file__).with_name("upstream.py")
VERSION = "2026-07-28"
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
NUISANCES = {"flood": "while True: print('x' * 99)", "spin": "while True: pass"}
NUISANCE_SECONDS = 5
SETTLE_SECONDS = 3
MEMORY, BLOCKS = "PSS (MB)", "The gateway's allocated blocks"
MEMORY_KEPT, BLOCKS_SLACK, BLOCKS_PER_STORED = 0.02, 1.02, 20


class Client:
    """Plain HTTP, because the SDK's client would take more of the machine than the gateway does."""

    def __init__(self, port: int, token: str) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        self._token = token
        self._sessions: dict[str, tuple[str, int]] = {}  # by handle: its mark, and its count of cells
        self.faults = Counter[str]()

    def request(self, path: str, body: Any = None, **headers: str) -> str:
        headers |= {"Authorization": f"Bearer {self._token}", "Accept": "application/json, text/event-stream"}
        self._connection.request("POST" if body else "GET", path, body and json.dumps(body).encode(), headers)
        return self._connection.getresponse().read().decode()

    def call(self, tool: str, **arguments: Any) -> tuple[str, dict[str, Any]]:
        params = {"name": tool, "arguments": arguments, "_meta": ENVELOPE}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        routing = {"MCP-Protocol-Version": VERSION, "Mcp-Method": "tools/call", "Mcp-Name": tool}
        text = self.request("/mcp", body, **routing, **{"Content-Type": "application/json"})
        if "result" not in (answer := json.loads(text[text.index("{") :])):  # a slow answer is an event stream
            return answer["error"]["message"], {}
        return answer["result"]["content"][0]["text"], answer["result"].get("_meta", {}).get("kernel_gateway", {})

    def open(self, count: int) -> None:
        for _ in range(count):
            mark = f"mark{secrets.token_hex(8)}"
            text, meta = self.call("execute_code", code="count = 0", context={"mark": mark})
            assert meta.get("status") == "ok", text
            self._sessions[meta["session"]] = mark, 0

    def work(self, cells: int) -> list[float]:
        handles, seconds = list(self._sessions), []
        for number in range(cells):
            mark, count = self._sessions[handle := handles[number % len(handles)]]
            self._sessions[handle] = mark, count + 1
            code = "count += 1; print(mark, count)" + "; assert len(tools.up.rows(n=1)) == 1" * (number % 10 == 9)
            started = time.perf_counter()
            text, meta = self.call("execute_code", code=code, session=handle)
            seconds.append(time.perf_counter() - started)
            if (meta.get("status"), meta.get("state")) != ("ok", "kept"):
                self.faults[f"Error: {text[-200:]}"] += 1
            elif (text, meta["session"]) != (f"{mark} {count + 1}\n", handle):
                self.faults["Crossed output"] += 1
        return seconds

    def annoy(self, code: str, until: threading.Event) -> None:
        (handle,) = self._sessions
        while not until.is_set():
            text, meta = self.call("execute_code", code=code, session=handle, timeout=NUISANCE_SECONDS)
            if meta.get("status") != "timeout":
                self.faults[f"A nuisance stopped early: {text[-200:]}"] += 1

    def live_sessions(self) -> float:
        return sum(map(float, re.findall(r'_sessions\{state="(?:idle|busy)"\} (\S+)', self.request("/metrics"))))

    def close(self) -> None:
        with closing(self._connection):
            while self._sessions:
                text, _ = self.call("manage_session", action="close", session=self._sessions.popitem()[0])
                assert text.startswith("Closed"), text


@contextmanager
def gateway(tokens: list[str], live_sessions: int) -> Iterator[tuple[psutil.Process, int]]:
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.toml")).write_text(
            f"state_dir = 'state'\nsearch.ranking = 'lexical'\nlimits.live_sessions = {live_sessions}\n"
            f"servers.up = {{command = '{sys.executable}', args = ['{UPSTREAM}']}}\n"
            + "".join(f"http.tokens.caller{number} = '{token}'\n" for number, token in enumerate(tokens))
        )
        command = [sys.executable, "-m", "kernel_gateway", "serve", "--config", str(config), "--http", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                serving = re.search(r":(\d+)/mcp", line := process.stderr.readline())
                assert serving, line
                threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
                yield psutil.Process(process.pid), int(serving[1])
            finally:
                process.terminate()
                process.wait()


def holdings(process: psutil.Process, port: int, token: str) -> Counter[str]:
    """Of the gateway and every process under it."""
    time.sleep(SETTLE_SECONDS)
    held = Counter[str]()
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            held.update({"Processes": 1, "Descriptors": each.num_fds(), MEMORY: each.memory_full_info().pss / 1e6})
    with closing(Client(port, token)) as client:
        held[BLOCKS] = float(re.search(r"\nkernel_gateway_allocated_blocks (\S+)", client.request("/metrics"))[1])
    return held


def together(work: Callable[[Client, int], Any], clients: list[Client], total: int) -> list[Any]:
    shares = [len(range(number, total, len(clients))) for number in range(len(clients))]
    with ThreadPoolExecutor(len(clients)) as pool:
        return list(pool.map(work, clients, shares))


def measure(title: str, clients: list[Client], cells: int, process: psutil.Process) -> None:
    started, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    seconds = [each for share in together(Client.work, clients, cells) for each in share]
    rate, cpu = len(seconds) / (time.perf_counter() - started), (sum(process.cpu_times()[:2]) - cpu) / len(seconds)
    ranks = statistics.quantiles(seconds, n=100)
    print(f"{title:32}{len(seconds):8}{rate:9.0f}{ranks[49] * 1000:9.1f}{ranks[98] * 1000:9.1f}{cpu * 1000:18.2f}")


def main(options: argparse.Namespace) -> list[str]:
    tokens = [secrets.token_hex(16) for _ in range(options.clients + len(NUISANCES))]
    with gateway(tokens, options.sessions + len(NUISANCES)) as (process, port):
        everyone = [Client(port, token) for token in tokens]
        clients, nuisances = everyone[: options.clients], everyone[options.clients :]
        held = {"At start": holdings(process, port, tokens[0])}
        together(Client.open, clients, options.sessions)
        together(Client.work, clients, 10 * options.clients)
        _, meta = clients[0].call("execute_code", code=NUISANCES["flood"], timeout=1)
        clients[0].call("manage_session", action="close", session=meta["session"])
        clients[0].live_sessions()
        together(lambda client, _: client.close(), everyone, 0)
        held["Between"] = holdings(process, port, tokens[0])
        together(Client.open, clients, options.sessions)
        print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
        print(f"{'':32}{'Cells':>8}{'Cells/s':>9}{'p50 ms':>9}{'p99 ms':>9}{'Gateway CPU ms':>18}")
        measure(f"{options.clients} clients, {options.sessions} sessions", clients, options.cells, process)
        with ThreadPoolExecutor() as pool:
            done = threading.Event()
            together(Client.open, nuisances, len(nuisances))
            annoying = [
                pool.submit(it.annoy, code, done) for it, code in zip(nuisances, NUISANCES.values(), strict=True)
            ]
            try:
                measure("The same, beside flood and spin", clients, options.cells, process)
            finally:
                done.set()
            for future in annoying:
                future.result()
        live = clients[0].live_sessions()
        held["Under load"] = holdings(process, port, tokens[0])
        together(lambda client, _: client.close(), everyone, 0)
        held["After"] = holdings(process, port, tokens[0])
    print(f"\n{'':32}" + "".join(f"{name:>12}" for name in held))
    faults = [f"{fault} (x{count})" for fault, count in sum((each.faults for each in everyone), Counter()).items()]
    start, between, peak, after = held.values()
    kept = start[MEMORY] + MEMORY_KEPT * (peak[MEMORY] - start[MEMORY])
    limits = {MEMORY: kept, BLOCKS: BLOCKS_SLACK * between[BLOCKS] + BLOCKS_PER_STORED * options.sessions}
    for name in start:
        print(f"{name:32}" + "".join(f"{each[name]:12.0f}" for each in held.values()))
        if after[name] > (limit := limits.get(name, start[name])):
            faults.append(f"{name} ended above {limit:.0f}")
    print(f"Memory given back: {(peak[MEMORY] - after[MEMORY]) / (peak[MEMORY] - start[MEMORY]):.1%}")
    return faults + [f"Only {live:g} sessions were live"] * (live < options.sessions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sessions", type=int, default=500)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--cells", type=int, default=20_000, help="in each of the two rounds")
    found = main(parser.parse_args())
    print("\n" + ("\n".join(found) or "No errors, no crossed outputs, and no leak."))
    sys.exit(bool(found))
