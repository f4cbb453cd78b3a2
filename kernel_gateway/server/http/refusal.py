"""An HTTP request that is turned away before it reaches MCP."""

import math

from mcp_types import INVALID_REQUEST
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response


class HttpRefusalError(Exception):
    """A refusal with an HTTP status. `reason` is the word for it in the metrics."""

    def __init__(self, status: int, reason: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.headers = headers or {}

    def response(self, *, for_person: bool = False) -> Response:
        """Returns the refusal as text, or as a JSON-RPC error, since that is the body whose message clients pass on."""
        if for_person:
            return PlainTextResponse(f"{self}\n", self.status, self.headers)
        error = {"code": INVALID_REQUEST, "message": str(self)}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, self.status, self.headers)


def later(reason: str, message: str, seconds: float = 1, status: int = 429) -> HttpRefusalError:
    """Returns a refusal that tells the client when to try again."""
    whole = math.ceil(seconds)
    return HttpRefusalError(status, reason, f"{message} Try again in {whole} s.", {"Retry-After": str(whole)})


def require_method(request: Request, *methods: str) -> None:
    if request.method not in methods:
        raise HttpRefusalError(405, "method", f"Use {' or '.join(methods)} here.", {"Allow": ", ".join(methods)})
