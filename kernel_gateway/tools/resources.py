"""The resources of upstream servers, under the same policy, budget and audit as their tools."""

from functools import partial
from typing import Any

from mcp_types import TextContent, TextResourceContents

from kernel_gateway.config.policy import Policy
from kernel_gateway.errors import CallError
from kernel_gateway.tools.audited_call import AuditedCall, CallObservers, Denies, decode, denied
from kernel_gateway.tools.catalog import Catalog
from kernel_gateway.tools.context import CallContext
from kernel_gateway.tools.policy import LIST_RESOURCES, READ_RESOURCE
from kernel_gateway.tools.results import block_value
from kernel_gateway.tools.upstreams.tool_list import ReadyServer
from kernel_gateway.tools.upstreams.upstream import Upstream
from kernel_gateway.wire.calls import KernelRequest


class Resources:
    """Lists and reads the servers' resources for a cell."""

    def __init__(self, catalog: Catalog, policy: Policy, observers: CallObservers, denies: Denies) -> None:
        self._denies = denies
        self._observers = observers
        self._catalog = catalog
        self._budget = policy.max_calls_per_cell

    async def list_of(self, server: str | None, context: CallContext) -> list[dict[str, Any]]:
        if server is None:
            return await self._list_all(context)
        attempt = self._attempt(context, server, LIST_RESOURCES, {})
        upstream, connection = await self._authorise(attempt, server, LIST_RESOURCES)
        with attempt.calling(self._budget):
            found = await upstream.list_resources(connection, attempt.origin(upstream.name))
        return [
            {"server": upstream.name, **item.model_dump(mode="json", by_alias=True, exclude_none=True)}
            for item in found
        ]

    async def read(self, call: KernelRequest, context: CallContext) -> Any:
        attempt = self._attempt(context, call.server or "", READ_RESOURCE)
        with attempt.checking():
            attempt.resolve(arguments=decode(call.arguments))
            if not isinstance(uri := attempt.arguments.get("uri"), str):
                raise CallError("the URI must be a string")
            attempt.resolve(arguments=context.vault.restore_arguments({"uri": uri}, attempt.label))
        upstream, connection = await self._authorise(attempt, call.server or "", READ_RESOURCE)
        with attempt.calling(self._budget):
            result = await upstream.read_resource(connection, attempt.arguments["uri"], attempt.origin(upstream.name))
        values = [
            block_value(TextContent(text=part.text))
            if isinstance(part, TextResourceContents)
            else part.model_dump(mode="json", by_alias=True, exclude_none=True)
            for part in result.contents
        ]
        return values if len(values) > 1 else values[0] if values else None

    def _attempt(self, context: CallContext, server: str, action: str, arguments: Any = None) -> AuditedCall:
        server = self._catalog.original(server)
        attempt = AuditedCall(context, f"{server}.{action}", arguments, self._observers.of(server))
        attempt.follow_policy(partial(self._denies, context.caller, server, action))
        return attempt

    async def _list_all(self, context: CallContext) -> list[dict[str, Any]]:
        await self._catalog.settle(self._catalog.upstreams.values())
        found = []
        for name, upstream in self._catalog.upstreams.items():
            if self._catalog.rules[name].verdict(LIST_RESOURCES, LIST_RESOURCES) == "deny":
                continue
            try:
                if upstream.current is None:
                    raise CallError(f"it is {upstream.health.state}.")
                if upstream.current.client.server_capabilities.resources is not None:  # others cost no budget
                    found += await self.list_of(name, context)
            except CallError as error:
                context.calls.warn(name, f"Warning: the resources of '{name}' are not listed: {error}")
        return found

    async def _authorise(self, attempt: AuditedCall, server: str, action: str) -> tuple[Upstream, ReadyServer]:
        """Applies the policy, asks for approval if that is needed, and returns the server once it is connected."""
        with attempt.checking():
            rules = self._catalog.rules.get(self._catalog.original(server))
            if (verdict := rules and rules.verdict(action, action)) == "deny":
                raise denied()
            upstream = self._catalog.upstream(server)
        await attempt.approve(verdict or "allow", self._budget)
        return upstream, await attempt.connected(upstream.connection(attempt.origin(upstream.name)))
