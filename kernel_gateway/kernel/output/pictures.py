"""Fits a cell's pictures into its reply. One that does not fit is saved in the workspace, and scaled if that helps."""

import base64
import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernel_gateway.kernel.output.origins import Origins
from kernel_gateway.wire.cells import (
    IMAGE_TYPES,
    MAX_IMAGE_BYTES,
    MAX_IMAGE_SIDE,
    MAX_IMAGES,
    MAX_NOTEBOOK_IMAGE_BYTES,
    METADATA_KEY,
)

SHOWN_KEY = "kernel_gateway_shown"  # in the metadata of a figure that a cell showed by calling `show`

_SCALED_SIDES = (1568, 1024, 640)
_JPEG_QUALITY = 80


class Pictures:
    """Keeps one cell's pictures within a reply's limits on their number and size. A notebook gets them all."""

    def __init__(self, cell: int, origins: Origins, *, is_for_notebook: bool = False) -> None:
        self._is_for_notebook = is_for_notebook
        self._origins = origins
        self._cell = cell
        self._saved = 0
        self.clear()

    def clear(self) -> None:
        self._sizes: dict[object, int] = {}
        self._shown: set[int] = set()

    def fit(self, content: dict[str, Any], display_id: str | None) -> None:
        """Keeps, scales or drops the picture in a display message's content, in place."""
        data = content["data"] = dict(content["data"])
        if not (forms := {mime: data.pop(mime) for mime in IMAGE_TYPES if mime in data}):
            return
        mime, picture = next(iter(forms.items()))
        if isinstance(picture, str):
            picture = base64.b64decode(picture)
        if (content.get("metadata") or {}).pop(SHOWN_KEY, False):
            self._shown.add(hash(picture))
        elif self._shown and hash(bytes(picture)) in self._shown:  # the inline backend sends it again as the cell ends
            content["data"] = {}
            return
        self._sizes.pop(display_id, None)  # an update takes the place of what it updates
        has_room, bytes_left = len(self._sizes) < MAX_IMAGES, MAX_IMAGE_BYTES - sum(self._sizes.values())
        note: dict[str, Any] = self._origins.of(picture)._asdict()
        if self._is_for_notebook:
            has_room, bytes_left = True, MAX_NOTEBOOK_IMAGE_BYTES
            note["size"] = size_in(content.get("metadata") or {}, mime)
        content["metadata"] = {**(content.get("metadata") or {}), METADATA_KEY: note}
        if not has_room or len(picture) > bytes_left or (_is_huge(picture) and not self._is_for_notebook):
            note["saved"] = self._save(picture, mime)
            content["metadata"] = {METADATA_KEY: note}
            with self._origins.paused():
                picture = _scale(picture, bytes_left) if has_room else b""
            if not picture:
                content["data"] = {}
                return
            mime = "image/jpeg"
        data[mime] = base64.b64encode(picture).decode()
        self._sizes[display_id or object()] = len(picture)

    def _save(self, picture: bytes, mime: str) -> str:
        self._saved += 1
        name = f"images/cell{self._cell}-{self._saved}.{IMAGE_TYPES[mime]}"
        path = Path(os.environ["PWD"], name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(picture)
        return name


def size_in(metadata: dict[str, Any], mime: str) -> tuple[int, int] | None:
    """Returns the width and height that a display's metadata gives its picture, as for a retina screen."""
    with suppress(AttributeError, TypeError, ValueError, OverflowError):
        width, height = (int(metadata.get(mime, metadata).get(side, 0)) for side in ("width", "height"))
        if min(width, height) >= 0 and 0 < max(width, height) <= MAX_IMAGE_SIDE:
            return width, height
    return None


def within_limits(picture: bytes) -> bytes:
    """Returns a picture that would fit in a reply by itself, scaled down if need be, or no bytes."""
    return _scale(picture, MAX_IMAGE_BYTES) if len(picture) > MAX_IMAGE_BYTES or _is_huge(picture) else picture


def _is_huge(picture: bytes) -> bool:
    return picture.startswith(b"\x89PNG") and max(picture[16:20], picture[20:24]) > MAX_IMAGE_SIDE.to_bytes(4)


def _scale(picture: bytes, max_bytes: int) -> bytes:
    """Returns the picture as a JPEG of at most `max_bytes`, or no bytes if that cannot be done.

    Pillow is optional: it comes with matplotlib.
    """
    with suppress(Exception):
        from PIL import Image

        original = Image.open(io.BytesIO(picture)).convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", original.size, "white"), original).convert("RGB")
        for side in _SCALED_SIDES:
            image.thumbnail((side, side))
            image.save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
            if file.tell() <= max_bytes:
                return file.getvalue()
    return b""
