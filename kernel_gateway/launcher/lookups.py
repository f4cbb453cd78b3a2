"""Makes a failed DNS lookup say why it failed.

The sandbox has no DNS. The C library calls that a temporary failure, and a model would try again.
"""

import functools
import socket
from typing import Any

_OFFLINE = "the sandbox has no network, and sandbox.network lists no host"
_PROXIED = "the sandbox reaches hosts only through $HTTPS_PROXY. Use requests or httpx, or aiohttp with trust_env=True"


def explain_failures(*, has_network: bool) -> None:
    look_up = socket.getaddrinfo

    @functools.wraps(look_up)
    def getaddrinfo(host: Any, *more: Any, **options: Any) -> Any:
        try:
            return look_up(host, *more, **options)
        except socket.gaierror as error:
            reason = _PROXIED if has_network else _OFFLINE
            raise socket.gaierror(error.errno, f"Cannot look up {host!r}: {reason}") from None

    socket.getaddrinfo = getaddrinfo
