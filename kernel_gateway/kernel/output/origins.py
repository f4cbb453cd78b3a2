"""Keeps track of what each picture was made of, and tells the gateway, which decides what the model may see."""

import io
import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import IPython.display
import msgspec
from msgspec.structs import replace

from kernel_gateway.kernel.channel import Channel
from kernel_gateway.kernel.install.after_import import after_import
from kernel_gateway.wire.pictures import (
    HEADER_BYTES,
    Origin,
    PictureReport,
    ReadPicture,
    digest_of,
    digest_of_file,
    is_a_figure,
)

_IMAGE, _IMAGE_FILE = "PIL.Image", "PIL.ImageFile"
# These turn files into pixels without Pillow, where it cannot be seen which files.
_OTHER_DECODERS = "cairosvg cv2 pymupdf pypdfium2 pyvips tensorflow tifffile torchvision wand".split()
_MAX_REMEMBERED = 1000
_MAX_NEEDLESS_REPORTS = 50  # in one cell
_MAX_READ_BACK_BYTES = 2**26


class Made(NamedTuple):
    """How a picture was made. `source` is the digest of a file that has the same pixels."""

    origin: Origin = "unknown"
    masked: bool = False
    source: str = ""


class _Watching(threading.local):
    is_paused = False


class Origins:
    """Remembers the pictures that this kernel has made, and reports those that it reads."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._watching = _Watching()
        self._made = OrderedDict[str, Made]()
        self._has_private = False
        self._reports: tuple[object, int] = None, 0  # a cell, and how many pictures it has reported
        self._has_unreported_pixels = False

    @property
    def of_pixels(self) -> Origin:
        """The origin of a picture that is made now from pixels in memory."""
        is_unsure = self._has_unreported_pixels or any(name in sys.modules for name in _OTHER_DECODERS)
        return "unsure" if is_unsure else "pixels"

    def of(self, picture: bytes) -> Made:
        digest = digest_of(picture)
        made = self._made.get(digest, Made())
        return made._replace(source=made.source or digest)

    def remember(self, digest: str, made: Made) -> None:
        self._made[digest] = made
        if len(self._made) > _MAX_REMEMBERED:
            self._made.popitem(last=False)

    def report(self, report: PictureReport) -> None:
        """Tells the gateway. Raises RuntimeError if it could not put that on record."""
        reply = self._channel.request("picture", None, None, msgspec.json.encode(report))
        if reply.error is not None:
            raise RuntimeError(f"The gateway could not put a picture on record: {reply.error}")
        self._has_private = self._has_private or msgspec.json.decode(reply.value, type=bool)
        cell, count = self._reports
        self._reports = self._channel.cell, count * (cell == self._channel.cell) + 1

    def report_file(self, file: Any) -> str:
        """Reports a file that is to be shown: a path, bytes or an open file. Returns its digest, if it can."""
        with suppress(AttributeError, OSError, TypeError, ValueError, RuntimeError), ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                file = stack.enter_context(open(file, "rb"))
            if self._is_watching and self._channel.cell:
                read = _read(file if hasattr(file, "read") else io.BytesIO(file))
                is_anothers = read.is_a_figure and read.digest not in self._made
                self.report(replace(read, is_decoded=False, is_a_figure=is_anothers))
                return read.digest
        return ""

    def note_drawn_from(self, image: Any, source: str) -> None:
        """Notes that a Pillow image, as it is now, shows only what is in the file with this digest."""
        if source:
            image._as_read = source, _pixels_digest(image)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Ignores what Pillow does in the block, which is the kernel's own work and not a cell's."""
        was_paused, self._watching.is_paused = self._watching.is_paused, True
        try:
            yield
        finally:
            self._watching.is_paused = was_paused

    def install(self) -> None:
        after_import(_IMAGE_FILE, self._patch_decoding)
        after_import(_IMAGE, self._patch_saving)
        shown: Any = IPython.display.Image
        reload = shown.reload

        @wraps(reload)
        def reload_and_report(image: Any) -> None:
            reload(image)
            if self._is_watching and self._may_have_private and image.filename and image.embed:
                self.report_file(image.filename)

        shown.reload = reload_and_report

    @property
    def _is_watching(self) -> bool:
        return not self._watching.is_paused and os.getpid() == self._pid

    @property
    def _may_have_private(self) -> bool:
        """Whether reading a picture is worth a report. A cell that reads a whole collection is spared most."""
        cell, count = self._reports
        return self._has_private or cell != self._channel.cell or count < _MAX_NEEDLESS_REPORTS

    def _patch_decoding(self) -> None:
        image_file = sys.modules[_IMAGE_FILE].ImageFile
        load, set_state = image_file.load, image_file.__setstate__

        @wraps(load)
        def report_and_load(image: Any) -> Any:
            if not (image.tile and self._is_watching and self._may_have_private) or hasattr(image, "_as_read"):
                return load(image)
            source = self._report_decoding(image.fp)
            pixels = load(image)
            image._as_read = source, _pixels_digest(image)
            return pixels

        @wraps(set_state)
        def unpickle(image: Any, state: Any) -> None:
            self._has_unreported_pixels = True  # it may have been decoded only in order to be saved
            set_state(image, state)

        image_file.load, image_file.__setstate__ = report_and_load, unpickle

    def _report_decoding(self, file: Any) -> str:
        """Reports that a file's pixels are about to be read, and returns its digest."""
        if self._channel.cell:
            with suppress(AttributeError, OSError, ValueError, RuntimeError):
                read = _read(file)
                made = self._made.get(read.digest, Made())
                if made.origin in ("unsure", "unknown"):
                    is_anothers = read.is_a_figure and read.digest not in self._made
                    self.report(replace(read, digest=made.source or read.digest, is_a_figure=is_anothers))
                return made.source or read.digest
        self._has_unreported_pixels = True
        return ""

    def _patch_saving(self) -> None:
        image_class = sys.modules[_IMAGE].Image
        save = image_class.save

        @wraps(save)
        def save_and_remember(image: Any, fp: Any, *args: Any, **options: Any) -> None:
            read_back = written_to(fp)
            save(image, fp, *args, **options)
            if self._is_watching and (picture := read_back()):
                source, pixels = getattr(image, "_as_read", ("", ""))
                is_as_read = source and pixels == _pixels_digest(image)
                self.remember(digest_of(picture), Made(self.of_pixels, source=source if is_as_read else ""))

        image_class.save = save_and_remember


