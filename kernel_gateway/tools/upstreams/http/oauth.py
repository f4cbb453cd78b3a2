"""A server's OAuth tokens. The SDK files them under the server's exact URL, and refreshes them."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.oauth import (
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthStore,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    client_credentials,
)

from kernel_gateway.config.accounts import account_folder
from kernel_gateway.config.oauth import OAuth
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.errors import ConfigError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.system.files import private_folders

_SECRET_FIELDS = ("access_token", "refresh_token", "id_token", "client_secret", "registration_access_token")


class Logins:
    """The stored sign-ins to one server, and the OAuth settings for making a new one.

    A token from client credentials is kept only in memory, since another can be had at any time.
    """

    def __init__(
        self,
        url: str,
        settings: OAuth,
        state_dir: Path,
        credentials: Credentials,
        http: Callable[[], httpx2.AsyncClient],
        caller: str | None,
    ) -> None:
        self._url = url
        self._settings = settings
        self._http = http
        self._folder = (state_dir if caller is None else account_folder(state_dir, caller)) / "oauth"
        store = _Folder(state_dir, self._folder) if settings.needs_login else InMemoryOAuthStore()
        self._store = _Masking(store, partial(credentials.add, owner=caller, series=url))

    def auth(self, *, issuer: str | None = None, callbacks: str | None = None) -> UserAuth:
        """Returns the authentication for HTTP requests. One that needs a person fails: only a login asks one.

        `callbacks` is the address below which a login's browser comes back, if that is not this machine's loopback.
        """
        try:
            app = OAuthApp(
                APP_NAME,
                store=self._store,
                client_metadata_url=self._settings.client_metadata_url,
                server_settings={self._url: self._server_settings(self._settings.issuer or issuer, callbacks)},
                http_client_factory=self._http,
            )
        except ValueError as error:
            raise ConfigError(f"its oauth settings are not valid: {error}") from None
        return app.auth(self._url, user_id="local")

    async def for_login(self, callbacks: str | None = None) -> UserAuth:
        """Returns the authentication with which a person can sign in. Raises OAuthError."""
        issuer = (await self.auth().discover()).authorization_server.issuer if self._settings.client_id else None
        return self.auth(issuer=issuer, callbacks=callbacks)

    async def is_signed_in(self) -> bool:
        """Tells whether usable tokens are stored, without asking any server. Raises OAuthError."""
        return (await self.auth().status()).state == "authorized"

    def stamp(self) -> int:
        """Returns a number that changes when any process stores a token."""
        try:
            return self._folder.stat().st_mtime_ns  # each write makes a journal file
        except OSError:
            return 0

    def _server_settings(self, issuer: str | None, callbacks: str | None) -> ServerSettings:
        given, client = self._settings, None
        if given.conflict:
            raise ValueError(given.conflict)
        if given.client_id and issuer:
            client = RegisteredClient(issuer=issuer, client_id=given.client_id, client_secret=given.client_secret)
        redirect = f"http://localhost:{given.callback_port}/callback" if given.callback_port else None
        is_fixed = redirect is not None
        if callbacks:  # a client that was registered by hand needs an address that is known beforehand
            is_fixed = bool(given.client_id or given.client_metadata_url)
            redirect = f"{callbacks}/callback" if is_fixed else f"{callbacks}/{{issuer_hash}}/callback"
        return ServerSettings(
            client=client,
            issuer=given.issuer,
            resource=given.resource,
            grant=None if given.needs_login else client_credentials,
            scopes=given.scopes if given.needs_login else given.scopes or (),
            redirect_uri=redirect,
            allow_fixed_redirect_uri=is_fixed,
        )


class _Folder(FileOAuthStore):
    """The SDK's file store of tokens, whose folder is made only when there is one to store.

    It is read on every request, so that a running gateway sees a later login.
    """

    def __init__(self, state_dir: Path, folder: Path) -> None:
        super().__init__(folder, encryption_key=None)
        self._state_dir = state_dir
        self._folder = folder

    async def get(self, key: StoreKey) -> str | None:
        return await super().get(key) if self._folder.exists() else None

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        private_folders(self._state_dir, self._folder)
        return await super().compare_and_set(key, expected, value, ttl)


class _Masking:
    """Wraps a store of tokens, and registers each token for masking before it is used."""

    def __init__(self, store: OAuthStore, mask: Callable[[str], None]) -> None:
        self._store = store
        self._mask = mask

    async def get(self, key: StoreKey) -> str | None:
        self._note(value := await self._store.get(key))
        return value

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        self._note(value)
        return await self._store.compare_and_set(key, expected, value, ttl)

    def _note(self, value: str | None) -> None:
        def note(fields: dict[str, Any]) -> None:
            for name in _SECRET_FIELDS:
                if isinstance(secret := fields.get(name), str):
                    self._mask(secret)

        json.loads(value or "null", object_hook=note)
