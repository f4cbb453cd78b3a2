"""What a kernel tells the gateway about pictures, so that a saved figure's real text does not reach the model."""

import hashlib
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from kernel_gateway.wire.cells import MAX_IMAGE_BYTES

# What a picture was made of: a figure's shapes and masked text alone, also pixels in the kernel's memory, also
# pixels that a library may have decoded unseen, or anything.
Origin = Literal["shapes", "pixels", "unsure", "unknown"]
Digest = Annotated[str, Meta(max_length=64)]
HEADER_BYTES = 1024


def digest_of(picture: bytes) -> str:
    return hashlib.sha256(picture).hexdigest()


def digest_of_file(file: Any) -> str:
    """Returns what `digest_of` would for all of an open file. It may move the file's position."""
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def is_a_figure(picture: bytes) -> bool:
    """Tells whether a PNG's header says that matplotlib drew it."""
    return b"tEXtSoftware\0Matplotlib" in picture[:HEADER_BYTES]


class PrivateFigure(Struct, frozen=True, tag=True):
    """A figure is being drawn with text that the model may not see. `time` is by the kernel's clock."""

    time: float


class SavedFigure(Struct, frozen=True, tag=True):
    """A figure was saved. If it `is_private`, `masked_copy` is what the model may see of it, if anything."""

    digest: Digest
    origin: Origin
    is_masked: bool
    is_private: bool = False
    masked_copy: Annotated[bytes, Meta(max_length=MAX_IMAGE_BYTES)] = b""


class ReadPicture(Struct, frozen=True, tag=True):
    """A cell read a picture. `modified` is the time of its file, and `is_decoded` says that it now has the pixels."""

    digest: Digest = ""
    modified: float | None = None
    is_decoded: bool = True
    is_a_figure: bool = False


PictureReport = PrivateFigure | SavedFigure | ReadPicture
