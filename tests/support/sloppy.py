"""An MCP server written without an SDK, whose tool list no validator would accept."""

import json
import sys

TOOLS = [
    {"name": "no_schema"},
    {"name": "empty", "inputSchema": {}, "description": None},
    {"name": "wrong", "inputSchema": {"type": "string", "properties": [], "required": True}, "annotations": 5},
    {"name": "odd_parts", "inputSchema": {"properties": {"a": "string"}}, "outputSchema": {"type": "array"}},
    "not a tool",
]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "sloppy", "version": "0"},
    },
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": [{"type": "text", "text": "called"}]},
}

if __name__ == "__main__":
    print("Starting up for ann@example.com", flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = RESULTS.get(request["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
