"""Notes which file a picture of a PDF's page was drawn from, so that a page of the person's own file can be shown."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from kernel_gateway.kernel.install.after_import import after_import
from kernel_gateway.kernel.output.origins import Made, Origins, written_to
from kernel_gateway.wire.pictures import digest_of

_MUPDF, _PDFIUM = "pymupdf", "pypdfium2"


def install(origins: Origins) -> None:
    """Patches PyMuPDF and pypdfium2 when a cell imports them. A page that they draw in any other way stays unknown."""
    for name, patch in (_MUPDF, _patch_mupdf), (_PDFIUM, _patch_pdfium):
        after_import(name, _if_possible(partial(patch, origins)))


def _if_possible(patch: Callable[[], None]) -> Callable[[], None]:
    def patch_if_possible() -> None:
        with suppress(AttributeError):  # a release that is built differently must still be imported
            patch()

    return patch_if_possible


def _after(owner: Any, name: str, then: Callable[[Any, Any], None]) -> None:
    """Has `then` called with the object and the result of each call of a method."""
    method = getattr(owner, name)

    @wraps(method)
    def call(self: Any, *args: Any, **options: Any) -> Any:
        result = method(self, *args, **options)
        with suppress(AttributeError, TypeError):
            then(self, result)
        return result

    setattr(owner, name, call)


def _patch_mupdf(origins: Origins) -> None:
    mupdf = sys.modules[_MUPDF]
    save = mupdf.Pixmap.save

    def note_page(page: Any, pixmap: Any) -> None:
        if not (document := page.parent).is_dirty:
            pixmap._as_read = _source(origins, document, document.stream or document.name), digest_of(pixmap.samples)

    def source_of(pixmap: Any) -> str:
        source, pixels = getattr(pixmap, "_as_read", ("", ""))
        return source if source and pixels == digest_of(pixmap.samples) else ""

    def note_picture(pixmap: Any, picture: bytes) -> None:
        if picture and (source := source_of(pixmap)):
            origins.remember(digest_of(picture), Made(source=source))

    @wraps(save)
    def save_and_note(pixmap: Any, filename: Any, *args: Any, **options: Any) -> Any:
        read_back = written_to(filename)
        saved = save(pixmap, filename, *args, **options)
        note_picture(pixmap, read_back())
        return saved

    mupdf.Pixmap.save = save_and_note
    _after(mupdf.Page, "get_pixmap", note_page)
    _after(mupdf.Pixmap, "tobytes", note_picture)
    _after(mupdf.Pixmap, "pil_image", lambda pixmap, image: origins.note_drawn_from(image, source_of(pixmap)))


def _patch_pdfium(origins: Origins) -> None:
    pdfium = sys.modules[_PDFIUM]

    def note_page(page: Any, bitmap: Any) -> None:
        bitmap._source = _source(origins, page.pdf, page.pdf._input)

    _after(pdfium.PdfDocument, "import_pages", lambda document, _: setattr(document, "_source", ""))
    _after(pdfium.PdfPage, "insert_obj", lambda page, _: setattr(page.pdf, "_source", ""))
    _after(pdfium.PdfBitmap, "to_pil", lambda bitmap, image: origins.note_drawn_from(image, bitmap._source))
    _after(pdfium.PdfPage, "render", note_page)


def _source(origins: Origins, document: Any, file: Any) -> str:
    """Returns the digest of a document's file, which is reported when its first page is drawn."""
    if not hasattr(document, "_source"):
        document._source = origins.report_file(file)
    return str(document._source)
