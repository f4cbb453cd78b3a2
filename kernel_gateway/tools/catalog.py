"""The servers and tools that the policy lets a model see. Every name that a kernel or a client gives is found here."""

import copy
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakSet

import anyio

from kernel_gateway.config.policy import Narrowing
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import CallError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.context import LOCAL_CALLER
from kernel_gateway.tools.identifiers import PythonNames
from kernel_gateway.tools.policy import Rules, Verdict, idle_patterns
from kernel_gateway.tools.upstreams.local_client import LocalClient
from kernel_gateway.tools.upstreams.origin import Origin
from kernel_gateway.tools.upstreams.supervised import SupervisedUpstream
from kernel_gateway.tools.upstreams.tool_list import ReadyServer
from kernel_gateway.tools.upstreams.upstream import Upstream

if TYPE_CHECKING:
    from kernel_gateway.tools.accounts.accounts import Accounts

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 10


@dataclass(frozen=True)
class ServerTools:
    """A server's tools at one time, by their original names. `bindings` has only those that are not denied."""

    server: str
    connection: ReadyServer
    verdicts: dict[str, Verdict]
    bindings: dict[str, Binding]

    @property
    def python_names(self) -> tuple[str, ...]:
        return tuple(self.connection.names.python[name] for name in self.bindings)

    def binding(self, name: str) -> Binding:
        if (original := self.connection.names.original(name)) not in self.bindings:
            raise CallError(
                f"Server '{self.server}' has no tool '{name}'. {PythonNames(self.python_names).suggest(name)}"
            )
        return self.bindings[original]


class Catalog:
    """The configured servers, and the policy's verdict on each of their tools."""

    def __init__(
        self,
        settings: Settings,
        credentials: Credentials,
        local: LocalClient,
        running: Mapping[str, SupervisedUpstream],
        accounts: "Accounts | None",
    ) -> None:
        """Makes a catalog. It shares the `running` servers with those of earlier policies."""
        self._accounts = accounts
        self._policies: dict[str, Narrowing] = {"": settings.policy}  # by where they are in the config file
        self._policies |= {
            f"http.callers.{name}.": it.policy for name, it in settings.http.callers.items() if it.policy
        }
        self._names = PythonNames(settings.servers)
        self.rules = {
            name: Rules(settings.policy, name, python, clients=settings.servers[name].client_rules)
            for name, python in self._names.python.items()
        }
        enabled = {name: server for name, server in settings.servers.items() if not server.disabled}
        self.denied = [name for name in enabled if self.rules[name].denies_everything()]  # these are never started
        used = {name: server for name, server in enabled.items() if name not in self.denied}
        self.shared = {
            name: running.get(name)
            or SupervisedUpstream(name, self._names.python[name], server, settings.state_dir, credentials, local)
            for name, server in used.items()
            if not server.per_caller
        }
        self.upstreams = self._upstreams_of(LOCAL_CALLER, used)
        self._tools: dict[str, ServerTools] = {}
        self._given_up = WeakSet[Upstream]()

    @property
    def python_names(self) -> tuple[str, ...]:
        return tuple(upstream.python_name for upstream in self.upstreams.values())

    def narrowed(self, policy: Narrowing) -> "Catalog":
        """Returns a catalog that a caller's policy restricts further. It shares this one's connections."""
        part = copy.copy(self)
        part.rules = {name: rules.narrowed(policy) for name, rules in self.rules.items()}
        part.denied = [name for name in (*self.denied, *self.upstreams) if part.rules[name].denies_everything()]
        part.upstreams = {name: upstream for name, upstream in self.upstreams.items() if name not in part.denied}
        part._tools = {}
        return part

    def with_accounts_of(self, caller: str) -> "Catalog":
        """Returns a catalog in which each `per_caller` server is reached by that caller's own connection."""
        own = copy.copy(self)
        own.upstreams, own._tools = self._upstreams_of(caller, self.upstreams), {}
        return own

    def original(self, server: str) -> str:
        return self._names.original(server) or server

    def upstream(self, name: str) -> Upstream:
        if (upstream := self.upstreams.get(self.original(name))) is None:
            raise CallError(f"There is no server '{name}'. {PythonNames(self.python_names).suggest(name)}")
        return upstream

    async def server_tools(self, upstream: Upstream, origin: Origin | None = None) -> ServerTools:
        """Returns a server's tools once it is connected. Raises CallError if it is not available."""
        return self._tools_of(upstream.name, await upstream.connection(origin))

    async def settle(self, upstreams: Iterable[Upstream]) -> None:
        """Opens servers, and waits a while for those that are starting.

        One that never answers holds up one search, not each.
        """
        late = []
        for upstream in upstreams:
            if upstream.health.state != "starting":
                self._given_up.discard(upstream)
            await upstream.open()
            if upstream.health.state == "starting" and upstream not in self._given_up:
                late.append(upstream)
        with anyio.move_on_after(SETTLE_SECONDS):
            for upstream in late:
                await upstream.settled()
        self._given_up.update(each for each in late if each.health.state == "starting")

    def current(self, upstream: Upstream) -> ServerTools | None:
        return self._tools_of(upstream.name, upstream.current) if upstream.current else None

    def denies(self, server: str, tool: str) -> bool:
        """Tells whether a tool, or an action on resources, is denied. Both names are the original ones."""
        if (upstream := self.upstreams.get(server)) is None:
            return True
        verdicts = server_tools.verdicts if (server_tools := self.current(upstream)) else {}
        return (verdicts.get(tool) or self.rules[server].verdict(tool, tool)) == "deny"

    async def warn(self) -> None:
        """Logs the policy's patterns that have no effect: at once, and again when the servers' tools are listed."""
        for warning in (told := self.warnings()):
            logger.warning("%s", warning)
        with anyio.move_on_after(SETTLE_SECONDS):
            for upstream in self.upstreams.values():
                await upstream.settled()
        for warning in self.warnings():
            if warning not in told:
                logger.warning("%s", warning)

    def warnings(self) -> list[str]:
        tools = {name: each.current.names.python for name, each in self.upstreams.items() if each.current}
        servers = [(rules, tools.get(name)) for name, rules in self.rules.items()]
        return [where + text for where, policy in self._policies.items() for text in idle_patterns(policy, servers)]

    def _upstreams_of(self, caller: str, names: Iterable[str]) -> dict[str, Upstream]:
        def own(name: str) -> Upstream:
            assert self._accounts is not None
            return self._accounts.upstream(caller, name, self._names.python[name])

        return {name: self.shared.get(name) or own(name) for name in names}

    def _tools_of(self, server: str, connection: ReadyServer) -> ServerTools:
        server_tools = self._tools.get(server)
        if server_tools is None or server_tools.connection is not connection:
            verdicts = {
                name: self.rules[server].verdict_on(binding, connection.names.python[name])
                for name, binding in connection.bindings.items()
            }
            bindings = {name: binding for name, binding in connection.bindings.items() if verdicts[name] != "deny"}
            server_tools = self._tools[server] = ServerTools(server, connection, verdicts, bindings)
        return server_tools
