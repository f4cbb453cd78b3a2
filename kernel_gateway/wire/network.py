"""The network proxy, as a kernel and a session know it."""

from typing import Literal

from msgspec import Struct

# Nothing listens here. The warden answers a connection to it with a socket whose other end the gateway holds.
PROXY_HOST, PROXY_PORT = "127.0.0.1", 3128
# NO_PROXY is for a client such as axios, which addresses the proxy itself and would be sent to it a second time.
PROXY_ENVIRONMENT = dict.fromkeys(
    ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), f"http://{PROXY_HOST}:{PROXY_PORT}"
) | {"NODE_USE_ENV_PROXY": "1", "NO_PROXY": f"{PROXY_HOST}:{PROXY_PORT}"}


class NetworkEvent(Struct, frozen=True):
    """A connection that a cell asked for, and its outcome.

    `detail` is the address that it reached, or else a sentence that says why not.
    """

    host: str
    port: int
    outcome: Literal["connected", "refused", "failed"]
    detail: str
