"""A cell's output from the journal, a page at a time."""

from kernel_gateway.errors import SessionError
from kernel_gateway.journal.journal import Journal
from kernel_gateway.sessions.text import MaskedText, Page


def read_page(journal: Journal, cell: int, offset: int, limit: int, is_last_running: bool) -> Page:
    journal.commit()  # a reply may have been held back
    if (output := journal.output(cell, MaskedText)) is not None:
        return (MaskedText(output) if isinstance(output, str) else output).page(cell, offset, limit)
    cells, _ = journal.latest()
    if cell > cells:
        raise SessionError(f"There is no cell {cell}: this session has run {cells}.")
    if cell == cells and is_last_running:
        raise SessionError(f"Cell {cell} is still running.")
    if cell == cells and all(record.reply is None for record in journal.cells(after=cell - 1)):
        raise SessionError(
            f"Cell {cell} has no output on record: another gateway is running it, or was killed meanwhile."
        )
    raise SessionError(f"The output of cell {cell} is no longer kept. Print it again.")
