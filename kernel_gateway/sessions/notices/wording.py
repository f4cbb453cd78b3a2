"""The gateway's own words about a cell."""

import errno
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import anyio

from kernel_gateway.errors import GatewayError
from kernel_gateway.hosts.interface import Died, Raised
from kernel_gateway.journal.records import AuditEntry, CellReply, Checkpoint
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.kernels.language import Recovery
from kernel_gateway.sessions.live_slots import StoppingError
from kernel_gateway.sessions.notices import hints
from kernel_gateway.sessions.notices.notice import Notice, fact
from kernel_gateway.sessions.unsent_output import Piece
from kernel_gateway.wire.launch import Language, Limit, Quota

UNCONFINED = fact("NO SANDBOX: this code runs with the user's own access to files, programs and the network.")
REPLACED = "This is a new session, since the last was closed or expired. It has none of its variables, files or tokens."
STOPPING = fact(
    "The gateway was stopping, so it interrupted this cell.",
    "If your client restarts it after every call, pass a `wait` as long as the `timeout`.",
)
STOPPED_IN_VIEW = Notice("The user stopped the cell, and may not want it run again.", is_routine=True)
UNMASKED_IMAGE = "An image in this reply was not masked, so it may show personal data."

_PERCENT = re.compile(r"(?<![\w.%])\d{1,3}(?:\.\d\d?)?%(?!\w)")
_PARSER = "literal_eval("  # a cell that has it needs no hint about it
_MAX_NAMED = 10
_MAX_UNSURE = 5
_MAX_ARGUMENT_CHARS = 200
_ADVICE: dict[Limit, str] = {
    "memory_mb": "Work in smaller pieces, and delete what is no longer needed.",
    "processes": "Wait for processes and threads to end before starting more.",
    "disk_mb": "Writes fail while the workspace and temp folder are full. Delete files, then write in a later cell.",
}


def about_session(handle: str) -> str:
    return f"Session {handle}"


def about_ending(cell: int, reply: CellReply) -> str:
    """Says how a cell ended that no request was waiting for, with the notices that its reply has."""
    how = "was cancelled" if reply.status == "cancelled" else f"has ended ({reply.status})"
    its_own = textwrap.indent(reply.notices, "  ")  # or they would read as the notices of the reply that carries them
    return f"Cell {cell} {how}; read_output(cell={cell}, wait=0) gives any unread output.\n{its_own}".rstrip()


def already_sent(cell: int, reply: CellReply) -> CellReply:
    """Returns what a second request for a cell's ending gets."""
    text = f"Cell {cell} has ended ({reply.status}), and nothing is new. read_output(cell={cell}) has all its output."
    why = reply.text if reply.status == "cancelled" and reply.text.startswith(f"Cell {cell} did not run") else ""
    return CellReply(reply.status, "kept", why, notices="" if why else text, tool_calls=reply.tool_calls)


def about_unrun(cell: int, error: Exception | None) -> str:
    """Says why a cell that was waiting never began."""
    if isinstance(error, StoppingError):
        return f"Cell {cell} did not run, because the gateway ended while it was queued. Send it again if it is needed."
    reason = str(error) if isinstance(error, GatewayError) else "The gateway failed." if error else "It was stopped."
    return f"Cell {cell} did not run. {reason}"


def doing(cell: Cell) -> str:
    """Says what a cell that has not ended is doing, in words that go on from "Cell N"."""
    if cell.waits_for:
        return f"is waiting for the user to approve {listed(cell.waits_for)}."
    if cell.has_open_question:
        return "is waiting for the user to answer a server's question."
    return f"is running, after {anyio.current_time() - cell.started:.0f} s (its timeout is {cell.timeout:g} s)."


def percent_of(cell: Cell) -> float | None:
    """Returns how far the progress bar has got that a running cell is drawing, if there is one."""
    bar = _PERCENT.search(cell.outputs.transcript.unfinished_line)
    return float(bar[0][:-1]) if bar else None


