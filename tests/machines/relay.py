"""Joins a Windows program's standard input and output to a Linux command's, over loopback, as ssh would.

Wine cannot hand a Windows pipe to a Linux program. `serving` is the Linux end, and running this file is the other.
"""

import hmac
import os
import secrets
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

_READ_BYTES = 2**16


@contextmanager
def serving(command, home):
    """Runs `command` for each connection that knows a secret. Gives the arguments that the other end needs."""
    secret = secrets.token_hex(16)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if not hmac.compare_digest(self.request.recv(len(secret), socket.MSG_WAITALL), secret.encode()):
                return
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            environment = {"PATH": os.environ["PATH"], "HOME": home}
            with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as node:
                threading.Thread(target=_copy, args=(self.request.recv, node.stdin.write, node.stdin.close)).start()
                _copy(node.stdout.read, self.request.send, lambda: self.request.shutdown(socket.SHUT_RDWR))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield [str(server.server_address[1]), secret]
        finally:
            server.shutdown()


def _copy(read, write, end):
    with suppress(OSError, ValueError):
        while data := read(_READ_BYTES):
            while data:
                data = data[write(data) :]
    with suppress(OSError):
        end()


def _connect(port, secret):
    sock = socket.create_connection(("127.0.0.1", int(port)))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    sock.sendall(secret.encode())
    sending = sys.stdin.buffer.raw.read, sock.send, lambda: sock.shutdown(socket.SHUT_WR)
    threading.Thread(target=_copy, args=sending, daemon=True).start()
    _copy(sock.recv, lambda data: os.write(1, data), lambda: os._exit(0))


if __name__ == "__main__":
    _connect(*sys.argv[1:])
