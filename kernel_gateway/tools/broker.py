"""The one path for tool calls: resolve the names, restore the tokens, call, and shape the result."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import msgspec
from mcp_types import CallToolResult, TextContent

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import CallError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.names import Names
from kernel_gateway.tools.origin import Origin
from kernel_gateway.tools.upstream import Connection, Upstream
from kernel_gateway.wire.calls import MAX_NAME_CHARS, Description, ToolCall, ToolReply

logger = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: Settings, credentials: Credentials) -> None:
        enabled = {name: server for name, server in settings.servers.items() if not server.disabled}
        self._names = Names(enabled)
        self.python_names = tuple(self._names.python.values())
        self.upstreams = {
            name: Upstream(name, self._names.python[name], server, settings.state_dir, credentials)
            for name, server in enabled.items()
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Broker"]:
        async with anyio.create_task_group() as tasks:
            for upstream in self.upstreams.values():
                tasks.start_soon(upstream.run)
            yield self
            tasks.cancel_scope.cancel()

    async def answer(self, call: ToolCall, origin: Origin) -> ToolReply:
        try:
            if call.op == "mask":  # the kernel's own text, so there is nothing to admit
                return ToolReply(call.id, msgspec.Raw(msgspec.json.encode(_mask(call, origin))))
            value = await (self._describe(call) if call.op == "describe" else self._call(call, origin))
        except CallError as error:
            return ToolReply(call.id, error=str(error))
        except Exception as error:  # one odd answer must not cost the session its kernel
            logger.error("A tool call failed with %s", type(error).__name__)  # its message could quote the data
            return ToolReply(call.id, error="The call failed inside the gateway, so its outcome is unknown.")
        return ToolReply(call.id, msgspec.Raw(origin.vault.admit(msgspec.json.encode(value))))

    async def _call(self, call: ToolCall, origin: Origin) -> Any:
        vault, record = origin.vault, origin.record
        upstream = self._upstream(call.server)
        connection = await upstream.connection()
        binding = _binding(upstream, connection, call.tool)
        label = f"{upstream.name}.{binding.name}"
        try:
            arguments = vault.restore_arguments(binding.with_original_names(_decode(call.arguments)), label)
        except CallError as error:
            raise CallError(f"{label} was not called: {error}") from None
        if unknown := binding.unknown_parameters(arguments):
            named = ", ".join(name for name in unknown[:5] if len(name) <= MAX_NAME_CHARS)
            record.warnings[label] = f"Warning: {label} has no parameter {named}. It is {binding.signature()}"
        record.counts[label] += 1
        try:
            result = await upstream.call(connection, binding.name, arguments)
            if result.is_error and call.op == "call":
                raise CallError(_error_text(result))
        except CallError as error:
            raise CallError(f"{label}: {vault.admit_text(str(error))}") from None
        if call.op == "raw":
            return result.model_dump(mode="json", by_alias=True, exclude_none=True)
        return binding.value(result)

    async def _describe(self, call: ToolCall) -> Description:
        if call.server is None:
            names = self.python_names
            listed = ", ".join(f"tools.{name}" for name in names)
            return Description(f"{listed}\nPrint one to see its tools." if names else "No servers are set up.", names)
        upstream = self._upstream(call.server)
        connection = await upstream.connection()
        if call.tool is not None:
            return Description(_binding(upstream, connection, call.tool).documentation())
        text = "\n".join(binding.summary() for binding in connection.bindings.values())
        return Description(text or f"Server '{upstream.name}' has no tools.", tuple(connection.names.python.values()))

    def _upstream(self, name: str | None) -> Upstream:
        if (original := self._names.original(name or "")) is None:
            raise CallError(f"There is no server '{name}'. {self._names.suggest(name or '')}")
        return self.upstreams[original]


def _binding(upstream: Upstream, connection: Connection, name: str | None) -> Binding:
    if (original := connection.names.original(name or "")) is None:
        raise CallError(f"Server '{upstream.name}' has no tool '{name}'. {connection.names.suggest(name or '')}")
    return connection.bindings[original]


def _mask(call: ToolCall, origin: Origin) -> list[str]:
    return [origin.vault.mask(text) for text in msgspec.json.decode(call.arguments, type=dict[str, list[str]])["texts"]]


def _decode(arguments: msgspec.Raw) -> dict[str, Any]:
    try:
        return msgspec.json.decode(arguments, type=dict[str, Any])
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise CallError("its arguments are not a JSON object") from None


def _error_text(result: CallToolResult) -> str:
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    return text or str(result.structured_content or "the tool failed and did not say why")
