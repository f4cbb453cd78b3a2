"""The record of the files that have entered and left a session's workspace."""

import hashlib
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

from kernel_gateway.errors import FileError
from kernel_gateway.journal.journal import Journal
from kernel_gateway.journal.records import Arrival, Delivery
from kernel_gateway.wire.chores import File

_DELIVERY, _ARRIVAL, _COPIED = "delivery ", "arrival ", "copied "
_STAMP_BYTES = 8


def deliveries(journal: Journal) -> list[Delivery]:
    return list(journal.listed_notes(_DELIVERY, Delivery))


def add_delivery(journal: Journal, delivery: Delivery) -> None:
    journal.list_note(_DELIVERY, delivery)


def is_in_place(delivery: Delivery) -> bool:
    """Tells whether a delivered file is still where it was put, and its link has not expired."""
    with suppress(OSError):
        return _is_that_file(delivery, os.lstat(delivery.path))
    return False


def open_delivery(journal: Journal, delivery_id: str) -> tuple[Delivery, BinaryIO]:
    """Opens a delivered file. Raises FileError unless it is in its place, whatever else may have taken that."""
    for delivery in deliveries(journal):
        with suppress(OSError):
            if delivery.id == delivery_id and is_in_place(delivery):
                file = open(delivery.path, "rb")  # noqa: SIM115
                if _is_that_file(delivery, os.fstat(file.fileno())):
                    return delivery, file
                file.close()
    raise FileError("That file has been moved, changed or deleted, or its link has expired.")


def arrivals(journal: Journal) -> list[Arrival]:
    return list(journal.listed_notes(_ARRIVAL, Arrival))


def add_arrival(journal: Journal, arrival: Arrival) -> None:
    journal.list_note(_ARRIVAL, arrival)


def note_copied(journal: Journal, files: Iterable[File]) -> None:
    """Records that the person has these files as they are now."""
    journal.list_note(_COPIED, b"".join(map(_stamp, files)))


def never_copied(journal: Journal, files: Iterable[File]) -> list[File]:
    """Returns those of the files that the person does not have as they are now."""
    copied = {
        stamps[start : start + _STAMP_BYTES]
        for stamps in journal.listed_notes(_COPIED, bytes)
        for start in range(0, len(stamps), _STAMP_BYTES)
    }
    return [file for file in files if _stamp(file) not in copied]


def identity(status: os.stat_result) -> int:
    """Returns a file's number in the 64 bits that can be stored. Some of Windows' disks have 128."""
    return status.st_ino % 2**64


def _is_that_file(delivery: Delivery, status: os.stat_result) -> bool:
    is_same = stat.S_ISREG(status.st_mode) and (identity(status), status.st_size) == (delivery.identity, delivery.size)
    return is_same and not 0 < delivery.expires < time.time()


def _stamp(file: File) -> bytes:
    return hashlib.blake2b(f"{file.path}/{file.size}/{file.modified:.3f}".encode(), digest_size=_STAMP_BYTES).digest()
