"""The one path from a cell to the outside: resolve the names, apply the policy, restore the tokens, and call."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import msgspec
from anyio.abc import TaskGroup

from kernel_gateway.config.policy import Policy
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import CallError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.privacy.vault import TOKEN, Vault
from kernel_gateway.tools import lost_bytes, raw_json
from kernel_gateway.tools.audited_call import AuditedCall, CallObservers, decode, denied
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.caller_tools import CallerTools
from kernel_gateway.tools.catalog import Catalog
from kernel_gateway.tools.context import LOCAL_CALLER, CallContext
from kernel_gateway.tools.describe import introspection
from kernel_gateway.tools.describe.discovery import servers_in
from kernel_gateway.tools.describe.queries import DescribeTools, SearchTools
from kernel_gateway.tools.results import block_value, failure_of, value_of
from kernel_gateway.tools.returned_value import take_result
from kernel_gateway.tools.search.searcher import Searcher
from kernel_gateway.tools.skills import Skills
from kernel_gateway.tools.upstreams.local_client import Clients, LocalClient
from kernel_gateway.tools.upstreams.supervised import SupervisedUpstream
from kernel_gateway.wire.calls import GatewayReply, KernelRequest, SearchResult

if TYPE_CHECKING:
    from kernel_gateway.tools.accounts.accounts import Accounts

logger = logging.getLogger(__name__)

_MAX_OWN_VIEWS = 256  # one that is dropped is made again, on the same connections


class Broker:
    """Answers the requests that kernels make of the gateway, and owns the upstream servers that they go to."""

    _tasks: TaskGroup

    def __init__(self, settings: Settings, credentials: Credentials, clients: Clients = "none") -> None:
        self._credentials = credentials
        self.local_client = LocalClient(clients)
        self._observers = CallObservers(settings.servers)
        self._searcher = Searcher(settings.search, settings.state_dir)
        self._running: dict[str, SupervisedUpstream] = {}
        self._accounts: Accounts | None = None
        if any(server.per_caller for server in settings.servers.values()):
            from kernel_gateway.tools.accounts import accounts

            self._accounts = accounts.Accounts(settings, lambda: self._settings.http, credentials, self.local_client)
        self._apply(settings)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Broker"]:
        async with anyio.create_task_group() as tasks:
            self._tasks = tasks
            self._start_servers()
            tasks.start_soon(self._searcher.run)
            if self._accounts:
                tasks.start_soon(self._accounts.run)
            yield self
            tasks.cancel_scope.cancel()

    def reload(self, settings: Settings) -> None:
        """Applies a new policy and new callers' entries to the same servers. No connection is ended for that."""
        self._apply(settings)
        self._start_servers()

    @property
    def policy(self) -> Policy:
        """The gateway's own policy, as it is now."""
        return self._settings.policy

    def observe(self, observer: Callable[[str, str, float], None]) -> None:
        """Adds an observer, which is told the server, outcome and seconds of each call and approval."""
        self._observers.add(observer)

    def view(self, caller: str) -> CallerTools:
        """Returns a caller's tools: those of the gateway's policy, narrowed by its own, and with its own accounts."""
        if caller == LOCAL_CALLER:
            return self._whole
        entry = self._settings.http.entry_for(caller)
        view = self._whole if entry is None else self._views.get(entry, self._whole)
        if self._accounts is None:
            return view
        if (own := self._own_views.get(caller)) is None:
            own = self._own_views[caller] = view.with_accounts_of(caller)
            if len(self._own_views) > _MAX_OWN_VIEWS:
                del self._own_views[next(iter(self._own_views))]
        return own

    def skills(self, caller: str) -> Skills:
        return Skills(self._settings.state_dir, caller)

    def redact(self, text: str) -> str:
        """Masks text that reaches a model outside any session."""
        return self.sessionless_vault().mask(text)

    def sessionless_vault(self) -> Vault:
        """Returns a vault that shows a value as its kind alone, since a token's number would stand for nothing."""
        return Vault(self._settings.pii, self._credentials, issues=False)

    async def answer(self, call: KernelRequest, context: CallContext) -> GatewayReply:
        try:
            return GatewayReply(call.id, msgspec.Raw(await self._answer(call, context)))
        except CallError as error:
            return GatewayReply(call.id, error=str(error))
        except Exception as error:  # one odd answer must not cost the session its kernel
            logger.error("A tool call failed with %s", type(error).__name__)  # its message could quote the data
            return GatewayReply(call.id, error="The call failed inside the gateway, so its outcome is unknown.")

    def _apply(self, settings: Settings) -> None:
        self._settings = settings
        self.catalog = Catalog(settings, self._credentials, self.local_client, self._running, self._accounts)
        whole = CallerTools(settings, settings.policy, self.catalog, self._searcher, self._observers, self._denies)
        self._whole = whole
        self._views = {name: whole.narrowed(it.policy) for name, it in settings.http.callers.items() if it.policy}
        self._own_views: dict[str, CallerTools] = {}
        self.upstreams = self.catalog.shared
        self.discovery = whole.discovery
        if self._accounts:
            self._accounts.mask_credentials()

    def _start_servers(self) -> None:
        for name, upstream in self.upstreams.items():
            if name not in self._running:
                self._running[name] = upstream
                self._tasks.start_soon(upstream.run)
        self._tasks.start_soon(self.catalog.warn)

    def _denies(self, caller: str, server: str, tool: str) -> bool:
        return self.view(caller).catalog.denies(server, tool)

    async def _answer(self, call: KernelRequest, context: CallContext) -> bytes:
        view, vault, encode = self.view(context.caller), context.vault, msgspec.json.encode
        match call.op:
            case "call" | "raw":
                return await _admit(vault, await self._call(view, call, context))
            case "extra":
                server_tools = await view.catalog.server_tools(view.catalog.upstream(call.server or ""))
                blocks = context.extra_content.of(f"{server_tools.server}.{server_tools.binding(call.tool or '').name}")
                return await _admit(vault, list(map(block_value, blocks)))
            case "list_resources":
                return await _admit(vault, await view.resources.list_of(call.server, context))
            case "read_resource":
                return await _admit(vault, await view.resources.read(call, context))
            case "describe":
                return encode(await introspection.describe(view.catalog, call, context))
            case "search_tools":
                query = SearchTools.of(call.op, decode(call.arguments))
                found = await view.discovery.search(query, self.skills(context.caller), context.shapes)
                context.calls.note_servers(*servers_in(found))
                return encode(SearchResult(vault.admit_text(found.text, teaches=False), found.items))
            case "describe_tools":
                names = DescribeTools.of(call.op, decode(call.arguments))
                text, is_found, servers = await view.discovery.describe(
                    names, self.skills(context.caller), context.shapes
                )
                context.calls.note_servers(*servers)
                if not is_found:
                    raise CallError(vault.admit_text(text, teaches=False))
                return encode(vault.admit_text(text, teaches=False))
            case "list_skills" | "load_skill" | "save_skill" | "remove_skill":
                return encode(self.skills(context.caller).answer(call, context))
            case "mask":
                match decode(call.arguments):
                    case {"texts": [*texts]} if all(isinstance(text, str) for text in texts):
                        return encode(await anyio.to_thread.run_sync(lambda: list(map(vault.mask, texts))))
        raise CallError(f"This is not a valid `{call.op}` request.")

    async def _call(self, view: CallerTools, call: KernelRequest, context: CallContext) -> Any:
        catalog, budget = view.catalog, view.policy.max_calls_per_cell
        server, tool = catalog.original(call.server or ""), call.tool or ""
        attempt = AuditedCall(context, f"{server}.{tool}", observe=self._observers.of(server))
        with attempt.checking():
            attempt.resolve(arguments=decode(call.arguments))
            if server in catalog.denied:
                raise denied()
            upstream = catalog.upstream(server)
            if upstream.current is None and catalog.rules[server].forbids(tool, tool):
                raise denied()  # without waiting for a server that is slow or down
        origin = attempt.origin(server)
        server_tools = await attempt.connected(catalog.server_tools(upstream, origin))
        with attempt.checking():
            tool = server_tools.connection.names.original(tool) or tool
            attempt.resolve(label=f"{server}.{tool}")
            if server_tools.verdicts.get(tool) == "deny":
                raise denied()
            binding = server_tools.binding(tool)
            named = binding.with_original_names(attempt.arguments)
            attempt.resolve(arguments=context.vault.restore_arguments(named, attempt.label))
            self._validate(binding, attempt, context)
            if not binding.is_read_only:
                lost_bytes.refuse_in(attempt.arguments, context.code, context.language)
        connection = server_tools.connection
        attempt.follow_policy(partial(self._denies, context.caller, server, tool))
        if await attempt.approve(server_tools.verdicts[tool], budget):
            connection = await attempt.connected(upstream.connection(origin))  # it may have changed meanwhile
        with attempt.calling(budget):
            if not self._settings.pii.reveals_to(attempt.label) and TOKEN.search(bytes(call.arguments).decode()):
                warning = f"Warning: {attempt.label} was given tokens as text, not their real values (pii.reveal_to)."
                context.calls.warn(f"tokens for {attempt.label}", warning)
            if call.op == "raw":
                whole = await upstream.call_whole(connection, tool, attempt.arguments, origin)
                if whole.is_error:
                    attempt.note_error_result(failure_of(whole))
                return whole.model_dump(mode="json", by_alias=True, exclude_none=True)
            result = await upstream.call(connection, tool, attempt.arguments, origin)
            value = await value_of(result, is_wrapped=binding.wraps_result)
        return take_result(result, value, attempt.label, binding.python_name, context)

    def _validate(self, binding: Binding, attempt: AuditedCall, context: CallContext) -> None:
        is_strict = self._settings.policy.validation == "strict"
        if not is_strict and attempt.label in context.calls.warnings:
            return
        if problems := binding.problems(attempt.arguments):
            text = f"{'; '.join(problems)}. It is {binding.signature(context.language)}"
            if is_strict:
                raise CallError(context.vault.admit_text(text))
            context.calls.warn(attempt.label, f"Warning: {attempt.label}: {text}")


async def _admit(vault: Vault, value: Any) -> bytes:
    data = raw_json.encode(value)
    try:
        return await vault.admit_async(data)
    except CallError as error:
        raise CallError(f"The call was made. {error}") from None
