"""The preloaded objects `tools` and `call_tool`, and the table of all preloaded names.

`tools` and `call_tool` hold only names: the gateway resolves each call when it is made.
"""

import inspect
import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, NoReturn

import msgspec

from kernel_gateway.kernel.channel import Channel, ToolError
from kernel_gateway.kernel.discovery import DescribeTools, SearchTools
from kernel_gateway.kernel.preloaded import arguments
from kernel_gateway.kernel.preloaded.files import Deliver, RequestFile
from kernel_gateway.kernel.preloaded.resources import Resources
from kernel_gateway.kernel.preloaded.skills import SKILLS_MODULE, Skills
from kernel_gateway.kernel.proxy import Preloaded, Text, find, request, value
from kernel_gateway.kernel.rewrite import AWAITABLE_NAME
from kernel_gateway.wire.calls import Description, GatewayReply, Operation

_MAP_WINDOW = 16


def preloaded(channel: Channel) -> dict[str, object]:
    return {
        "tools": Namespace(channel, None),
        "call_tool": CallTool(channel),
        "search_tools": SearchTools(channel),
        "describe_tools": DescribeTools(channel),
        "resources": Resources(channel),
        "skills": Skills(channel),
        "deliver": Deliver(channel),
        "request_file": RequestFile(channel),
        "ToolError": ToolError,
        AWAITABLE_NAME: _awaitable,
    }


