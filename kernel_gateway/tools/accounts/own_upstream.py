"""A `per_caller` server as one caller has it: connected on first use, with that caller's credentials and no others."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote

import anyio
from mcp_types import ElicitRequestURLParams

from kernel_gateway.config.accounts import account_of, settings_for
from kernel_gateway.config.http import Http
from kernel_gateway.config.servers import Server
from kernel_gateway.config.settings import Settings
from kernel_gateway.config.variables import expand
from kernel_gateway.errors import CallError, ConfigError, GatewayError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.accounts.pool import ConnectionPool, OwnConnection
from kernel_gateway.tools.context import LOCAL_CALLER
from kernel_gateway.tools.upstreams.http.endpoint import Endpoint, login_command
from kernel_gateway.tools.upstreams.http.login import explaining, login_endpoint
from kernel_gateway.tools.upstreams.local_client import LocalClient
from kernel_gateway.tools.upstreams.origin import Origin
from kernel_gateway.tools.upstreams.supervised import SupervisedUpstream
from kernel_gateway.tools.upstreams.supervisor import Health
from kernel_gateway.tools.upstreams.tool_list import ReadyServer
from kernel_gateway.tools.upstreams.upstream import UnsentError, Upstream

_CLOSED = Health("down", "it is connected only while it is in use")
_NO_LOGIN = "each caller signs in to it with an account of its own, and this one is not signed in"
_INVITATION = 'Sign in to "{}" with your own account. The page first asks for your gateway token, as the password.'


@dataclass(frozen=True)
class AccountServices:
    """What every caller's own upstreams share. `http` gives the `[http]` table as it is now."""

    settings: Settings
    http: Callable[[], Http]
    credentials: Credentials
    local: LocalClient
    pool: ConnectionPool


@dataclass(frozen=True)
class _Access:
    """What a caller connects with. A reload can change a variable's value alone, so `expanded` is what is compared."""

    server: Server = field(compare=False)
    expanded: Server
    has_entry: bool


