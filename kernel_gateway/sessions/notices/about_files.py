"""The gateway's own words about files that came in, were delivered, or never were."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from kernel_gateway.config.files import FileSettings
from kernel_gateway.journal.records import Arrival, ShownFile
from kernel_gateway.sessions.notices.wording import listed
from kernel_gateway.wire.chores import Rows
from kernel_gateway.wire.files import readable_size

if TYPE_CHECKING:
    from kernel_gateway.sessions.files.delivering import Delivered

# A file's name is data: a cell may have made it from anything that it holds.
MaskName = Callable[[str], str]

_MAX_NAMED, _MAX_LISTED, _MAX_SHOWN = 10, 30, 50


def about_delivered(delivered: Sequence["Delivered"], settings: FileSettings, mask: MaskName) -> str:
    """Says where a cell's files went."""
    lines = []
    for each in delivered[:_MAX_NAMED]:
        size, location = readable_size(each.delivery.size), _location(each, mask)
        if each.delivery.expires:
            lines.append(f"Delivered {mask(each.name)} ({size}) as a link: {location}")
        else:
            lines.append(f"Delivered to the user: {location} ({size})")
    if more := len(delivered) - len(lines):
        lines.append(f"{more} more were delivered likewise. A folder is delivered as one zip.")
    if any(each.delivery.expires for each in delivered):
        sign_in = " It asks for their gateway token as the password." * (settings.links_open_to == "caller")
        lines.append(f"Give the user each link, which works for {settings.link_hours:g} hours.{sign_in}")
    return "\n".join([*lines, *_shortcomings(delivered, mask)])


def for_watcher(delivered: Sequence["Delivered"], mask: MaskName) -> str:
    """Names a cell's files for a person who watches. It has no link, since whoever has one can fetch the file."""
    files = listed(f"{mask(each.name)} ({readable_size(each.delivery.size)})" for each in delivered)
    return "\n".join([f"Delivered {files}.", *_shortcomings(delivered, mask)]) if delivered else ""


def for_view(delivered: Sequence["Delivered"], mask: MaskName) -> tuple[ShownFile, ...]:
    """Lists a cell's first files for its view."""
    return tuple(
        ShownFile(each.delivery.id, mask(each.name), each.delivery.size, _location(each, mask))
        for each in delivered[:_MAX_SHOWN]
    )


def about_put(arrivals: Sequence[Arrival], mask: MaskName) -> str:
    """Names the files that a person has put in the workspace."""
    files = [f"{mask(each.name)} ({readable_size(each.size)})" for each in arrivals[:_MAX_LISTED]]
    more = f" and {len(arrivals) - len(files)} more" * (len(arrivals) > len(files))
    return f"The user put in the workspace: {', '.join(files)}{more}." * bool(files)


def about_lost(lost: Rows[str], mask: MaskName) -> str:
    """Names the files that closing a session deletes, and that the person does not have."""
    unchecked = f" {lost.more:,} more files were not checked." * bool(lost.more)
    if not lost.items:
        return unchecked.strip()
    return f"These files were never delivered, and go with it: {mask(listed(lost.items, _MAX_LISTED))}.{unchecked}"


def _shortcomings(delivered: Sequence["Delivered"], mask: MaskName) -> Iterator[str]:
    if left_out := [path for each in delivered for path in each.left_out]:
        yield f"Left out of the zip, being links or not readable files: {mask(listed(left_out))}."
    for remark in dict.fromkeys(remark for each in delivered for remark in each.remarks):
        yield f"{mask(listed(each.name for each in delivered if remark in each.remarks))}: {remark}"


def _location(delivered: "Delivered", mask: MaskName) -> str:
    """Returns where a file went. A link and the outbox are the gateway's own text, which masking would only break."""
    if delivered.delivery.expires:
        return delivered.location
    return os.path.join(os.path.dirname(delivered.delivery.path), mask(delivered.name))
