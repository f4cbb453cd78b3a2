"""One upstream server's settings."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from kernel_gateway.config.client_rules import ClientRules
from kernel_gateway.config.oauth import OAuth
from kernel_gateway.config.tables import Seconds, Section

# Set for a client file's servers. If one is this gateway behind a script, it must not import the file again.
IMPORTED_MARK = "KERNEL_GATEWAY_IMPORTED"
_STREAMABLE = ("streamablehttp", "streamable")


def _as_text(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    return {name: str(value).lower() if isinstance(value, bool) else value for name, value in values.items()}


_Texts = Annotated[dict[str, str], BeforeValidator(_as_text)]


class Account(Section):
    """One caller's credentials for a `per_caller` server."""

    env: _Texts = {}
    headers: _Texts = {}


class Server(Section):
    """One upstream server's settings: how to start or reach it, its time limits, and which of its tools to use."""

    command: str | None = Field(default=None, min_length=1)
    args: tuple[str, ...] = ()
    env: _Texts = {}
    env_file: str | None = Field(default=None, validation_alias="envFile")
    inherit_env: tuple[str, ...] = Field(default=(), validation_alias="inheritEnv")
    cwd: str | None = None
    pass_roots: bool = Field(default=True, validation_alias="passRoots")
    url: str | None = Field(default=None, min_length=1)
    headers: _Texts = {}
    oauth: OAuth = Field(default_factory=OAuth)
    allow_private_urls: bool = Field(default=False, validation_alias="allowPrivateUrls")
    type: Literal["stdio", "http", "sse"] | None = None
    timeout: Seconds | None = None
    startup_timeout: Seconds = 120  # npx and uvx may have to download the server first
    max_result_mb: int = Field(strict=True, default=256, ge=1, le=2048)
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    disabled: bool = False
    per_caller: bool = Field(strict=True, default=False)
    shared_paths: tuple[str, ...] = ()

    @field_validator("type", mode="before")
    @classmethod
    def _one_spelling(cls, name: Any) -> Any:
        if not isinstance(name, str):
            return name
        name = "".join(filter(str.isalpha, name)).lower()
        return "http" if name in _STREAMABLE else name

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either 'command' or 'url'")
        if self.type and (self.type == "stdio") != (self.url is None):
            raise ValueError(f"type '{self.type}' needs '{'url' if self.command else 'command'}'")
        return self

    @property
    def client_rules(self) -> tuple[ClientRules, ...]:
        """The rules that clients have for this server's tools."""
        return ()

    @property
    def gets_roots(self) -> bool:
        return self.pass_roots and self.url is None

    def offers(self, tool: str) -> bool:
        return tool not in self.disabled_tools and (self.enabled_tools is None or tool in self.enabled_tools)


class Listed(Server):
    """A server's settings, with what is known from the file that lists it.

    `workspace` is the open project, if one is known. Relative paths start at `folder`, or else in that project.
    `withheld` are variables that it must not inherit, and `problem` is why the entry cannot be used. `home` is
    the home folder of a process that runs for one caller.
    """

    workspace: Path | None
    folder: Path | None = None
    withheld: frozenset[str] = frozenset()
    home: Path | None = None
    imported: bool = False
    inputs: dict[str, str] = {}
    problem: str | None = None
    rules: tuple[ClientRules, ...] = ()

    @property
    def client_rules(self) -> tuple[ClientRules, ...]:
        return self.rules
