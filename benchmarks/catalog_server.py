"""Lists the tools that one server of a catalogue has. They cannot be called.

python benchmarks/catalog_server.py CATALOG SERVER
"""

import json
import sys
from pathlib import Path

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": sys.argv[2], "version": "0"},
    },
    "tools/list": {"tools": json.loads(Path(sys.argv[1]).read_bytes())[sys.argv[2]]},
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request.get("method"))
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
