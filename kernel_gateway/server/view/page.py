"""The view's page, and the key in it that its tools ask for.

A call from the view looks like one from the model. So the key is in the page alone, which a host gives to the view's
frame, and the page is at an address that is in no listing and no result.
"""

import hmac
import logging
import os
import secrets
from functools import cache
from pathlib import Path
from zlib import crc32

from filelock import FileLock
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, ReadResourceResult, TextResourceContents

from kernel_gateway.server.view.offer import MIME_TYPE
from kernel_gateway.system.files import private_folder

logger = logging.getLogger(__name__)

KEY_PLACEHOLDER = "KEY_OF_THE_VIEW"

_SECRET_BYTES = 32
_ABOUT = {"ui": {"csp": {"connectDomains": [], "resourceDomains": []}, "prefersBorder": False}}


class Page:
    """One caller's copy of the page. Its key outlasts a restart, since hosts keep the pages of old conversations."""

    def __init__(self, state_dir: Path, caller: str) -> None:
        secret = _stored_secret(state_dir / "view")
        self._key, address = (
            hmac.digest(secret, f"{purpose} {caller}".encode(), "sha256").hex()[:32] for purpose in ("key", "address")
        )
        self._folder = f"ui://kernel-gateway/{address}"
        self.uri = f"{self._folder}/{crc32(_built().encode()):08x}.html"  # a new build must not come from a cache

    def has_key(self, key: object) -> bool:
        return _is_same(key, self._key)

    def read(self, uri: str) -> ReadResourceResult:
        """Returns the page, also for the address that an earlier build had."""
        if not _is_same(uri.rpartition("/")[0], self._folder):
            raise MCPError(INVALID_PARAMS, "There is no such resource.")
        text = _built().replace(KEY_PLACEHOLDER, self._key)
        page = TextResourceContents(uri=uri, mime_type=MIME_TYPE, text=text, _meta=_ABOUT)
        return ReadResourceResult(contents=[page])


@cache
def _built() -> str:
    return Path(__file__).with_name("view.html").read_text("utf-8")


def _is_same(given: object, secret: str) -> bool:
    return isinstance(given, str) and given.isascii() and hmac.compare_digest(given, secret)


def _stored_secret(folder: Path) -> bytes:
    """Returns the secret that all the gateways of a state folder share, which the first of them makes."""
    try:
        private_folder(folder)
        with FileLock(folder / "lock"), open(folder / "secret", "a+b", opener=_privately) as file:
            file.seek(0)
            if len(secret := file.read()) != _SECRET_BYTES:
                file.truncate(0)
                file.write(secret := secrets.token_bytes(_SECRET_BYTES))
        return secret
    except OSError as error:
        logger.warning("Cannot keep the view's key in %s, so it ends with this gateway: %s", folder, error.strerror)
        return secrets.token_bytes(_SECRET_BYTES)


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
