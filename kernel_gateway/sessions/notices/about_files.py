"""The gateway's own words about files that were delivered, or never were."""

from collections.abc import Awaitable, Callable, Sequence

from kernel_gateway.config.files import FileSettings
from kernel_gateway.journal.records import ShownFile
from kernel_gateway.sessions.files.delivering import Delivered
from kernel_gateway.sessions.notices.wording import listed
from kernel_gateway.wire.chores import Rows
from kernel_gateway.wire.files import readable_size

# A file's name is data: a cell may have made it from anything that it holds.
MaskName = Callable[[str], Awaitable[str]]

_MAX_NAMED, _MAX_LOST, _MAX_SHOWN = 10, 30, 50
_MAX_REMARKS = 3


async def about_delivered(delivered: Sequence[Delivered], settings: FileSettings, mask: MaskName) -> str:
    """Says where a cell's files went. A link is the gateway's own text, and masking its host would break it."""
    lines = []
    for each in delivered[:_MAX_NAMED]:
        size = readable_size(each.delivery.size)
        if each.delivery.expires:
            lines.append(f"Delivered {await mask(each.name)} ({size}) as a link: {each.location}")
        else:
            lines.append(f"Delivered to the user: {await mask(each.location)} ({size})")
    if more := len(delivered) - len(lines):
        lines.append(f"{more} more were delivered likewise. A folder is delivered as one zip.")
    if delivered[0].delivery.expires:
        sign_in = " It asks for their gateway token as the password." * (settings.links_open_to == "caller")
        lines.append(f"Give the user each link, which works for {settings.link_hours:g} hours.{sign_in}")
    if left_out := [path for each in delivered for path in each.left_out]:
        lines.append(f"Left out of the zip, being links or not readable files: {await mask(listed(left_out))}.")
    lines += list(dict.fromkeys(remark for each in delivered for remark in each.remarks))[:_MAX_REMARKS]
    return "\n".join(lines)


async def for_view(delivered: Sequence[Delivered], mask: MaskName) -> tuple[ShownFile, ...]:
    """Lists a cell's first files for its view."""
    files = []
    for each in delivered[:_MAX_SHOWN]:
        location = each.location if each.delivery.expires else await mask(each.location)
        files.append(ShownFile(each.delivery.id, await mask(each.name), each.delivery.size, location))
    return tuple(files)


async def about_lost(lost: Rows[str], mask: MaskName) -> str:
    """Names the files that closing a session deletes, and that the person does not have."""
    unchecked = f" {lost.more:,} more files were not checked." * bool(lost.more)
    if not lost.items:
        return unchecked.strip()
    return f"These files were never delivered, and go with it: {await mask(listed(lost.items, _MAX_LOST))}.{unchecked}"