class Namespace:
    """All servers, or one server's tools. It has no public attribute of its own to hide one of theirs."""

    def __init__(self, channel: Channel, server: str | None) -> None:
        self.__channel = channel
        self.__server = server

    def __getitem__(self, name: str) -> "Namespace | Tool":
        if not isinstance(name, str):
            raise TypeError(f"servers and tools are looked up by name, not by {type(name).__name__}")
        return Namespace(self.__channel, name) if self.__server is None else Tool(self.__channel, self.__server, name)

    def __getattr__(self, name: str) -> "Namespace | Tool":
        # Python, IPython and pandas all probe objects for underscore names.
        if name.startswith(("__", "_Namespace")) or (name.startswith("_") and name not in dir(self)):
            raise AttributeError(name)
        return self[name]

    def __dir__(self) -> Iterable[str]:
        return _describe(self.__channel, self.__server, None).names

    def __iter__(self) -> Any:
        return iter(dir(self))

    def _ipython_key_completions_(self) -> Iterable[str]:
        return dir(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return find, ("tools",) if self.__server is None else ("tools", self.__server)

    def __repr__(self) -> str:
        return _describe(self.__channel, self.__server, None).text

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return repr(self)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        found = SearchTools(self.__channel)(self.__server, limit=3) if self.__server else None
        nearest = f"\nThe nearest tools:\n{found!r}" if found else ""
        servers = Namespace(self.__channel, None)
        raise TypeError(f"Call a tool as tools.SERVER.TOOL(...). The servers: {servers!r}{nearest}")


class Tool:
    """One tool of one server, which a cell calls like a function."""

    def __init__(self, channel: Channel, server: str, name: str) -> None:
        self._channel = channel
        self._server = server
        self._name = self.__name__ = name
        self.__qualname__ = f"{server}.{name}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return value(self._request("call", args, kwargs))

    async def aio(self, /, *args: Any, **kwargs: Any) -> Any:
        """The same call as a coroutine, for `asyncio.gather`."""
        return await self._ask("call", *args, **kwargs)

    def raw(self, /, *args: Any, **kwargs: Any) -> Any:
        """The whole MCP result as a dict, with `isError` set instead of an exception."""
        return value(self._request("raw", args, kwargs))

    def extra(self) -> list[Any]:
        """The blocks that the latest call sent beside its structured result. It makes no new call."""
        return list(value(self._request("extra", (), {})))

    def map(self, calls: Iterable[Any], /, *, return_exceptions: bool = False) -> list[Any]:
        """One call per dict of arguments, several at a time, with the results in order."""
        if isinstance(calls, Mapping | str):
            raise TypeError(f"map takes a list with one dict of arguments for each call: {self._usage()}")
        sole = cache(self._sole_parameter)
        encoded = [self._encode((call if isinstance(call, Mapping) else {sole(): call},), {}) for call in calls]
        replies: list[GatewayReply] = []
        awaited = deque[Callable[[], GatewayReply]]()
        for call in encoded:
            if len(awaited) == _MAP_WINDOW:
                replies.append(awaited.popleft()())
                if replies[-1].error and not return_exceptions:
                    break
            awaited.append(self._channel.send("call", self._server, self._name, call))
        replies += (wait() for wait in awaited)
        failed = [index for index, reply in enumerate(replies) if reply.error is not None]
        if failed and not return_exceptions:
            raise ToolError(
                f"{replies[failed[0]].error}\n(At item {failed[0]} of map(). The first {len(replies)} of "
                f"{len(encoded)} calls were made and {len(failed)} failed. "
                "return_exceptions=True keeps the other results.)"
            )
        return [value(reply) if reply.error is None else ToolError(reply.error) for reply in replies]

    def __repr__(self) -> str:
        return _describe(self._channel, self._server, self._name).text

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return repr(self)

    @property
    def __signature__(self) -> inspect.Signature:
        described = _describe(self._channel, self._server, self._name)
        parameters = [
            inspect.Parameter(
                each.name, inspect.Parameter.KEYWORD_ONLY, default=_shown(each.default), annotation=Text(each.type)
            )
            for each in described.parameters
        ]
        return inspect.Signature(parameters)

    def __get__(self, *_: object) -> "Tool":
        """Makes `help()` and `inspect` take a tool for a function."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return find, ("tools", self._server, self._name)

    async def _ask(self, op: Operation, /, *args: Any, **kwargs: Any) -> Any:
        return value(await self._channel.ask(op, self._server, self._name, self._encode(args, kwargs)))

    def _request(self, op: Operation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> GatewayReply:
        return self._channel.request(op, self._server, self._name, self._encode(args, kwargs))

    def _encode(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        if len(args) > 1 or (args and not isinstance(args[0], Mapping)):
            if len(args) > 1 or (name := self._sole_parameter()) in kwargs:
                raise self._unnamed()
            args = ({name: args[0]},)
        given = {**args[0], **kwargs} if args else kwargs
        try:
            return arguments.encode(given)
        except (TypeError, ValueError, RecursionError) as error:
            reason = self._about_blanks(given) or str(error)
        self._channel.request("unsent", self._server, self._name, json.dumps({"reason": reason}).encode())
        raise ToolError(f"{self._server}.{self._name} was not called: {reason}")

    def _about_blanks(self, given: Mapping[str, Any]) -> str:
        """Names the parameters that were left as `...`, with what each takes."""
        if not (blanks := [name for name, each in given.items() if each is Ellipsis]):
            return ""
        types = {each.name: each.type for each in _describe(self._channel, self._server, self._name).parameters}
        wanted = "; ".join(f"{name}: {types.get(name, 'Any')}" for name in blanks)
        return f"put a value in place of `...` for {wanted}"

    def _sole_parameter(self) -> str:
        """Returns the parameter that an argument without a name is for, or raises TypeError.

        A schema's order means nothing, so an argument goes without a name only where there is no doubt.
        """
        parameters = _describe(self._channel, self._server, self._name).parameters
        candidates = [each for each in parameters if each.default is None] or parameters
        if len(candidates) != 1:
            raise self._unnamed()
        return candidates[0].name

    def _unnamed(self) -> TypeError:
        return TypeError(f"Give a tool its arguments by name, or as one dict: {self._usage()}")

    def _usage(self) -> str:
        return repr(self).partition("\n")[0]


class CallTool(Preloaded):
    """call_tool(server, tool, arguments): call a tool whose names are in variables."""

    _preloaded_as = "call_tool"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._invoke(Tool.__call__, *args, **kwargs)

    async def aio(self, *args: Any, **kwargs: Any) -> Any:
        return await self._invoke(Tool.aio, *args, **kwargs)

    def _invoke(
        self, method: Callable[..., Any], /, server: str, tool: Any = None, arguments: Any = None, **more: Any
    ) -> Any:
        if not isinstance(tool, str):
            raise TypeError('Give the server and the tool apart: call_tool("crm", "echo", {"text": "a"}).')
        return method(Tool(self._channel, str(server), tool), {} if arguments is None else arguments, **more)


def _awaitable(function: Any) -> Any:
    """Returns a form of a tool, skill or preloaded object whose call can be awaited.

    Other functions stay as they are.
    """
    if isinstance(function, Tool | CallTool):
        return function.aio
    if getattr(function, "__func__", None) is Tool.raw:
        return partial(function.__self__._ask, "raw")
    if isinstance(getattr(function, "__self__", function), Preloaded) or getattr(function, "__func__", None) in (
        Tool.map,
        Tool.extra,
    ):
        return partial(_as_coroutine, function)
    if inspect.isfunction(function) and function.__module__ == SKILLS_MODULE:
        return partial(_as_coroutine, function)
    return function


async def _as_coroutine(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    return await result if inspect.isawaitable(result) else result


def _shown(text: str | None) -> object:
    return inspect.Parameter.empty if text is None else Text(text)


def _describe(channel: Channel, server: str | None, tool: str | None) -> Description:
    return msgspec.convert(request(channel, "describe", server, tool), Description)
