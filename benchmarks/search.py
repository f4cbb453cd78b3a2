"""Describing and searching a real catalogue: python benchmarks/search.py DATA_FOLDER

The folder holds catalog.json, `{server: [tool, ...]}`, and queries.jsonl, `{"query", "relevant": [[server, tool]]}`.
Next to this file are more queries for it, all model-labelled. The misses of those in search_held_out.jsonl were never
looked at in tuning.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import anyio
from mcp_types import Tool

from kernel_gateway.config.tables import SearchSettings
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.identifiers import PythonNames
from kernel_gateway.tools.search.searcher import Searcher


def bind(catalogue):
    servers = PythonNames(catalogue)
    for server, tools in catalogue.items():
        names = PythonNames(tool["name"] for tool in tools)
        for tool in tools:
            python_name = f"tools.{servers.python[server]}.{names.python[tool['name']]}"
            yield server, Binding(Tool.model_validate(tool), python_name)


def describe(bindings):
    for label, render in {
        "summary": lambda binding: binding.summary(),
        "documentation": lambda binding: binding.documentation(),
        "TypeScript": lambda binding: binding.documentation(language="typescript"),
    }.items():
        start = time.perf_counter()
        sizes = [len(render(binding)) for binding in bindings]
        seconds = time.perf_counter() - start
        median = statistics.median(sizes)
        print(f"{label}: {len(sizes)} tools in {seconds:.2f} s; median {median} characters, at most {max(sizes)}")


async def score(searcher, entries, path, is_labelled):
    places, seconds = [], []
    for case in map(json.loads, path.read_text().splitlines()):
        start = time.perf_counter()
        found = await searcher.rank(entries, case["query"], 5)
        seconds.append(time.perf_counter() - start)
        places.append([[entry.server, entry.name] in case["relevant"] for entry in found])
    first, top = (statistics.mean(any(hits[:count]) for hits in places) for count in (1, 5))
    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    hits = f"first {first:.1%}, top five {top:.1%}; " if is_labelled else ""
    print(f"  {path.name} ({len(places)}): {hits}median {median * 1000:.1f} ms, 95th percentile {slow * 1000:.1f} ms")


async def search(label, ranking, entries, state_dir, query_files, is_labelled=True):
    searcher = Searcher(SearchSettings(ranking=ranking), state_dir)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(searcher.run)
        start = time.perf_counter()
        is_semantic = await searcher.prepare(entries)
        if is_semantic == (ranking == "semantic"):
            print(f"{label}: {len(entries)} tools ready in {time.perf_counter() - start:.2f} s")
            for path in query_files:
                await score(searcher, entries, path, is_labelled)
        else:
            print(f"{label}: the model did not load")
        tasks.cancel_scope.cancel()


async def main(folder):
    bound = list(bind(json.loads((folder / "catalog.json").read_text())))
    describe([binding for _, binding in bound])
    entries = [binding.entry(server) for server, binding in bound]
    query_files = [folder / "queries.jsonl", *sorted(Path(__file__).parent.glob("search_*.jsonl"))]
    copies = [entry._replace(server=entry.server + " " * copy) for copy in range(7) for entry in entries]
    with tempfile.TemporaryDirectory() as state_dir:
        for ranking in ("lexical", "semantic"):
            await search(ranking, ranking, entries, Path(state_dir), query_files)
        await search("semantic, restarted", "semantic", entries, Path(state_dir), [])
        print("Seven copies of the catalogue:")
        for ranking in ("lexical", "semantic"):
            await search(ranking, ranking, copies, Path(state_dir), query_files[:1], is_labelled=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    anyio.run(main, parser.parse_args().folder)
