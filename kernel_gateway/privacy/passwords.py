"""Recognises the passwords that a person has typed, in any later gateway, without storing them.

A variable or a file that holds one outlives the gateway that saw it typed.
"""

import hashlib
import secrets
from collections.abc import Iterable, Iterator

from kernel_gateway.privacy.credentials import Credentials, forms_of
from kernel_gateway.privacy.stored_form import PasswordDigest

_START_BYTES = 12  # hashed apart, so that a long key is also known when it is clipped
_HINT_BYTES = 3
_MIN_CHARS = 3  # to mask `y` or `42` would spoil ordinary output, and so give the answer away
_LOW_BITS = bytes(byte & 15 for byte in range(256))


class TypedPasswords:
    """One session's typed passwords. Each is masked as a credential of the gateway's, from when it is next seen."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._digests: frozenset[PasswordDigest] = frozenset()  # replaced, never changed, since other threads read it

    def add(self, password: str) -> list[PasswordDigest]:
        """Masks a password, and returns what to store of it."""
        self._mask(password := password.strip())
        digests = []
        for form in map(_encoded, forms_of(password) or [password] * (len(password) >= _MIN_CHARS)):
            hint, salt = form[:_HINT_BYTES].translate(_LOW_BITS), secrets.token_bytes(16)
            digests.append(PasswordDigest(len(form), hint, salt, _hash(form[:_START_BYTES], salt), _hash(form, salt)))
        return digests

    def load(self, digests: Iterable[PasswordDigest]) -> None:
        self._digests = self._digests.union(digests)

    def look_in(self, text: str) -> None:
        """Adds to the credentials each stored password that a text shows, whole or clipped with an ellipsis."""
        if not self._digests:
            return
        data = _encoded(text)
        hints = data.translate(_LOW_BITS)
        for digest in self._digests:
            for place in _places(hints, digest.hint):
                end = place + digest.length
                if _hash(data[place : min(end, place + _START_BYTES)], digest.salt) != digest.start:
                    continue
                if _hash(data[place:end], digest.salt) != digest.whole:
                    end = data.find(b"...", place + _START_BYTES, end + 2)
                if end > 0:
                    self._mask(data[place:end].decode(errors="ignore"))

    def _mask(self, password: str) -> None:
        if forms_of(password):
            self._credentials.add(password)
        elif len(password) >= _MIN_CHARS:
            self._credentials.add_short(password)


def _places(data: bytes, part: bytes) -> Iterator[int]:
    place = -1
    while (place := data.find(part, place + 1)) >= 0:
        yield place


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _hash(data: bytes, salt: bytes) -> bytes:
    return hashlib.blake2b(data, salt=salt, digest_size=16).digest()
