"""The base class of every table of the configuration, and the small tables that have no module of their own."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from kernel_gateway.config.destinations import Destination
from kernel_gateway.wire.launch import Language

Seconds = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    """A table of the configuration. It is frozen, and rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)


def check_address(text: str) -> str:
    """Returns a Ray address if it names a running cluster, or raises ValueError.

    Given "local" or nothing, Ray would start a cluster of its own.
    """
    with suppress(ValueError):
        if text == "auto" or Destination.parse(text).port is not None:
            return text
    raise ValueError(f'{text!r} is not "auto" or the "host:port" of a running Ray head (the gateway starts no cluster)')


def _check_folder(text: str) -> str:
    if not text.startswith(("/", "~")) or "\0" in text:
        raise ValueError(f"{text!r} is not an absolute path")
    return text


class ClusterSettings(Section):
    """The `[cluster]` table: the Ray cluster that kernels run on, if any."""

    ray_address: Annotated[str, AfterValidator(check_address)] | None = None
    node_dir: Annotated[str, AfterValidator(_check_folder)] | None = None


class PackageSettings(Section):
    """The `[packages]` table: which packages cells may install, from where, and their cache."""

    allow: tuple[str, ...] = ("*",)
    index_url: str | None = Field(default=None, repr=False)
    npm_registry: str | None = Field(default=None, repr=False)
    cache_dir: Path = Path("package-cache")
    max_mb: int = Field(strict=True, default=8192, ge=1, le=2**30)
    timeout: Seconds = 600

    def cache(self, state_dir: Path) -> Path:
        """Returns the package cache's folder.

        By default it is beside the sessions, because hard links cannot leave a file system.
        """
        return (state_dir / os.path.expanduser(self.cache_dir)).absolute()


class RuntimeSettings(Section):
    """The `[runtimes]` table: the languages that cells may be written in."""

    languages: tuple[Language, ...] = Field(default=("python", "typescript"), min_length=1)


def _check_rule(text: str) -> str:
    try:
        return str(Destination.parse_rule(text))
    except ValueError:
        raise ValueError(f'{text!r} is not "host", "*.host", "host:port" or "*" (write no scheme or path)') from None


_Path = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class MountSettings(Section):
    """One entry of `sandbox.mounts`: a path on the host that kernels can see."""

    source: _Path
    target: _Path | None = None
    writable: bool = Field(strict=True, default=False)


class ContainerSettings(Section):
    """The `[sandbox.container]` table: the container in which a node runs."""

    engine: _Path | None = None
    base_image: Annotated[str, Field(pattern=r"^\w[\w./:@-]*$")] | None = None
    memory_mb: int | None = Field(strict=True, default=None, ge=256, le=2**30)
    processes: int = Field(strict=True, default=8192, ge=64, le=2**22)


def _check_node(node: object) -> object:
    is_command = isinstance(node, list | tuple) and node and all(isinstance(it, str) and "\0" not in it for it in node)
    if not is_command and node not in ("auto", "local", "container", "wsl"):
        raise ValueError(
            'must be "auto", "local", "container", "wsl", or a command as a list of words, such as '
            '["ssh", "box", "kernel-gateway", "node"]'
        )
    return node


class SandboxSettings(Section):
    """The `[sandbox]` table: how kernels are confined, what they preload, and what they can reach."""

    node: Annotated[Literal["auto", "local", "container", "wsl"] | tuple[str, ...], BeforeValidator(_check_node)] = (
        "auto"
    )
    wsl_distribution: Annotated[str, Field(pattern=r"^\w[\w. -]*$")] | None = None
    container: ContainerSettings = Field(default_factory=ContainerSettings)
    preload: tuple[str, ...] = ()
    mounts: tuple[MountSettings, ...] = ()
    network: tuple[Annotated[str, AfterValidator(_check_rule)], ...] = ()
    tier: Literal["auto", "namespaces", "landlock"] = "auto"
    max_landlock_abi: int | None = Field(strict=True, default=None, ge=0)


class SessionSettings(Section):
    """The `[sessions]` table: whether the model may list earlier sessions. One caller may serve many people."""

    listable: bool = Field(strict=True, default=False)


class SearchSettings(Section):
    """The `[search]` table: how tools are ranked, and by which model."""

    ranking: Literal["auto", "lexical", "semantic"] = "auto"
    model: str = "Xenova/all-MiniLM-L6-v2"
    model_file: str = "onnx/model_quantized.onnx"

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str) -> str:
        model = os.path.expanduser(model)
        if not (os.path.isabs(model) or re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)):
            raise ValueError("must be a model hub's OWNER/NAME, or the absolute path of a folder")
        return model
