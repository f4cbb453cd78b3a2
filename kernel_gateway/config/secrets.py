"""Which of the values given to a server are credentials. A path or "production" must stay readable in output."""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, unquote_plus, urlsplit

from kernel_gateway.config.servers import Server

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORDS = frozenset("key keys pass pwd pw pat auth authorization bearer cookie jwt sig signature".split())
_SECRET_ENDINGS = ("token", "secret", "password", "passwd", "passphrase", "apikey", "credential", "credentials")
# AUTH_MODE and TOKEN_FILE say something about a credential without holding it.
_ABOUT = frozenset(
    "id ids file path dir url uri endpoint host port type mode method name user username email header prefix region "
    "scope scopes provider domain enabled timeout ttl limit version agent".split()
)
_PLACE = re.compile(r"(file|path|dir|id)$", re.IGNORECASE)
_SWITCHES = frozenset("true false yes no on off none null auto required optional disabled enabled".split())
_SCHEME = re.compile(r"\b(?:Bearer|Basic|Token|ApiKey) +([\w.~+/=:-]{8,})", re.IGNORECASE)
_PAIR = re.compile(r"""(?<![\w-])([\w-]+)["']?\s*[=:]\s*["']?(?=([^\s"';&,]{1,4096}))""")
_SETTING = re.compile(r"-{0,2}([\w-]+)=([^\s=]+=*)")  # all of an argument, so the value may hold anything
_URL = re.compile(r"(?<![\w+])[\w+]+://[^\s\"']+")
_ISSUED = re.compile(r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k[-_]|ntn_|hf_|eyJ)[\w.-]{16,}")
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+=-]{20,}")
_PLAIN = re.compile(r"[A-Za-z ,_-]{0,19}|[a-z]+(,[a-z_]+)+|.{0,7}")  # a header that is a few words, or short
_MAX_SPELT_WORD = 16  # a longer run of letters and digits is not part of a name such as claude-sonnet-4-20250514


def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    is_switch = words[:1] in (["no"], ["use"], ["skip"], ["disable"], ["enable"])
    return not (is_switch or _is_about(name)) and any(
        word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS) for word in words
    )


def names_credential(name: str) -> bool:
    """Tells whether a name is that of a credential, or of the place where one is kept, as TOKEN_FILE is."""
    return is_secret_name(_PLACE.sub("", name))


def secrets_of(server: Server) -> set[str]:
    """Returns the credentials in the settings of a server whose variables have been expanded."""
    found = {server.oauth.client_secret or "", *credentials_in(server.url or "")}
    flags = [flag if flag.startswith("-") and "=" not in flag else "" for flag in ("", *server.args)]
    for name, value in (*server.env.items(), *server.headers.items(), *zip(flags, server.args, strict=False)):
        found.update(credentials_in(value))
        if (setting := _SETTING.fullmatch(value)) and is_secret_name(setting[1]):
            name, value = setting.groups()
        if is_secret(name, value) and not value.startswith("--"):
            found.update((value, *value.splitlines()))  # a server's stderr is logged a line at a time
    for name, value in server.headers.items():
        if not (_PLAIN.fullmatch(value) or _is_about(name) or name.lower().startswith("accept")):
            found.add(value)
        if name.lower() == "cookie":
            found.update(pair[2] for pair in _PAIR.finditer(value) if len(pair[2]) >= 8)
    return found - {""}


def _is_about(name: str) -> bool:
    return any(word.lower() in _ABOUT for word in _WORD.findall(name)[-1:])


def is_secret(name: str, value: str) -> bool:
    if is_secret_name(name):
        is_path = value.startswith(("/", "~/", "./")) and os.path.exists(os.path.expanduser(value))
        return not is_path and value.lower() not in _SWITCHES and not (value.isdigit() and len(value) < 6)
    return bool(name) and not _is_about(name) and _is_random(value)


def _is_random(value: str) -> bool:
    return bool(_OPAQUE.fullmatch(value)) and max(map(len, re.split(r"[-_.]", value))) > _MAX_SPELT_WORD


def credentials_in(text: str) -> Iterator[str]:
    """Yields the credentials within a longer value.

    That may be `--token=x`, a header as an argument, JSON, or a connection string.
    """
    yield from _ISSUED.findall(text)
    for match in _SCHEME.finditer(text):
        if match.start() == 0 or not match[1].isalpha():
            yield match[1]
    for name, value in _PAIR.findall(text):
        if is_secret_name(name) and is_secret(name, value) and not _SCHEME.match(f"{value} 12345678"):
            yield from (value, unquote_plus(value))
    for url in _URL.findall(text):
        with suppress(ValueError):
            yield from _in_url(url)


def _in_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    if parts.password:
        yield from (parts.password, unquote(parts.password))
        yield base64.b64encode(unquote(f"{parts.username}:{parts.password}").encode()).decode()
    yield from filter(_is_random, (parts.username or "", *parts.path.split("/")))
    yield from (value for name, value in _PAIR.findall(parts.query) if is_secret(name, value))
