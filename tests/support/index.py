"""A package index and an npm registry on loopback, with tiny packages that tests make."""

import base64
import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

NO_USER_SETTINGS = {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"}


class Index(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, login=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        self.pages, self.requests, self.held = {}, [], {}
        self._packuments = {}

    @property
    def settings(self):
        return {"index_url": f"{self.url}/simple", "npm_registry": f"{self.url}/npm/"}

    def wheel(self, name, version="1.0", files=None, requires=(), scripts="", tag="py3-none-any"):
        """Unless `files` is given, it has one module of its own name, with a VERSION. Gives its path here."""
        stem = name.replace("-", "_")
        info = f"{stem}-{version}.dist-info"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: more"]
        files = {
            **(files or {f"{stem}/__init__.py": f"VERSION = {version!r}"}),
            f"{info}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {one}" for one in requires), ""]),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}",
        }
        files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for file, text in files.items():
                archive.writestr(file, text)
        return self._list(name, f"{stem}-{version}-{tag}.whl", data.getvalue())

    def source(self, name, setup):
        files = {"setup.py": setup, "pyproject.toml": _OWN_BACKEND}
        return self._list(name, f"{name}-1.0.tar.gz", _tar(f"{name}-1.0", files))

    def npm(self, name, version="1.0.0", files=None, **fields):
        manifest = {"name": name, "version": version, "type": "module", "main": "index.js", **fields}
        files = files or {"index.js": f"export const version = {json.dumps(version)};"}
        path = f"/npm/{name}/-/{version}.tgz"
        self.pages[path] = data = _tar("package", {"package.json": json.dumps(manifest), **files})
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"
        packument = self._packuments.setdefault(name, {"name": name, "versions": {}})
        packument["versions"][version] = {**manifest, "dist": {"tarball": self.url + path, "integrity": integrity}}
        self.pages[f"/npm/{name}"] = json.dumps({**packument, "dist-tags": {"latest": version}}).encode()
        return path

    def asked_for(self, text):
        return any(text in path for path in self.requests)

    def hold(self, path):
        """Requests for it wait until the event is set."""
        return self.held.setdefault(path, threading.Event())

    def _list(self, name, file, data):
        page, path = f"/simple/{name}/", f"/files/{file}"
        self.pages[path] = data
        self.pages[page] = self.pages.get(page, b"") + f'<a href="{path}">{file}</a>'.encode()
        return path


# With this, building needs nothing from the index, so only the gateway's rule stops it.
_OWN_BACKEND = '[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]\n'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index, path = self.server, unquote(self.path).removeprefix(self.server.url)
        index.requests.append(path)
        if path in index.held:
            index.held[path].wait(60)
        is_denied = index.authorization and self.headers["Authorization"] != index.authorization
        body = b"" if is_denied else index.pages.get(path, b"")
        with suppress(ConnectionError):
            self.send_response(401 if is_denied else 200 if body else 404)
            self.send_header("Content-Type", "text/html" if "/simple/" in path else "application/octet-stream")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def _tar(root, files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for file, text in files.items():
            member = tarfile.TarInfo(f"{root}/{file}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


@contextmanager
def running_index(login=None, tls=None):
    with Index(login, tls) as index:
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield index
        finally:
            for event in index.held.values():
                event.set()
            index.shutdown()
