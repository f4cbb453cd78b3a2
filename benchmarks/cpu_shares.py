"""How two callers share the CPU, when one has eight spinning kernels and the other has one.

    .venv/bin/python benchmarks/cpu_shares.py [COMMAND THAT THE GATEWAY RUNS UNDER ...]

A kernel uses one core at most, so the shares can be equal only on one or two: on a larger machine, give it
`taskset -c 0,1`. Each kernel spins while the weights settle, and then reports the CPU time that it gets.
"""

import json
import re
import secrets
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KERNELS = {"many": 8, "one": 1}
SECONDS = 8
VERSION = "2026-07-28"
CELL = """
import time
while time.time() < {start}: pass
before = time.process_time()
while time.time() < {start} + {seconds}: pass
print(time.process_time() - before)
"""


def execute(url: str, token: str, **arguments: object) -> tuple[str, str]:
    """Runs a cell, and returns its output and its session."""
    meta = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": "execute_code", "arguments": arguments, "_meta": meta}
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": VERSION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "execute_code",
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, body, headers)) as answer:
        result = json.loads(re.findall(r"\{.*\}", answer.read().decode())[-1])["result"]
    assert not result.get("isError"), result
    return result["content"][0]["text"], result["_meta"]["kernel_gateway"]["session"]


def measure(url: str, tokens: dict[str, str], settle_seconds: float = 6) -> dict[str, float]:
    """Returns how many cores each of the two callers got."""
    sessions = [(name, execute(url, tokens[name], code="1")[1]) for name in KERNELS for _ in range(KERNELS[name])]
    code = CELL.format(start=time.time() + settle_seconds, seconds=SECONDS)
    with ThreadPoolExecutor(len(sessions)) as pool:
        runs = [(name, pool.submit(execute, url, tokens[name], code=code, session=it)) for name, it in sessions]
    return {name: sum(float(run.result()[0]) for each, run in runs if each == name) / SECONDS for name in KERNELS}


def describe(cores: dict[str, float]) -> str:
    total = sum(cores.values())
    return "; ".join(f"{KERNELS[name]} spinning: {got:.2f} cores, {got / total:.0%}" for name, got in cores.items())


def main() -> None:
    tokens = {name: secrets.token_hex(16) for name in KERNELS}
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)  # the gateway may run as another user
        entries = "".join(f'http.tokens.{caller} = "{token}"\n' for caller, token in tokens.items())
        (config := folder / "config.toml").write_text(f'state_dir = "state"\nsearch.ranking = "lexical"\n{entries}')
        serve = [Path(sys.executable).with_name("kernel-gateway"), "serve", "--http", "0", "--config", config]
        with subprocess.Popen([*sys.argv[1:], *serve], stderr=subprocess.PIPE, text=True) as gateway:
            try:
                url = next(found[1] for line in gateway.stderr or () if (found := re.search(r"MCP at (\S+)", line)))
                print(describe(measure(url, tokens)))
            finally:
                gateway.terminate()


if __name__ == "__main__":
    main()