class OwnUpstream(Upstream):
    """One caller's way to one server, over as many connections as are opened and closed for it.

    The local caller has the server's own settings and login. Any other has only what `settings_for` gives it.
    """

    def __init__(self, caller: str, name: str, python_name: str, services: AccountServices) -> None:
        super().__init__(name, python_name, services.settings.servers[name])
        self._caller = caller
        self._remote = None if caller == LOCAL_CALLER else caller
        self._services = services
        self._held: OwnConnection | None = None
        self._why_closed = _CLOSED
        self._looked_up: tuple[Http, _Access] | None = None
        self._asking = anyio.Lock()
        self._last_asked: tuple[object, str] = None, ""  # the cell, and why its login came to nothing
        self._login_ended = anyio.Event()
        self._login_failure = ""

    @property
    def current(self) -> ReadyServer | None:
        return self._held.upstream.current if self._held else None

    @property
    def health(self) -> Health:
        health = self._open.upstream.health if self._open else self._why_closed
        if health.needs_login and self._remote is not None:
            ask = f"To ask the user to, run print(tools.{self.python_name}) in a cell"
            return Health("off", f"{_NO_LOGIN}. {ask}. {self._operator_login()}", needs_login=True)
        return health

    @property
    def last_stderr(self) -> list[str]:
        return self._held.upstream.last_stderr if self._held else []

    async def open(self) -> None:
        if (held := self._open) and held.upstream.health.needs_login and not held.is_busy:
            self._services.pool.close(held)  # there may have been a login since
        elif held and held.is_current():
            held.note_use()
            return
        elif held:
            self._held = None  # the pool closes it when its calls have ended
        try:
            if await self._lacks_login():
                self._why_closed = Health("off", needs_login=True)
            elif self._open is None:
                self._connect(self._access())
        except GatewayError as error:
            self._why_closed = Health("off" if isinstance(error, ConfigError) else "down", str(error))

    async def settled(self) -> None:
        if held := self._open:
            with held.awaited():
                await held.upstream.settled()

    async def connection(self, origin: Origin | None = None) -> ReadyServer:
        """Returns the server once it is ready. If the caller has to sign in, the cell's person is asked to."""
        try:
            return await self._ready(origin)
        except UnsentError:
            if origin is None or self._remote is None or not self.health.needs_login:
                raise
        with origin.waiting_for_person():
            async with self._asking:  # so that calls which run together ask once
                await self.open()
                await self.settled()
                if self.health.needs_login and self._last_asked[0] is not origin.cell:
                    self._last_asked = origin.cell, await self._ask_to_sign_in(origin)
        try:
            return await self._ready(origin)
        except UnsentError:
            if self.health.needs_login:
                raise self._unavailable(self._last_asked[1]) from None
            raise

    def login_endpoint(self) -> Endpoint:
        """Returns the endpoint at which this caller signs in. Raises ConfigError if it cannot."""
        services = self._services
        return login_endpoint(
            self.name, self._access().server, services.settings.state_dir, services.credentials, self._remote
        )

    async def check_login(self) -> None:
        """Raises GatewayError if no login could begin, as when the server cannot be reached or has no OAuth."""
        with explaining(endpoint := self.login_endpoint()):
            await endpoint.logins.auth().discover()

    def login_address(self, service: str) -> str:
        """Returns the page at which a person signs in. It holds no secret, and is the same for every caller."""
        return f"{service}/login/{quote(self.python_name)}"

    def note_login_ended(self, failure: str = "") -> None:
        """Releases a cell that waits for a login. `failure` says why the login did not succeed."""
        self._login_failure = failure
        self._login_ended.set()

    @property
    def _open(self) -> OwnConnection | None:
        return None if self._held is None or self._held.closed.is_set() else self._held

    def _access(self) -> _Access:
        """Looks up the caller's credentials as they are now. Raises ConfigError if it cannot connect."""
        settings, http, caller = self._services.settings, self._services.http(), self._remote
        if self._looked_up is None or self._looked_up[0] is not http:
            server = settings.servers[self.name]
            if caller is not None:
                if not http.can_call(caller):
                    raise ConfigError("this session's caller can no longer call the gateway, so it has no account")
                server = settings_for(caller, self.name, server, http, settings.state_dir)
            has_entry = caller is None or account_of(http, caller, self.name) is not None
            self._looked_up = http, _Access(server, expand(server), has_entry)
        return self._looked_up[1]

    def _connect(self, access: _Access) -> None:
        def is_current() -> bool:
            try:
                return (now := self._access()) is access or now == access
            except ConfigError:
                return False

        it = self._services
        upstream = SupervisedUpstream(
            self.name, self.python_name, access.server, it.settings.state_dir, it.credentials, it.local, self._remote
        )
        it.pool.add(connection := OwnConnection(self._caller, upstream, is_current))
        self._held, self._why_closed = connection, _CLOSED

    async def _lacks_login(self) -> bool:
        """Tells whether the caller has no credentials at all. It then gets no connection, not even an anonymous one."""
        if self._access().has_entry:
            return False
        with explaining(endpoint := self.login_endpoint()):
            return not await endpoint.logins.is_signed_in()

    async def _ready(self, origin: Origin | None) -> ReadyServer:
        await self.open()
        if (held := self._open) is None:
            raise self._unavailable(self.health.reason)
        with held.awaited():
            return await held.upstream.connection(origin)

    async def _ask_to_sign_in(self, origin: Origin) -> str:
        """Shows the person the page for signing in, and waits for them. Returns what to say if they did not."""
        if (service := origin.address or self._services.http().public_url) is None:
            return f"{_NO_LOGIN}. {self._operator_login()}"
        page, own_id = self.login_address(service), secrets.token_hex(8)
        advice = f"Ask the user to open {page} and sign in, with their gateway token as the password. Then try again"
        link = ElicitRequestURLParams(message=_INVITATION.format(self.name), url=page, elicitation_id=own_id)
        if not origin.can_answer(link):
            return f"{_NO_LOGIN}. {advice}"
        self._login_ended = ended = anyio.Event()
        self._login_failure = ""
        try:
            if (await origin.invite(link)).action != "accept":
                return "the user declined to sign in to it. Do not try again unless they ask you to"
        except CallError:
            return f"{_NO_LOGIN}. {advice}"
        with anyio.move_on_after(self._services.settings.policy.ask_seconds):
            await ended.wait()
            await origin.complete_elicitation(own_id)
        if failure := self._login_failure:
            return f"the user tried to sign in to it at {page}, and that failed: {failure}"
        return f"the user was shown the page for signing in to it, and has not signed in. {advice}"

    def _operator_login(self) -> str:
        return f"The gateway's operator can sign it in with `{login_command(self.name, self._remote)}`"
