"""From a finished cell to its reply, by the one path for text: join, mask, then cut."""

import logging
from dataclasses import dataclass

import anyio

from kernel_gateway.errors import JournalError
from kernel_gateway.hosts.seam import Done
from kernel_gateway.journal.records import Block, Reply, Status
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.cell import Cell
from kernel_gateway.sessions.outputs import Outputs
from kernel_gateway.sessions.text import MaskedText

logger = logging.getLogger(__name__)

_INLINE_MASK_CHARS = 50_000


@dataclass(frozen=True)
class Answered:
    session: str
    cell: int
    reply: Reply


async def mask_outputs(outputs: Outputs, vault: Vault, budget: int) -> tuple[MaskedText, tuple[Block, ...]]:
    """Not cancellable. There are blocks only if the text fits the budget."""
    head, gap, tail = outputs.transcript.finish()

    def work() -> tuple[MaskedText, tuple[Block, ...]]:
        text = MaskedText.of(head, gap, tail, vault.mask_output)
        return text, outputs.blocks(head, text.head, vault.mask) if text.fits(budget) else ()

    try:
        if len(head) <= _INLINE_MASK_CHARS and not vault.may_be_slow:
            return work()
        with anyio.CancelScope(shield=True):
            return await anyio.to_thread.run_sync(work)
    except JournalError as error:
        return MaskedText(f"(The output was withheld. {error})"), ()
    except Exception as error:
        logger.error("Masking failed with %s", type(error).__name__)  # its message could quote the output
    return MaskedText("(The output was withheld, because masking it failed.)"), ()


async def prepare_mask(vault: Vault, text: str) -> None:
    """Before a text is masked on the event loop, where reading a large result would hold up every session."""
    if vault.must_learn_for(text):
        await anyio.to_thread.run_sync(vault.learn_for, text, abandon_on_cancel=True)


def status_of(cell: Cell) -> Status:
    if cell.timed_out:
        return "timeout"
    if isinstance(cell.outcome, Done):
        return "ok" if cell.outcome.ok else "error"
    return "died"
