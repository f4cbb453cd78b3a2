"""Which sessions are awake, within limits.live_sessions and each caller's share of it."""

from collections import Counter
from typing import Protocol

from kernel_gateway.config.http import Http
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import SessionError
from kernel_gateway.tools.context import LOCAL_CALLER

_RETRY_SECONDS, _RESTART_SECONDS = 2, 5


class OverloadError(SessionError):
    """The gateway is too busy. Nothing was done, and the same request may succeed after `seconds`."""

    def __init__(self, reason: str, seconds: int) -> None:
        super().__init__(f"{reason} Try again in {seconds} s.")
        self.seconds = seconds


class StoppingError(OverloadError):
    """The gateway is shutting down."""

    def __init__(self) -> None:
        super().__init__("Nothing was run: the gateway is shutting down. Sessions are kept.", _RESTART_SECONDS)


class Evictable(Protocol):
    """A session that can be asked to give up its slot."""

    @property
    def caller(self) -> str: ...

    @property
    def last_used(self) -> float: ...

    @property
    def is_busy(self) -> bool: ...

    async def hibernate(self) -> bool: ...


class LiveSlots:
    """The slots that sessions need in order to have kernels."""

    def __init__(self, settings: Settings) -> None:
        self._is_stopping = False
        self._limit = settings.limits.live_sessions
        self._http = settings.http
        self._taken: dict[Evictable, str] = {}
        self._held = Counter[str]()
        self._unsaveable: set[Evictable] = (
            set()
        )  # sessions that failed to save; that can be slow, so they are tried last

    def __contains__(self, session: Evictable) -> bool:
        return session in self._taken

    def reload(self, http: Http) -> None:
        """Takes the callers' new shares. One who has more gives up sessions when it next needs a slot."""
        self._http = http

    def refuse_all(self) -> None:
        """Makes `take` raise StoppingError from now on."""
        self._is_stopping = True

    def try_take(self, session: Evictable, caller: str) -> bool:
        """Takes a slot if one is free. Returns whether the session has one."""
        if session not in self._taken and len(self._taken) < self._limit and self._held[caller] < self._share(caller):
            self._taken[session] = caller
            self._held[caller] += 1
        return session in self._taken

    async def take(self, session: Evictable) -> None:
        """Takes a slot. If it must, it hibernates the least recently used session of the caller who has most."""
        if self._is_stopping:
            raise StoppingError
        caller = session.caller
        refused: set[Evictable] = set()
        self._unsaveable.discard(session)
        while not self.try_take(session, caller):
            has_its_share = self._held[caller] >= (share := self._share(caller)) and share < self._limit
            rivals = (other for other, owner in self._taken.items() if owner == caller or not has_its_share)
            if not (idle := [other for other in rivals if not other.is_busy and other not in refused]):
                slots = (
                    f"your {share} live sessions (http.limits.live_sessions)"
                    if has_its_share
                    else f"{self._limit} live sessions (limits.live_sessions)"
                )
                unsaved = ", or hold variables that cannot be saved: close some" if refused else ""
                raise OverloadError(f"All {slots} are busy{unsaved}.", _RETRY_SECONDS)
            chosen = min(idle, key=self._eviction_order)
            if not await chosen.hibernate():
                refused.add(chosen)
                self._unsaveable |= {chosen} & self._taken.keys()

    def leave(self, session: Evictable) -> None:
        self._unsaveable.discard(session)
        if (caller := self._taken.pop(session, None)) is not None:
            self._held[caller] -= 1

    def _eviction_order(self, session: Evictable) -> tuple[bool, int, float]:
        return session in self._unsaveable, -self._held[self._taken[session]], session.last_used

    def _share(self, caller: str) -> int:
        """Returns a caller's most slots. That is half by default, since a busy session gives its slot to nobody."""
        if caller == LOCAL_CALLER:
            return self._limit
        default = max(1, self._limit // 2) if self._http.has_many_callers else self._limit
        return self._http.limits_for(caller).live_sessions or default
