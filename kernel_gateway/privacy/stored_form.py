"""The stored form of a vault."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from kernel_gateway.errors import SessionError
from kernel_gateway.privacy.learn.keys import KeyBatch

_FORMAT = 1


class PasswordDigest(msgspec.Struct, frozen=True):
    """What is stored of a typed password: its length in bytes, and salted BLAKE2b hashes of its start and of it all.

    `hint` is the low four bits of the first three bytes, which spare a search from hashing at every place in a text.
    """

    length: int
    hint: bytes
    salt: bytes
    start: bytes
    whole: bytes


class VaultChunk(msgspec.Struct, omit_defaults=True):
    """A part of a stored vault, as a msgpack map.

    Chunks only add to each other, so they can be loaded in any order, and more than once.

    Every key may be left out, and one that a reader does not know is ignored.

    - `format`: 1. It goes up only with a change that an older reader must not ignore.
    - `tokens`: from token to value. The value of a credential is nil.
    - `unique`: true if no other session of the caller gave those tokens other values. Once, each started at 1.
    - `counts`: from kind to the highest number issued.
    - `foreign`: text that looks like a token, and is known to be data.
    - `reserved`: text that looks like a token, and that the model made up. Neither is ever issued.
    - `lent`: tokens that tools were given in sealed mode.
    - `sealed`: 8-byte BLAKE2b digests of the results that sealed mode has masked.
    - `held`: what a sealed kernel holds in clear, as the named sets of `Holdings`.
    - `lessons`: batches of keys. Each is a table's name (see `SeenValues`), a kind, and keys, one to a line.
    - `passwords`: a `PasswordDigest` of each password that a person has typed.
    """

    format: int = _FORMAT
    tokens: dict[str, str | None] = {}
    unique: bool = False
    counts: dict[str, int] = {}
    foreign: list[str] = []
    reserved: list[str] = []
    lent: list[str] = []
    sealed: list[bytes] = []
    held: dict[str, list[str]] = {}
    lessons: list[tuple[str, str, str]] = []
    passwords: list[PasswordDigest] = []

    def add_batches(self, batches: Iterable[KeyBatch]) -> None:
        self.lessons += [(table, kind, "\n".join(keys)) for table, kind, keys in batches]

    def read_batches(self) -> Iterable[KeyBatch]:
        return ((table, kind, keys.split("\n")) for table, kind, keys in self.lessons)


class _Counts(msgspec.Struct):
    format: int = _FORMAT
    counts: dict[str, int] = {}


class StoredTokens(_Counts):
    """The fields of a `VaultChunk` that say what a token means."""

    tokens: dict[str, str | None] = {}
    unique: bool = False
    foreign: list[str] = []


_Form = TypeVar("_Form", VaultChunk, StoredTokens, _Counts)


def encode(chunk: VaultChunk) -> bytes:
    return msgspec.msgpack.encode(chunk)


def decode(data: bytes) -> VaultChunk:
    return _decode(data, VaultChunk)


def counts_in(data: bytes) -> dict[str, int]:
    """Reads only a chunk's `counts`, which is quick however many tokens it has."""
    return _decode(data, _Counts).counts


def tokens_in(data: bytes) -> StoredTokens:
    return _decode(data, StoredTokens)


def _decode(data: bytes, form: type[_Form]) -> _Form:
    try:
        chunk = msgspec.msgpack.decode(data, type=form)
    except msgspec.DecodeError:
        raise SessionError("The session's stored tokens are damaged. Start a new session.") from None
    if chunk.format > _FORMAT:
        raise SessionError("The session's tokens were stored by a later release. Upgrade, or start a new session.")
    return chunk
