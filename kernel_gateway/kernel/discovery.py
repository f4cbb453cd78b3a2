"""The preloaded objects `search_tools` and `describe_tools`, with which a cell finds tools and reads about them."""

from collections.abc import Iterable
from typing import Any

from kernel_gateway.kernel.proxy import Preloaded, Text, request


class Results(list[dict[str, Any]]):
    """Data for code, which prints as the text that the MCP tool gives."""

    text = ""

    def __repr__(self) -> str:
        return self.text


class SearchTools(Preloaded):
    """search_tools(query, server=None, limit=None, detail="summary"): tools and skills, best first.

    Each result has `server`, `tool` and `call`. With no query: the servers and their status, or one server's tools.
    """

    _preloaded_as = "search_tools"

    def __call__(
        self, query: str | None = None, server: str | None = None, limit: int | None = None, detail: str = "summary"
    ) -> Results:
        found = request(self._channel, "search_tools", query=query, server=server, limit=limit, detail=detail)
        results = Results(found["items"])
        results.text = found["text"]
        return results


class DescribeTools(Preloaded):
    """describe_tools("server.tool", ...): typed signatures with their docs. It also takes tools, or search results."""

    _preloaded_as = "describe_tools"

    def __call__(self, names: Any, *more: Any) -> str:
        given = names if isinstance(names, Iterable) and not isinstance(names, str | dict) else [names]
        return Text(request(self._channel, "describe_tools", names=[_name(each) for each in (*given, *more)]))


def _name(item: Any) -> Any:
    return item.get("call") if isinstance(item, dict) else getattr(item, "__qualname__", item)
