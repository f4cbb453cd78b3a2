"""Decides when a session's variables are saved, so that saving neither keeps a core busy nor falls far behind."""

import math

QUIET_SECONDS = 0.5  # after a cell, until a save begins that gives way to the next cell
# The same for a quick save. This soon it takes less CPU, since the processor's caches are still warm.
PROMPT_SECONDS = 0.015

_MAX_WASTED = 3  # prompt saves in one run of cells. Together they cost about as much as one save after a pause.
_SMALL_LAG_SECONDS = 1  # of work whose small variables are unsaved, before a cell waits for their save
_WHOLE_LAG_SECONDS = 10  # that a save of all variables is put off by cells, before one waits for it
_BEHIND_SECONDS = 30
_REST_PER_WORK = 6  # so that finding nothing new takes under 15% of a core
_REST_PER_WRITING = 2
_MAX_REST_SECONDS = 60
_IDLE_SECONDS = 3
_MIN_HOLD_SECONDS, _MAX_HOLD_SECONDS = 5, 30


class Pacing:
    """Tracks how long saves take and how far behind they are. Times are those of one monotonic clock."""

    def __init__(self) -> None:
        self._small_since = self._whole_since = math.inf  # when the first cell began that is not saved
        self._small_rested = self._whole_rested = -math.inf
        self._hold_seconds: float = _MIN_HOLD_SECONDS
        self._has_warned = False
        self._prompt_at: float | None = None  # when a prompt save began, if no cell has since
        self._wasted = 0  # prompt saves that another cell followed at once, since the session was last quiet

    @property
    def allows_prompt(self) -> bool:
        """Whether a save may begin PROMPT_SECONDS after a cell, at the risk that another cell follows."""
        return self._wasted < _MAX_WASTED

    def note_cell(self, now: float) -> None:
        if self._prompt_at is not None:
            self._wasted = self._wasted + 1 if now < self._prompt_at + QUIET_SECONDS else 0
            self._prompt_at = None
        self._small_since, self._whole_since = min(self._small_since, now), min(self._whole_since, now)

    def note_prompt(self, now: float) -> None:
        self._prompt_at = now

    def note_quiet(self) -> None:
        self._wasted = 0

    def note_small(self, started: float, now: float, *, is_saved: bool) -> None:
        self._small_rested = now + _REST_PER_WORK * (now - started)
        if is_saved:
            self._small_since = math.inf

    def note_whole(self, started: float, now: float, *, is_saved: bool, wrote_much: bool = False) -> None:
        """Notes a save of all variables that finished, failed or ran out of time; not one that gave way to a cell."""
        rest = (_REST_PER_WRITING if wrote_much else _REST_PER_WORK) * (now - started)
        self._whole_rested = now + min(rest, _MAX_REST_SECONDS)
        self._hold_seconds = min(max(2 * (now - started), _MIN_HOLD_SECONDS), _MAX_HOLD_SECONDS)
        if is_saved:
            self._whole_since, self._has_warned = math.inf, False

    def is_small_overdue(self, now: float) -> bool:
        return now >= max(self._small_since + _SMALL_LAG_SECONDS, self._small_rested)

    def is_rested(self, now: float) -> bool:
        return now >= self._whole_rested

    def whole_due(self, last_used: float) -> float:
        """Returns when a quiet session is due a save of all variables. Any sooner, a cell would likely cut it short."""
        return max(self._whole_rested, last_used + _IDLE_SECONDS) if self._whole_since < math.inf else math.inf

    def hold_seconds(self, now: float) -> float:
        """Returns how long the next cell is to wait for a save of all variables, which may be zero."""
        return self._hold_seconds if now >= max(self._whole_since, self._whole_rested) + _WHOLE_LAG_SECONDS else 0

    def take_warning(self, now: float, *, has_failed: bool) -> bool:
        """Tells whether to warn the model that the checkpoint is behind. True only once, until it has caught up."""
        is_news = not self._has_warned and (has_failed or now >= self._whole_since + _BEHIND_SECONDS)
        self._has_warned |= is_news
        return is_news
