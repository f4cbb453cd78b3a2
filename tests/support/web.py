"""The sloppy server on loopback HTTP, in a thread, with an OAuth server beside it. A test can break it at will.

/json and /events are Streamable HTTP; /sse and /old are the older transport; /private needs a token.
"""

import base64
import hashlib
import json
import queue
import re
import secrets
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import anyio
import httpx2

from tests.support import sloppy
from tests.support.agent import COMMAND


class Web:
    def __init__(self, tls=None):
        self.port, self.tls = 0, tls
        self.requests, self.calls = [], []
        self.no_session_status = 404
        self.tokens, self.refresh_tokens, self.codes = set(), set(), {}
        self.metadata, self.declines = {}, False
        self.secret, self.lifetime, self.resource, self.scope = "open-sesame-4711", None, "/private", None
        self.tools = list(sloppy.TOOLS)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def url(self, path):
        return f"http://127.0.0.1:{self.port}{path}"

    def server(self, path, **settings):
        return {"url": self.url(path), "allowPrivateUrls": True, **settings}

    def start(self):
        self.sessions, self.sockets = {}, []
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        self._server.web, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for sock in self.sockets:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        for stream in self.sessions.values():
            stream.put(None)


async def login(config, name="it", *flags):
    """Runs the `login` command and plays its browser. Returns its exit status and what it printed."""
    printed = ""
    line = [COMMAND, "login", name, *flags, "--no-browser", "--config", config]
    async with await anyio.open_process(line) as process:
        async for chunk in process.stderr:
            printed += chunk.decode()
            if address := re.search(r"\n(http://127\.0\.0\.1:\S+)\n$", printed):
                async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
                    await browser.get(address[1])
        await process.wait()
    assert "Traceback" not in printed
    return process.returncode, printed


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """The gateway hangs up on an answer that is too large."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.web = web = self.server.web
        web.sockets.append(self.connection)
        web.requests.append(self)
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        match self.command, url.path:
            case _, "/private" if self.headers.get("authorization", "").removeprefix("Bearer ") not in web.tokens:
                self.reply(401, "", {"WWW-Authenticate": f'Bearer resource_metadata="{web.url("/resource")}"'})
            case _, "/private" if web.scope:
                self.reply(403, "", {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{web.scope}"'})
            case "POST", "/json" | "/events" | "/private" | "/messages":
                self.message(url.path)
            case "GET", "/sse" | "/old":
                self.stream()
            case _, "/moved":
                self.reply(307, "", {"Location": self.query["to"]})
            case _, "/page":
                self.reply(200, "<html>", {"Content-Type": "text/html"})
            case _, "/resource":
                self.reply(200, {"resource": web.url(web.resource), "authorization_servers": [web.url("")]})
            case _, "/.well-known/oauth-authorization-server":
                paths = {"authorization": "/authorize", "token": "/token", "registration": "/register"}
                endpoints = {f"{name}_endpoint": web.url(path) for name, path in paths.items()}
                known = {"issuer": web.url(""), "code_challenge_methods_supported": ["S256"]}
                self.reply(200, {**known, **endpoints, **web.metadata})
            case _, "/register":
                self.reply(201, {**json.loads(self.body), "client_id": "registered"})
            case _, "/authorize":
                web.codes[code := secrets.token_hex()] = self.query
                outcome = {"error": "access_denied"} if web.declines else {"code": code}
                query = urlencode({**outcome, "state": self.query["state"], "iss": web.url("")})
                self.reply(302, "", {"Location": f"{self.query['redirect_uri']}?{query}"})
            case _, "/token":
                self.token(dict(parse_qsl(self.body)))
            case _, "/json" | "/events" | "/private" | "/sse" | "/old":
                self.reply(405)
            case _:
                self.reply(404)

    do_POST = do_DELETE = do_GET

    def reply(self, status, body="", headers=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def message(self, path):
        request, web = json.loads(self.body), self.web
        session = self.headers.get("mcp-session-id") or self.query.get("session")
        if request.get("method") == "initialize" and not session:
            web.sessions[session := secrets.token_hex()] = queue.Queue()
        if session not in web.sessions:
            return self.reply(web.no_session_status if session else 400, "No valid session ID")
        arguments = request.get("params", {}).get("arguments", {})
        if request.get("method") == "tools/call":
            web.calls.append(arguments)
        if "status" in arguments:
            return self.reply(
                arguments["status"], "<html>", {"Content-Type": arguments.get("type", "application/json")}
            )
        if "hang_up" in arguments:
            return None
        lines, headers = sloppy.answer(request, web.tools), {"Mcp-Session-Id": session}
        if path == "/messages" or not lines:
            self.reply(202)
            return [web.sessions[session].put(line) for line in lines]
        if path == "/events":
            events = "".join(f"data: {line}\n\n" for line in lines)
            return self.reply(200, events, {**headers, "Content-Type": "text/event-stream"})
        return self.reply(200, lines[-1], headers)

    def stream(self):
        self.web.sessions[session := secrets.token_hex()] = lines = queue.Queue()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        self.wfile.write(f"event: endpoint\ndata: /messages?session={session}\n\n".encode())
        for line in iter(lines.get, None):
            self.wfile.write(f"data: {line}\n\n".encode())

    def token(self, form):
        web = self.web
        if form["grant_type"] == "client_credentials":
            if self.headers["authorization"] != "Basic " + base64.b64encode(f"robot:{web.secret}".encode()).decode():
                return self.reply(401, {"error": "invalid_client"})
            web.tokens.add(access := secrets.token_hex())
            return self.reply(200, {"access_token": access, "token_type": "Bearer", "expires_in": web.lifetime})
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] in web.refresh_tokens
            web.refresh_tokens.discard(form["refresh_token"])
        else:
            digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            is_valid = web.codes[form["code"]]["code_challenge"] == digest.decode().rstrip("=")
        if not is_valid:
            return self.reply(400, {"error": "invalid_grant"})
        web.tokens.add(access := secrets.token_hex())
        web.refresh_tokens.add(refresh := secrets.token_hex())
        return self.reply(200, {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})