def written_to(target: Any) -> Callable[[], bytes]:
    """Returns a function that reads what is then written to a path or a file. It gives no bytes if it cannot."""
    start = 0
    with suppress(AttributeError, OSError, ValueError):
        start = target.tell()

    def read() -> bytes:
        with suppress(AttributeError, OSError, TypeError, ValueError):
            if isinstance(target, io.BytesIO | io.StringIO):
                written = target.getvalue()[start:]
                return written.encode() if isinstance(written, str) else written
            if not (is_path := isinstance(target, str | os.PathLike)):
                target.flush()
            path = Path(target if is_path else target.name)
            if path.is_file() and path.stat().st_size <= _MAX_READ_BACK_BYTES:
                return path.read_bytes()[start:]
        return b""

    return read


def _read(file: Any) -> ReadPicture:
    """Returns the report on an open file, which says when it was modified if it is on a disk."""
    place = file.tell()
    try:
        file.seek(0)
        header = file.read(HEADER_BYTES)
        digest = digest_of_file(file)
    finally:
        file.seek(place)
    modified = os.fstat(file.fileno()).st_mtime if isinstance(getattr(file, "raw", None), io.FileIO) else None
    return ReadPicture(digest, modified, is_a_figure=is_a_figure(header))


def _pixels_digest(image: Any) -> str:
    return digest_of(image.tobytes())