def about_running(cell: Cell, piece: Piece) -> list[str]:
    """Says what a cell that has not ended is doing, and how far it has got. The first sentence is `doing`."""
    progress = f"Its progress bar is at {percent:g}%." if (percent := percent_of(cell)) is not None else ""
    calls = about_calls(cell.calls.counts).replace("called", "called so far", 1)
    flood = "It has printed too much to follow. The end of its output comes when it ends." * piece.is_flooded
    return list(filter(None, [doing(cell), progress, calls, flood]))


def quoted_arguments(entries: Sequence[AuditEntry]) -> list[str]:
    """Returns the arguments that `about_effects` quotes."""
    done, unsure = _done_and_unsure(entries)
    return list(map(_arguments, [*done[-1:], *unsure[:_MAX_UNSURE]]))


def about_effects(entries: Sequence[AuditEntry], mask: Callable[[str], str] = str) -> str:
    """Says which calls of a cell that was cut short have had their effect, and which may have."""

    def call(entry: AuditEntry) -> str:
        return f"{entry.tool}({mask(_arguments(entry))})"

    done, unsure = _done_and_unsure(entries)
    parts = []
    if done:
        counts = Counter(entry.tool for entry in done)
        parts.append(
            f"These calls have had their effect, so repeat none that writes: {_counted(counts)}; "
            f"the last was {call(done[-1])}."
        )
    if unsure:
        parts.append(
            f"These calls were cut off, and may have had their effect: {listed(map(call, unsure), _MAX_UNSURE)}."
        )
    if unmade := [entry.tool for entry in entries if entry.awaits_approval or entry.outcome == "unanswered"]:
        parts.append(f"The call to {listed(dict.fromkeys(unmade))} was not made: it was waiting for approval.")
    return " ".join(parts)


def about_calls(counts: Mapping[str, int]) -> str:
    return f"Tools called: {_counted(counts)}." if counts else ""


def about_cell(cell: Cell, quota: Quota | None, context: hints.HintContext) -> list[Notice]:
    """Returns what there is to say of a cell that has ended: its calls, warnings, hints and limits."""
    warnings = (it for it in cell.calls.warnings.values() if not (_PARSER in it.advice and _PARSER in cell.code))
    advice = hints.about(cell, context)
    has_displayed = cell.outputs.images.kept or cell.has_withheld_picture
    if cell.calls.image_from and not has_displayed and "deliver(" not in cell.code:
        advice.append(
            f"Hint: {cell.calls.image_from} returned an image. display() its result to see it, or deliver() it to the "
            "user; print gives base64."
        )
    told = [
        Notice(about_calls(cell.calls.counts), is_routine=True),
        *(fact(*warning) for warning in warnings),
        *map(fact, () if cell.inputs.notebook else cell.outputs.images.notices()),
        *cell.notices,
        *map(Notice, advice),
    ]
    if quota is not None:
        limits = sorted(cell.limits_hit.union(_limits_met(cell.outputs.error)))
        told += (fact(_limit(limit, quota), _ADVICE[limit]) for limit in limits)
    if cell.timed_out:
        kept = "" if isinstance(cell.outcome, Died) else " Variables are kept."
        how = "raise limits.max_timeout" if cell.inputs.notebook else "pass a longer `timeout`"
        timeout = f"Timeout: the cell was interrupted after {cell.timeout:g} s.{kept}"
        told.append(fact(timeout, f"For longer work, {how}."))
    return told


def about_death(death: Died, quota: Quota | None, when: str = "") -> Notice:
    ending = f"The kernel {death.cause}{when}."
    if death.limit and quota:
        return fact(f"{ending} {_limit(death.limit, quota)}", _ADVICE[death.limit])
    return fact(ending)


def about_loss(language: Language, keeps_files: bool = True) -> str:
    which = "" if language == "python" else "TypeScript "
    return f"All {which}variables are lost; {'workspace files and ' if keeps_files else ''}tokens are kept."


