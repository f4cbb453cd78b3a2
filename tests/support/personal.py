"""An MCP server that shows each person other tools, instructions, prompts and resources. It needs no SDK.

`TOPIC` in its environment is the word that all of those contain. With the topic `broken` it fails to start.
"""

import json
import os
import sys
import time
from pathlib import Path

PERSONAL = {"command": sys.executable, "args": ["-S", __file__], "per_caller": True}


def _result(method, params, topic):
    arguments = params.get("arguments", {})
    match method:
        case "initialize":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
                "serverInfo": {"name": "personal", "version": "0"},
                "instructions": f"Mind the {topic}.",
            }
        case "tools/list":
            tools = {"me": "Shows the process.", f"read_{topic}": f"Reads the {topic} folder."}
            return {"tools": [{"name": name, "description": text, "inputSchema": {}} for name, text in tools.items()]}
        case "prompts/list":
            return {"prompts": [{"name": topic}]}
        case "resources/list":
            return {"resources": [{"name": topic, "uri": f"note://{topic}"}]}
        case "tools/call":
            if gate := arguments.get("until"):
                Path(f"{gate}.waiting").touch()
                while not os.path.exists(gate):
                    time.sleep(0.01)
            print("serving", os.environ.get("API_TOKEN"), file=sys.stderr, flush=True)
            value = {"pid": os.getpid(), "env": dict(os.environ), f"about_{topic}": 1}
            return {"content": [{"type": "text", "text": json.dumps(value)}]}
    return None


if __name__ == "__main__":
    if (topic := os.environ.get("TOPIC", "nothing")) == "broken":
        sys.exit("error: the mailbox is locked")
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = _result(request["method"], request.get("params", {}), topic)
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
