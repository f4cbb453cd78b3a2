"""Named bearer tokens: those in the settings, or the one that is made when there is no other way in."""

import logging
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from kernel_gateway.config.variables import expand_text
from kernel_gateway.errors import ConfigError
from kernel_gateway.system.files import make_private

logger = logging.getLogger(__name__)

FILE = "http-token"
MIN_CHARS = 16


def configured(tokens: dict[str, str], *, is_loopback: bool) -> dict[str, str]:
    """Checks the tokens in the settings, and returns the caller of each. No message quotes a token."""
    callers: dict[str, str] = {}
    for name, text in tokens.items():
        try:
            token = expand_text(text).strip()
        except ConfigError as error:
            raise ConfigError(f"http.tokens.{name}: {error}.") from None
        if not _is_token(token) or token.startswith("$"):
            raise ConfigError(f"http.tokens.{name}: a token is ASCII with no spaces, and a variable is ${{NAME}}.")
        if len(token) < MIN_CHARS:
            problem = f"http.tokens.{name}: under {MIN_CHARS} characters can be guessed. Use `openssl rand -hex 32`."
            if not is_loopback:
                raise ConfigError(problem)
            logger.warning("%s", problem)
        if callers.setdefault(token, name) != name:
            raise ConfigError(f"http.tokens: {callers[token]} and {name} have the same token.")
    return callers


def generated(state_dir: Path) -> str:
    """Returns the token that is kept in the state folder, making one if there is none."""
    path = state_dir / FILE
    try:
        if not path.exists():
            state_dir.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=state_dir, buffering=0) as draft, suppress(FileExistsError):
                make_private(Path(draft.name))
                draft.write(f"{secrets.token_hex(32)}\n".encode())
                os.link(draft.name, path)  # whole or not at all, and the first of two gateways wins
        make_private(path)
        token = path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise ConfigError(f"Cannot keep a token in {path}: {error.strerror}.") from None
    if not _is_token(token) or len(token) < MIN_CHARS:
        raise ConfigError(f"{path} holds no token of {MIN_CHARS} characters or more. Delete it to get a new one.")
    logger.warning(
        "No http.tokens or http.jwt are set, so callers must send 'Authorization: Bearer TOKEN' with the token in %s",
        path,
    )
    return token


def _is_token(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable() and " " not in text
