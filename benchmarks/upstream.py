"""An MCP server that costs next to nothing, so that a benchmark times its caller."""

import itertools
import json
import sys
from functools import cache

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "upstream", "version": "0"},
    },
    "tools/list": {"tools": [{"name": "rows", "inputSchema": SCHEMA}]},
}


@cache
def rows(count: int) -> list[str]:
    """In two parts, around the first row's id: no two results are the same, so none can come from a cache."""
    made = [{"id": n, "email": f"person{n}@example.com", "plan": "team", "overdue": n % 977} for n in range(count)]
    return json.dumps({"content": [{"type": "text", "text": json.dumps(made)}]}).split("0", 1)


calls = itertools.count()
for request in map(json.loads, sys.stdin):
    if request.get("method") == "tools/call":
        before, after = rows(request["params"]["arguments"]["n"])
        answer = f'"result":{before}{next(calls)}{after}'
    elif request.get("method") in RESULTS:
        answer = f'"result":{json.dumps(RESULTS[request["method"]])}'
    else:
        answer = '"error":{"code":-32601,"message":"Unknown method"}'
    if "id" in request:
        print(f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},{answer}}}', flush=True)
