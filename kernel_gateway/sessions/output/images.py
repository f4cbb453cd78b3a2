"""A cell's pictures, within what a client and a model accept. The gateway never decodes one."""

import base64

from kernel_gateway.hosts.interface import Display
from kernel_gateway.journal.records import Image
from kernel_gateway.wire.cells import IMAGE_TYPES, MAX_IMAGE_BYTES, MAX_IMAGES

_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}
_MAX_PATH_CHARS = 100


class Images:
    """Keeps the pictures that fit in one cell's reply, and counts the rest."""

    def __init__(self) -> None:
        self._images: dict[object, Image] = {}
        self._lines: dict[object, int] = {}
        self._unmasked: set[object] = set()
        self._refused = 0
        self._saved = 0
        self._example = ""

    @property
    def kept(self) -> tuple[Image, ...]:
        return tuple(self._images.values())

    @property
    def lines(self) -> tuple[int, ...]:
        """How many lines of text came before each picture that is kept."""
        return tuple(self._lines.values())

    @property
    def unmasked(self) -> int:
        """How many of the images are not figures whose text was masked."""
        return len(self._unmasked)

    def add(self, display: Display, line: int = 0) -> bool:
        """Keeps a display's picture if it is valid and fits. Returns False if the display is not a picture."""
        if display.saved is not None and len(display.saved) <= _MAX_PATH_CHARS:
            self._saved += 1
            self._example = self._example or display.saved
        if (mime := next((mime for mime in IMAGE_TYPES if mime in display.data), None)) is None:
            return False
        try:
            data = base64.b64decode(display.data[mime])
        except ValueError:
            data = b""
        key = display.display_id or object()
        others = [image for other, image in self._images.items() if other != key]
        fits = len(others) < MAX_IMAGES and len(data) + sum(len(image.data) for image in others) <= MAX_IMAGE_BYTES
        if fits and data.startswith(_SIGNATURES[mime]):
            self._images[key] = Image(mime, data)
            self._lines.setdefault(key, line)
            (self._unmasked.discard if display.is_masked else self._unmasked.add)(key)
        else:
            self._refused += 1
        return True

    def notices(self) -> list[str]:
        notices = []
        if self._saved:
            notices.append(
                f"Images scaled down or left out to fit the reply: {self._saved}. "
                f"The originals are in the workspace, from {self._example} on."
            )
        if self._refused:
            notices.append(f"Images left out as invalid or too large: {self._refused}.")
        return notices
