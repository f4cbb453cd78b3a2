"""TypeScript cells beside Python cells, through MCP with default settings.

.venv/bin/python benchmarks/typescript.py
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

_LANGUAGES = ("typescript", "python")
_CELLS = {
    "Warm 1+1 (ms)": ("1+1", "1+1", "2"),
    "Warm cell with a declaration, a loop and a print (ms)": (
        "let total: number = 0; for (const n of [1, 2, 3]) total += n; console.log(total)",
        "total = 0\nfor n in [1, 2, 3]: total += n\nprint(total)",
        "6\n",
    ),
}
_FIRST = "New session to first result (ms)"


async def _timed(client: Client, session: str, language: str, code: str, expected: str) -> float:
    started = time.perf_counter()
    result = await client.call_tool("execute_code", {"code": code, "language": language, "session": session})
    elapsed = 1000 * (time.perf_counter() - started)
    if (text := getattr(result.content[0], "text", None)) != expected:
        raise SystemExit(f"{code!r} gave {text!r}")
    return elapsed


async def main(rounds: int, cells: int) -> None:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.toml")).write_text('state_dir = "state"')
        command = str(Path(sys.executable).with_name("kernel-gateway"))
        async with Client(StdioServerParameters(command=command, args=["serve", "--config", str(config)])) as client:
            for _ in range(rounds):
                for index, language in enumerate(_LANGUAGES):
                    started = time.perf_counter()
                    created = await client.call_tool("manage_session", {"action": "new"})
                    session = (created.meta or {})["kernel_gateway"]["session"]
                    await _timed(client, session, language, "1", "1")
                    samples[_FIRST][language].append(1000 * (time.perf_counter() - started))
                    for name, cell in _CELLS.items():
                        for _ in range(cells):
                            samples[name][language].append(
                                await _timed(client, session, language, cell[index], cell[2])
                            )
                    await client.call_tool("manage_session", {"action": "close", "session": session})
    print("| Median (95th percentile) | TypeScript | Python |\n|---|---|---|")
    for name, by_language in samples.items():
        print(f"| {name} | {' | '.join(_summary(by_language[language]) for language in _LANGUAGES)} |")


def _summary(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} ({sorted(values)[int(0.95 * len(values))]:.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cells", type=int, default=200)
    options = parser.parse_args()
    anyio.run(main, options.rounds, options.cells)
