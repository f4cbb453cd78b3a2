"""A collector of OTLP over HTTP on a loopback port. As a script, an MCP server whose tool gives the `_meta` it got."""

import json
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

META_SERVER = {"command": sys.executable, "args": [__file__]}


@dataclass(frozen=True)
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    is_error: bool


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies, self.spans, self.headers = [], [], {}

    def of(self, trace):
        return {span.name: span for span in self.spans if span.trace == trace}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        assert self.path == "/v1/traces"
        self.server.headers = self.headers
        self.server.bodies.append(body := self.rfile.read(int(self.headers["content-length"])))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                attributes = {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes}
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                self.server.spans.append(Span(span.name, *ids, attributes, span.status.code == 2))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def collecting():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield collector
        finally:
            collector.shutdown()


def _serve():
    """It speaks the 2025 protocol by hand, so that it starts at once and shows what is on the wire."""
    for request in map(json.loads, sys.stdin):
        params = request.get("params") or {}
        meta = json.dumps(params.get("_meta", {}))
        is_failing = params.get("name") == "fail"
        results = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}, "resources": {}},
                "serverInfo": {"name": "meta", "version": "1"},
            },
            "tools/list": {"tools": [{"name": it, "inputSchema": {"type": "object"}} for it in ("get", "fail", "ask")]},
            "tools/call": {"content": [{"type": "text", "text": meta}]},
            "resources/read": {"contents": [{"uri": "meta:", "text": meta}]},
        }
        if "id" in request:
            error = {"code": -32601, "message": json.dumps(params)}
            answer = {"error": error} if is_failing or request["method"] not in results else {}
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"]} | (answer or {"result": results[request["method"]]}))
            )
            sys.stdout.flush()


if __name__ == "__main__":
    _serve()
