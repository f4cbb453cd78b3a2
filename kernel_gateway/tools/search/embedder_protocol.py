"""What the gateway asks of the embedding process, and its replies. Each is one line of JSON."""

import msgspec


class Add(msgspec.Struct, tag=True):
    """A request to embed entries, each given as several texts. Each becomes a row, replacing those from `start` on."""

    start: int
    entries: list[list[str]]


class Compare(msgspec.Struct, tag=True):
    """A request for the similarity of a query to every row."""

    query: str


class EmbedderReply(msgspec.Struct):
    """The embedding process's answer to one request. It also sends one when the model has loaded."""

    similarities: list[float] = []  # one for each row
    error: str | None = None
