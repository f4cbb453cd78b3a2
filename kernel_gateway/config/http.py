"""The `[http]` table: who may call the service, and how much."""

import ipaddress
import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from kernel_gateway.config.policy import Narrowing
from kernel_gateway.config.servers import Account
from kernel_gateway.config.tables import Seconds, Section

# A token's name has no colon, so it can never be taken for a JWT's subject.
JWT_PREFIX = "jwt:"
GENERATED_CALLER, ANONYMOUS_CALLER, OTHER_CALLERS = "default", "anonymous", "*"

AUTHORITY = r"(?P<host>[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}|\*))?"

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}"
_RESERVED = ("local", ANONYMOUS_CALLER)
_Count = Annotated[int, Field(strict=True, ge=1, le=10**9)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Jwt(Section):
    """The `[http.jwt]` table: which signed tokens are accepted, and which claim names the caller."""

    issuer: str = Field(min_length=1)
    audience: str = Field(min_length=1)
    jwks_url: str
    claim: str = Field(default="sub", min_length=1)

    @field_validator("jwks_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if not parts.hostname or parts.scheme not in (("https", "http") if is_loopback(parts.hostname) else ("https",)):
            raise ValueError("it must be an https URL, unless it is on this machine: its keys decide who gets in")
        return url


class CallerLimits(Section):
    """How much of the service one caller may use."""

    live_sessions: _Count | None = None
    stored_sessions: _Count = 50_000
    stored_mb: _Count = 51_200
    new_sessions_per_minute: _Count = 1200
    running_cells: _Count = 64
    requests_per_second: Seconds = 200
    open_requests: _Count = 256
    request_mb: int = Field(strict=True, default=16, ge=1, le=64)


class CallerSettings(Section):
    """One entry of `[http.callers]`: a caller's own policy, limits and accounts, and whether it may read metrics."""

    policy: Narrowing | None = None
    limits: CallerLimits = Field(default_factory=CallerLimits)
    metrics: bool | None = Field(strict=True, default=None)
    servers: dict[str, Account] = Field(default={}, repr=False)


class Http(Section):
    """The `[http]` table: the service's callers, how they sign in, and their limits."""

    tokens: dict[str, str] = Field(default={}, repr=False)
    jwt: Jwt | None = None
    public_url: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    elicitation: bool = True
    drain_seconds: float = Field(strict=True, default=30, ge=0, allow_inf_nan=False)
    limits: CallerLimits = Field(default_factory=CallerLimits)
    callers: dict[str, CallerSettings] = {}

    def entry_for(self, caller: str, setting: Literal["policy", "limits"] = "policy") -> str | None:
        """Returns the key in `callers` whose policy, or limits, apply to a remote caller, if any does.

        Its own entry counts only for what it sets, or giving a caller limits would free it from the policy of "*".
        """
        entries = ((key, self.callers.get(key)) for key in (caller, OTHER_CALLERS))
        return next((key for key, entry in entries if entry and setting in entry.model_fields_set), None)

    def limits_for(self, caller: str) -> CallerLimits:
        key = self.entry_for(caller, "limits")
        return self.limits.model_copy(update=self.callers[key].limits.model_dump(exclude_unset=True) if key else {})

    def shows_metrics(self, caller: str) -> bool:
        """Tells whether a caller may read the metrics.

        They name every server, so by default a caller from whom some may be hidden may not.
        """
        key = self.entry_for(caller)
        entries = (self.callers.get(name) for name in (caller, key or OTHER_CALLERS))
        return next((it.metrics for it in entries if it and it.metrics is not None), key is None)

    def can_call(self, name: str) -> bool:
        """Tells whether a request could be authenticated under a name."""
        return name in self.caller_names or (self.jwt is not None and name.startswith(JWT_PREFIX))

    @property
    def caller_names(self) -> list[str]:
        """The names of the callers, with a pattern for those of JWTs."""
        named = self.tokens or ([] if self.jwt else [GENERATED_CALLER])
        return [*named, ANONYMOUS_CALLER, *[f"{JWT_PREFIX}SUBJECT"] * bool(self.jwt)]

    @property
    def has_many_callers(self) -> bool:
        return self.jwt is not None or len(self.tokens) > 1

    @field_validator("tokens")
    @classmethod
    def _check_names(cls, tokens: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(_NAME, name) for name in tokens):  # unquoted, in case the two were swapped
            raise ValueError("a name has up to 64 letters, digits and _ . @ -, and starts with a letter or digit")
        if taken := [name for name in tokens if name.lower() in _RESERVED]:
            raise ValueError(f"the name '{taken[0]}' is the gateway's own. Choose another")
        return tokens

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(rf"https?://{AUTHORITY}(/[\w./~-]*)?", url, re.IGNORECASE):
            raise ValueError(f"'{url}' is not an address, such as https://gateway.example.com")
        return url and url.removesuffix("/").removesuffix("/mcp")

    @field_validator("allowed_hosts")
    @classmethod
    def _check_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        return _matching(hosts, AUTHORITY, "a host, such as gateway.example.com or gateway.example.com:8443")

    @field_validator("allowed_origins")
    @classmethod
    def _check_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        bare = tuple(origin.removesuffix("/") for origin in origins)
        return _matching(bare, rf"[a-z][a-z0-9+.-]*://{AUTHORITY}", "an origin, such as https://app.example.com")

    @model_validator(mode="after")
    def _check_callers(self) -> Self:
        """Rejects a name in `callers` that nobody can call by.

        A misspelt one would leave the real caller with the whole policy.
        """
        for name in self.callers:
            if name != OTHER_CALLERS and ("*" in name or not self.can_call(name)):
                choices = ", ".join([*self.caller_names, OTHER_CALLERS])
                raise ValueError(f"callers has '{name}', but nobody can call by that name. There are: {choices}")
        if OTHER_CALLERS in self.callers and self.callers[OTHER_CALLERS].servers:
            raise ValueError(f"callers.'{OTHER_CALLERS}' cannot have servers: an account belongs to one named caller")
        return self


def _matching(values: tuple[str, ...], pattern: str, what: str) -> tuple[str, ...]:
    for value in values:
        if not re.fullmatch(pattern, value.lower()):
            raise ValueError(f"'{value}' is not {what}")
    return tuple(value.lower() for value in values)
