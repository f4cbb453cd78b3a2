"""Saves an awake session when it goes quiet, and hibernates it when it has been idle."""

import logging
import math
from collections.abc import Awaitable, Callable
from typing import Protocol

import anyio

from kernel_gateway.sessions.awake import AwakeSession
from kernel_gateway.sessions.kernels.pacing import PROMPT_SECONDS, QUIET_SECONDS
from kernel_gateway.sessions.turns import Turns

logger = logging.getLogger(__name__)


class KeptSession(Protocol):
    """What a keeper needs of its session."""

    @property
    def is_spare(self) -> bool: ...

    @property
    def is_busy(self) -> bool: ...

    def has_expired(self) -> bool: ...

    async def hibernate(self, *, regardless: bool = False) -> bool: ...


class Keeper:
    """Looks after a session from one waking to its next sleep. No failure here costs any other session."""

    def __init__(self, session: KeptSession, awake: AwakeSession, turns: Turns, idle_seconds: float) -> None:
        self._session = session
        self._awake = awake
        self._saves = awake.saves
        self._turns = turns
        self._idle_seconds = idle_seconds
        self._scope = anyio.CancelScope()

    async def run(self) -> None:
        """Works until `stop` is called."""
        with self._scope:
            while True:
                try:
                    await self._keep_until_used()
                except Exception as error:
                    logger.error("Hibernating a session failed with %s", type(error).__name__)
                    self._turns.note_use()

    def stop(self) -> None:
        self._scope.cancel()

    async def save_everything(self) -> bool:
        """Saves all variables. Returns False if that failed, or gave way to a user."""
        return await self._save(self._saves.everything)

    async def _save(self, work: Callable[[], Awaitable[None]], *, and_learned: bool = True) -> bool:
        with self._saves.reporting_failure():
            if and_learned:
                await self._awake.store_learned()
            async with self._turns.take_in_background() as is_free:
                if not self._scope.cancel_called and self._saves.is_outdated:
                    if not is_free:
                        return False
                    await work()
                return True
        return False

    async def _is_used_within(self, seconds: float, last_used: float) -> bool:
        """Waits until that long after the last use, and then for the end of any use that has begun."""
        turns = self._turns
        await anyio.sleep_until(last_used + min(seconds, self._idle_seconds))  # so a run of cells wakes this seldom
        is_used = turns.users or self._session.is_spare or turns.last_used != last_used
        return bool(is_used) and await turns.is_used_before(math.inf, last_used)

    async def _keep_until_used(self) -> None:
        session, turns, saves = self._session, self._turns, self._saves
        last_used = turns.last_used
        idle_at = last_used + self._idle_seconds
        if saves.may_be_prompt:
            if await self._is_used_within(PROMPT_SECONDS, last_used):
                return
            await self._save(saves.promptly, and_learned=False)
            if saves.has_slow_work and await self._is_used_within(QUIET_SECONDS, last_used):
                return
            await self.save_everything()
        elif await self._is_used_within(QUIET_SECONDS, last_used):
            return
        elif await self._save(saves.when_quiet) and (due := saves.due(last_used)) < idle_at:
            if await turns.is_used_before(due, last_used):
                return
            await self.save_everything()
        if not await turns.is_used_before(idle_at, last_used) and (session.is_busy or not await session.hibernate()):
            turns.note_use()
            # One whose variables cannot be saved stays, but not past retention_days.
            if not session.is_busy and session.has_expired():
                await session.hibernate(regardless=True)