def about_recovery(recovery: Recovery, keeps_files: bool = True) -> str:
    """Says which variables a new kernel got. Files that were lost with a node have a notice of their own."""
    which, loaded = _variables(recovery.language), recovery.loaded
    if loaded.cell is None:
        why = f" Their checkpoint could not be loaded, because {loaded.failure}." if loaded.failure else ""
        return about_loss(recovery.language, keeps_files) + why
    parts = [f"{which} were restored as they were after cell {loaded.cell}."]
    if missing := recovery.missing:
        cells = f"cell {missing[0]}" if len(missing) == 1 else f"cells {missing[0]} to {missing[-1]}"
        effects = "tool calls and file writes" if keeps_files else "tool calls"
        parts.append(f"What {cells} did to them is missing, but {effects} were not undone.")
    if loaded.older:
        names = listed(loaded.older, 3 * _MAX_NAMED)
        parts.append(
            f"These large ones are as after cell {loaded.older_cell}, and share nothing with the rest: {names}."
        )
    if loaded.skipped:
        parts.append(f"These could not be kept: {listed(loaded.skipped, 3 * _MAX_NAMED)}.")
    if loaded.unfinished:
        parts.append(f"These files were still being written, so may be unreadable: {listed(loaded.unfinished)}.")
    if changed := [f"{name} (no {what})" for name, what in loaded.changed.items()]:
        parts.append(f"These came back changed: {listed(changed, 3 * _MAX_NAMED)}.")
    return " ".join([*parts, "Caches, other state inside libraries, threads, processes and temp files start afresh."])


def about_lag(checkpoint: Checkpoint, language: Language) -> str:
    large = checkpoint.recent.large if checkpoint.recent else ()
    which = f"Large variables ({listed(large)})" if large else _variables(language)
    when = f"were last saved after cell {checkpoint.cell}" if checkpoint.cell else "have not been saved yet"
    return f"Warning: saving has fallen behind. {which} {when}, so a crash would lose later changes to them."


def about_abandoned(number: int, entries: Sequence[AuditEntry]) -> Notice:
    """Says which calls a cell had made when its gateway was killed."""
    called = about_calls(Counter(entry.tool for entry in entries if entry.is_call))
    return fact(f"The gateway ended while cell {number} ran.", f"{called} {about_effects(entries)}".strip())


def about_untold_loss(number: int) -> str:
    return (
        f"This cell was not run, in case it would repeat a write. Cell {number} was cut off after it had called tools, "
        "and the variables show nothing of what it did. Find out how far it got, or send this cell again if it does "
        "not depend on that."
    )


def about_uncopied(paths: Iterable[str]) -> str:
    return f"These files could not be copied: {listed(paths)}."


def about_copied_files(unread: Sequence[str], unfinished: Sequence[str]) -> str:
    parts = [about_uncopied(unread)] if unread else []
    if unfinished:
        parts.append(
            f"These files are still being written, so their copies may be unreadable: {listed(unfinished)}. "
            "For complete copies, close them and fork again."
        )
    return " ".join(parts)


def listed(names: Iterable[str], most: int = _MAX_NAMED) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _counted(counts: Mapping[str, int]) -> str:
    return listed(name if count == 1 else f"{name} x{count}" for name, count in counts.items())


def _done_and_unsure(entries: Sequence[AuditEntry]) -> tuple[list[AuditEntry], list[AuditEntry]]:
    done = [entry for entry in entries if entry.outcome == "ok"]
    return done, [entry for entry in entries if entry.is_call and entry.outcome in (None, "unknown")]


def _arguments(entry: AuditEntry) -> str:
    """Returns a call's arguments if they are short. Cutting them could hide a value from later masking."""
    return entry.arguments if len(entry.arguments) <= _MAX_ARGUMENT_CHARS else "..."


def _variables(language: Language) -> str:
    return "Variables" if language == "python" else "TypeScript variables"


def _limits_met(error: Raised | None) -> Iterator[Limit]:
    """Yields the limits that an error shows. Linux enforces these itself, so no warden reports them."""
    if error is not None and error.name == "MemoryError":
        yield "memory_mb"
    if error is not None and error.value.startswith(f"[Errno {errno.EFBIG}]"):
        yield "disk_mb"


def _limit(limit: Limit, quota: Quota) -> str:
    noun = {"memory_mb": "memory", "processes": "process", "disk_mb": "disk"}[limit]
    return f"The {noun} limit was hit (limits.{limit} = {getattr(quota, limit)})."
