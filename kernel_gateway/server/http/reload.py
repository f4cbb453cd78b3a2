"""Reading the settings again while the service runs: tokens, the policy, and callers' entries and limits."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from kernel_gateway.config.settings import Settings
from kernel_gateway.config.tables import Section
from kernel_gateway.config.variables import variables_in
from kernel_gateway.errors import ConfigError
from kernel_gateway.gateway import Gateway
from kernel_gateway.server.http.auth import Auth

logger = logging.getLogger(__name__)

_RELOADED = ("tokens", "callers", "limits")  # of `[http]`
_VERDICTS = {"allow", "ask", "deny", "destructive"}


class Reloader:
    """Applies the settings that can change without a restart: all of them, or none if any is wrong."""

    def __init__(
        self, gateway: Gateway, auth: Auth, read: Callable[[], Settings], apply: Callable[[Collection[str]], None]
    ) -> None:
        """`apply` is called once the gateway has new settings, with the callers whose tokens no longer work."""
        self._gateway = gateway
        self._auth = auth
        self._read = read
        self._apply = apply

    def reload(self, variables: Mapping[str, str]) -> list[str]:
        """Reloads, and returns what it has logged. Raises ConfigError if it has changed nothing.

        It never waits, so no request sees a part of the change.
        """
        old = self._gateway.settings
        try:
            wanted = self._read()
            http = old.http.model_copy(update={name: getattr(wanted.http, name) for name in _RELOADED})
            new = old.model_copy(update={"policy": wanted.policy, "http": http})
            with _taking(variables, variables_in(http.model_dump_json())):
                tokens = self._auth.read_tokens(new)
                if has_new_verdicts := _has_new_verdicts(old, new):
                    self._gateway.store.void_approvals()
        except (ConfigError, OSError) as error:
            logger.error("%s", message := f"Nothing was reloaded. {error}")
            raise ConfigError(message) from None
        added, revoked = self._auth.use_tokens(tokens)
        for secret in self._auth.secrets:
            self._gateway.credentials.add(secret)
        self._gateway.reload(new)
        self._apply(revoked)
        changes = {
            "New tokens": sorted(added),
            "Revoked tokens": sorted(revoked),
            "Changed": [name for name in _differences(old, new) if name != "http.tokens"],
        }
        told = [f"{what}: {', '.join(names)}." for what, names in changes.items() if names]
        lines = [" ".join(["Reloaded.", *told, *["Remembered approvals are forgotten."] * has_new_verdicts])]
        logger.info("%s", lines[0])
        if waiting := list(_differences(new, wanted)):
            lines.append(f"These changes need a restart, and are not in force: {', '.join(waiting)}.")
            logger.warning("%s", lines[1])
        return lines


@contextmanager
def _taking(variables: Mapping[str, str], names: Collection[str]) -> Iterator[None]:
    """Gives the named environment variables their new values, for good unless the block fails.

    An old value must not stand in for a missing one, or a token that was taken out of a file would go on working.
    """
    before = {name: os.environ[name] for name in names if name in os.environ}
    if missing := sorted(before.keys() - variables.keys()):
        raise ConfigError(
            f"[http] still refers to {', '.join(missing)}, which the reload command's environment does not have. "
            "Set it there, or take what refers to it out of the config file."
        )
    _set_variables(variables, names)
    try:
        yield
    except BaseException:
        _set_variables(before, names)
        raise


def _set_variables(values: Mapping[str, str], names: Collection[str]) -> None:
    for name in names:
        if name in values:
            os.environ[name] = values[name]
        else:
            os.environ.pop(name, None)


def _has_new_verdicts(old: Settings, new: Settings) -> bool:
    """Tells whether the policy may judge a tool otherwise than it did, for a caller that it had and still has."""

    def patterns(settings: Settings, caller: str) -> list[object]:
        entry = settings.http.callers.get(settings.http.entry_for(caller) or "")
        return [it and it.model_dump(include=_VERDICTS) for it in (settings.policy, entry and entry.policy)]

    callers = {"", *old.http.callers, *new.http.callers} - (new.http.tokens.keys() ^ old.http.tokens.keys())
    return any(patterns(old, caller) != patterns(new, caller) for caller in callers)


def _differences(old: Section, new: Section, prefix: str = "") -> Iterator[str]:
    """Yields the names of the settings that differ, as the config file has them."""
    for name, field in type(old).model_fields.items():
        before, after = getattr(old, name), getattr(new, name)
        if isinstance(before, Section) and isinstance(after, Section):
            yield from _differences(before, after, f"{prefix}{name}.")
        elif before != after:
            yield f"{prefix}{field.validation_alias or name}"
