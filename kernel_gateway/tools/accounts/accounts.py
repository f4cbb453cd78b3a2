"""Gives each caller its own upstream for each `per_caller` server."""

from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from kernel_gateway.config.accounts import own_part
from kernel_gateway.config.http import Http
from kernel_gateway.config.secrets import secrets_of
from kernel_gateway.config.servers import Server
from kernel_gateway.config.settings import Settings
from kernel_gateway.config.variables import expand, named_secrets
from kernel_gateway.errors import ConfigError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.accounts.own_upstream import AccountServices, OwnUpstream
from kernel_gateway.tools.accounts.pool import ConnectionPool
from kernel_gateway.tools.upstreams.local_client import LocalClient


class Accounts:
    """The callers' own upstreams. `http` gives the `[http]` table as it is at the time of each use."""

    def __init__(
        self, settings: Settings, http: Callable[[], Http], credentials: Credentials, local: LocalClient
    ) -> None:
        self._settings = settings
        self._http = http
        self._credentials = credentials
        self._pool = ConnectionPool(settings.limits, lambda: http().has_many_callers)
        self._services = AccountServices(settings, http, credentials, local, self._pool)
        # One lasts while its connection or its caller's tools do, since an issuer can have any number of subjects.
        self._upstreams = WeakValueDictionary[tuple[str, str], OwnUpstream]()

    async def run(self) -> None:
        await self._pool.run()

    def upstream(self, caller: str, name: str, python_name: str) -> OwnUpstream:
        if (upstream := self._upstreams.get((caller, name))) is None:
            upstream = self._upstreams[caller, name] = OwnUpstream(caller, name, python_name, self._services)
        return upstream

    def mask_credentials(self) -> None:
        """Has the credentials in the settings masked from now on, and not only once a connection has used them."""
        servers, http = self._settings.servers, self._http()
        for server in servers.values():
            if server.per_caller:
                with suppress(ConfigError):
                    self._mask(server, None)
        for caller, entry in http.callers.items():
            for name in entry.servers.keys() & servers.keys():
                with suppress(ConfigError):  # its caller is told at first use
                    self._mask(own_part(caller, name, servers[name], http, self._settings.state_dir), caller)

    def _mask(self, server: Server, owner: str | None) -> None:
        for secret in secrets_of(expand(server)) | named_secrets(server):
            self._credentials.add(secret, owner)
