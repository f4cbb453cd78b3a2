"""The secrets that the gateway itself has given to upstream servers."""

import re
import secrets
from collections.abc import Callable, Iterator

from kernel_gateway.privacy.text.escapes import Unescaped
from kernel_gateway.privacy.text.scanned import Span

_MIN_CHARS = 6  # anything shorter is all over ordinary output
_MAX_SERIES = 32
_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.IGNORECASE)


def forms_of(secret: str) -> set[str]:
    """Returns the texts by which a secret is recognised. One that is too short has none."""
    value = secret.strip()
    value = value[scheme.end() :] if (scheme := _SCHEME.match(value)) else value
    return {value, Unescaped(value).text} if len(value) >= _MIN_CHARS else set()


class Credentials:
    """The secrets that the gateway has given to servers, so that they are masked in any text and never restored.

    One that belongs to a caller is masked whole for everyone, but cut short only for that caller. Or another could
    find it out a character at a time, by seeing which of its guesses are masked.
    """

    def __init__(self, within: "Credentials | None" = None, reader: Callable[[], str] | None = None) -> None:
        """Starts with none. Or gives the secrets `within` another, as they are masked for the caller `reader`."""
        self._known: _Known = within._known if within else _Known()
        self._reader = reader
        self._short: dict[str, str] = {}  # each with the secret that stands for it; replaced, never changed

    @property
    def values(self) -> frozenset[str]:
        return self._known.values

    def add(self, value: str, owner: str | None = None, series: str | None = None) -> None:
        """Adds a secret. Of a caller's `series`, such as the tokens that one login yields, only the latest are kept."""
        self._known.add(forms_of(value), owner, series)

    def add_short(self, password: str) -> None:
        """Adds a password that is too short to be a secret wherever it is, such as a PIN.

        It is masked only by this object, and only as a word of its own. Its token stands for a made-up secret, so that
        other values with the same characters in them are still restored.
        """
        if password not in self._short:
            self.add(stand_in := secrets.token_hex())
            self._short = self._short | {password: stand_in}

    def show_in(self, text: str) -> bool:
        """Tells whether a text may have anything for `places_in` to find, unless that is clipped."""
        return self.are_in(text) or any(map(text.__contains__, self._short))

    def are_in(self, text: str) -> bool:
        return any(map(text.__contains__, self.values))

    def shown_by(self, text: str) -> str | None:
        """Returns the credential that this text holds, or that it is the clipped start of."""
        if text in self._short:
            return self._short[text]
        start = text.rstrip(".")
        is_clipped = start != text and len(start) >= _MIN_CHARS
        return next((it for it in self.values if it in text or (is_clipped and self._starts(it, start))), None)

    def places_in(self, text: str) -> Iterator[Span]:
        for password in self._short:
            alone = rf"(?<![^\W_])(?<!\d[.:/-]){re.escape(password)}(?![^\W_]|[.:/-]\d)"
            yield from (Span(*found.span(), "SECRET") for found in re.finditer(alone, text))
        for value in self.values:
            end = 0
            while (start := text.find(value, end)) >= 0:
                yield Span(start, end := start + len(value), "SECRET")
            # A credential may also be cut short with an ellipsis, as pandas does.
            head, end = value[: 2 * _MIN_CHARS], 0
            while (start := text.find(head, end)) >= 0:
                end = start + len(head)
                if (stop := text.find("...", end, start + len(value) + 2)) >= 0 and self._starts(
                    value, text[start:stop]
                ):
                    yield Span(start, stop + 3, "SECRET", whole=False)

    def _starts(self, value: str, start: str) -> bool:
        if not value.startswith(start):
            return False
        owners = self._known.owners.get(value, ())
        return None in owners or (self._reader is not None and self._reader() in owners)


class _Known:
    """Every secret's text, and whose it is. None is the owner of those that are no one caller's."""

    def __init__(self) -> None:
        self.values: frozenset[str] = frozenset()  # replaced, never changed, since other threads read it
        self.owners: dict[str, set[str | None]] = {}
        self._series: dict[tuple[str, str], dict[str, None]] = {}  # each with its latest last

    def add(self, forms: set[str], owner: str | None, series: str | None) -> None:
        for form in forms:
            self.owners.setdefault(form, set()).add(owner)
        if not forms <= self.values:
            self.values |= forms
        if owner is not None and series is not None:
            latest = self._series.setdefault((owner, series), {})
            for form in forms:
                latest[form] = latest.pop(form, None)
            for form in list(latest)[:-_MAX_SERIES]:
                del latest[form]
                if self.owners.get(form) == {owner}:
                    self.values -= {form}
                    del self.owners[form]
