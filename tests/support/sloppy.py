"""An MCP server written without an SDK, whose tool list no validator would accept and whose answers can be anything.

Arguments: `brittle` exits on a method that it does not know; `chatty` announces a change with every list;
`wait=FILE` starts only once FILE exists.
"""

import json
import os
import subprocess
import sys
import time

SLOPPY = {"command": sys.executable, "args": [__file__]}
TOOLS = [
    {"name": "no_schema"},
    {"name": "empty", "inputSchema": {}, "description": None},
    {"name": "wrong", "inputSchema": {"type": "string", "properties": [], "required": True}, "annotations": 5},
    {"name": "odd_parts", "inputSchema": {"properties": {"a": "string"}}, "outputSchema": {"type": "array"}},
    "not a tool",
    {"name": "act", "title": "Act", "annotations": {"readOnlyHint": True, "destructiveHint": "no", "title": 5}},
]
_INITIALIZED = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {"listChanged": True}, "resources": {}},
    "serverInfo": {"name": "sloppy", "version": "0"},
}
_CHANGED = json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})


def answer(request, tools):
    """The lines to send. A call's arguments say what it does: raw, size, add, stderr, hang, orphan or exit."""
    if "id" not in request:
        return []
    params, before = request.get("params", {}), []
    arguments = params.get("arguments", {})
    match request["method"]:
        case "initialize":
            result = _INITIALIZED
        case "tools/list":
            result = {"tools": tools}
            before += [_CHANGED] * ("chatty" in sys.argv)
        case "resources/list":
            page = params.get("cursor", "a")
            result = {"resources": [{"name": page, "uri": f"note://{page}"}], "nextCursor": "b"}
        case "resources/read":
            result = {"contents": [{"uri": params["uri"], "text": "noted"}]}
        case "tools/call":
            sys.stderr.write(arguments.get("stderr", ""))
            time.sleep(arguments.get("hang", 0))
            if "orphan" in arguments:
                subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"])
            if "exit" in arguments:
                sys.exit(arguments["exit"])
            if "raw" in arguments and "requestState" not in params:
                return [arguments["raw"].replace("ID", str(request["id"]))]
            if "add" in arguments:
                tools.append({"name": arguments["add"]})
                before.append(_CHANGED)
            result = {"content": [{"type": "text", "text": "x" * arguments.get("size", 0) or "called"}]}
        case _:
            if "brittle" in sys.argv:
                sys.exit(1)
            return [json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "what?"}})]
    return [*before, json.dumps({"result": result, "jsonrpc": "2.0", "id": request["id"]})]


if __name__ == "__main__":
    while any(word.startswith("wait=") and not os.path.exists(word[5:]) for word in sys.argv):
        time.sleep(0.02)
    print("Starting up for ann@example.com", flush=True)
    for request in map(json.loads, sys.stdin):
        for line in answer(request, TOOLS):
            print(line, flush=True)
