"""Hosts and ports, as `sandbox.network` lists them and as a cell asks for them."""

import re
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

_HOST_AND_PORT = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:\[\]]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_MAX_NAME_CHARS = 253


class Destination(NamedTuple):
    """A host, with or without a port. Each host has one spelling here, so hosts can be compared as text."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Destination":
        """Parses a name or an address, perhaps with a port. Raises ValueError for any other text."""
        if text.count(":") > 1 and "[" not in text:
            text = f"[{text}]"
        if "%" in text or not (found := _HOST_AND_PORT.fullmatch(text)):
            raise ValueError(text)
        port = int(found["port"]) if found["port"] else None
        if port is not None and not 0 < port < 2**16:
            raise ValueError(text)
        return cls(str(IPv6Address(found["address"])) if found["address"] else _spell(found["name"]), port)

    @classmethod
    def parse_rule(cls, text: str) -> "Destination":
        """Parses a rule of `sandbox.network`, which is as for `parse` except that the host can be `*` or `*.NAME`."""
        if text.partition(":")[0] == "*":
            return cls("*", cls.parse("any" + text[1:]).port)
        if not text.startswith("*."):
            return cls.parse(text)
        host, port = cls.parse(text[2:])
        if _is_numeric(host):
            raise ValueError(text)
        return cls(f"*.{host}", port)

    def covers(self, host: str, port: int) -> bool:
        is_below = self.host.startswith("*.") and host.endswith(self.host[1:])
        return (is_below or self.host in (host, "*")) and self.port in (port, None)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"


def _spell(name: str) -> str:
    name = name.encode("idna").decode().lower().removesuffix(".")
    if len(name) > _MAX_NAME_CHARS or not _NAME.fullmatch(name):
        raise ValueError(name)
    return name


def _is_numeric(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return host.rpartition(".")[2].isdigit()
