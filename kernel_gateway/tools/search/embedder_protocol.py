"""What the gateway asks of the embedding process, and its replies. Each is one line of JSON."""

import msgspec


class Add(msgspec.Struct, tag=True):
    """Each entry, told in several ways, becomes a row. They replace the rows from `start` on."""

    start: int
    entries: list[list[str]]


class Compare(msgspec.Struct, tag=True):
    query: str


class EmbedderReply(msgspec.Struct):
    similarities: list[float] = []  # one for each row
    error: str | None = None
