"""Which languages a host on this machine can run."""

from dataclasses import dataclass
from typing import get_args

from kernel_gateway.errors import HostError
from kernel_gateway.system.sockets import HAS_UNIX_SOCKETS
from kernel_gateway.wire.deno import find_deno
from kernel_gateway.wire.launch import Language


@dataclass(frozen=True)
class Languages:
    """The languages that a host can run. `refused` has, for each of the others, a sentence that says why."""

    available: tuple[Language, ...]
    refused: dict[Language, str]

    def require(self, language: Language) -> None:
        if language in self.refused:
            raise HostError(self.refused[language])


def find_languages(wanted: tuple[Language, ...], *, on_node: bool = False) -> Languages:
    """Returns what this installation can run, on this machine or with its kernels on a node."""
    refused = {language: why for language in get_args(Language) if (why := _obstacle(language, wanted, on_node))}
    return Languages(tuple(language for language in get_args(Language) if language not in refused), refused)


def _obstacle(language: Language, wanted: tuple[Language, ...], on_node: bool) -> str | None:
    if language not in wanted:
        return f"The language {language} is turned off in runtimes.languages."
    if language == "typescript" and not HAS_UNIX_SOCKETS and not on_node:
        return "TypeScript does not run on Windows with --no-sandbox."
    if language == "typescript" and find_deno() is None:
        return "TypeScript needs Deno. Install the gateway with its js extra: pip install 'mcp-kernel-gateway[js]'."
    return None
