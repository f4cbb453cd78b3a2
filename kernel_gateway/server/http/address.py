"""Where the service listens, and the names by which it may be reached."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import Request

from kernel_gateway.config.http import AUTHORITY, Http, is_loopback
from kernel_gateway.errors import ConfigError
from kernel_gateway.server.http.refusal import HttpRefusalError
from kernel_gateway.server.http.slow_clients import UNREAD_SECONDS
from kernel_gateway.system.sockets import drop_if_unread

_BACKLOG = 2048
_ADDRESS = re.compile(r"(?:(?:(?P<host>[\w.-]*)|\[(?P<six>[0-9a-fA-F:.]+)\]):)?(?P<port>[0-9]{1,5})")
_AUTHORITY = re.compile(AUTHORITY)


@dataclass(frozen=True)
class ListenAddress:
    """The address given with --http. `host` is as it was given, and `ip` what will be bound."""

    host: str
    ip: str
    port: int

    @classmethod
    def of(cls, text: str) -> "ListenAddress":
        if not (match := _ADDRESS.fullmatch(text)) or int(match["port"]) > 65_535:
            raise ConfigError(f"--http takes [HOST:]PORT, such as 8000, 0.0.0.0:8000 or [::1]:8000, and not '{text}'.")
        host = match["host"] or match["six"] or "127.0.0.1"
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise ConfigError(f"--http: no address was found for '{host}'.") from None
        return cls(host.lower(), str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0]), int(match["port"]))

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.ip)

    def url(self, port: int) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{port}/mcp"

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.ip else socket.AF_INET
        try:
            listener = socket.create_server(
                (self.ip, self.port), family=family, backlog=_BACKLOG, dualstack_ipv6=self.ip == "::"
            )
        except (OSError, ValueError) as error:
            why = str(getattr(error, "strerror", error)).partition(" (")[0]
            raise ConfigError(f"Cannot listen on {self.host}, port {self.port}: {why}.") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for an ACK
        drop_if_unread(listener, UNREAD_SECONDS)
        return listener


class AllowedHosts:
    """Checks a request's Host and Origin headers.

    That keeps web pages out, whether they come by their own origin or by a name of theirs that was pointed at this
    machine.
    """

    def __init__(self, settings: Http, address: ListenAddress) -> None:
        self._hosts = _pattern((address.host, *settings.allowed_hosts), r"(?::[0-9]{1,5})?")
        self._origins = _pattern(settings.allowed_origins, "")

    def check(self, request: Request) -> None:
        host = ",".join(request.headers.getlist("host")).lower()
        if not (self._hosts.fullmatch(host) or _is_this_machine(host, request.scope["server"][0])):
            raise HttpRefusalError(421, "host", "This gateway does not go by that name. Add it to http.allowed_hosts.")
        origin = ",".join(request.headers.getlist("origin")).lower()
        if origin not in ("", f"http://{host}", f"https://{host}") and not self._origins.fullmatch(origin):
            raise HttpRefusalError(403, "origin", "Pages of that origin may not call. Add it to http.allowed_origins.")


def _pattern(entries: Iterable[str], without_port: str) -> re.Pattern[str]:
    parts = (
        re.escape(entry).replace(r"\*", "[0-9]{1,5}") + ("" if re.search(r":[0-9*]+$", entry) else without_port)
        for entry in entries
    )
    return re.compile("|".join(parts) or "(?!)")


def _is_this_machine(authority: str, reached: str) -> bool:
    if not (match := _AUTHORITY.fullmatch(authority)):
        return False
    with suppress(ValueError):
        # A socket for both families gives an IPv4 address in IPv6's form.
        own = ipaddress.ip_address(reached.removeprefix("::ffff:") if "." in reached else reached)
        return is_loopback(match["host"]) or ipaddress.ip_address(match["host"].strip("[]")) == own
    return False
