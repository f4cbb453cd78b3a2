"""The `[cluster]` table."""

from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator

from kernel_gateway.config.destinations import Destination
from kernel_gateway.config.section import Section


def check_address(text: str) -> str:
    """Given "local" or nothing, Ray would start a cluster of its own."""
    with suppress(ValueError):
        if text == "auto" or Destination.parse(text).port is not None:
            return text
    raise ValueError(f'{text!r} is not "auto" or the "host:port" of a running Ray head (the gateway starts no cluster)')


def _check_folder(text: str) -> str:
    if not text.startswith(("/", "~")) or "\0" in text:
        raise ValueError(f"{text!r} is not an absolute path")
    return text


class Cluster(Section):
    ray_address: Annotated[str, AfterValidator(check_address)] | None = None
    node_dir: Annotated[str, AfterValidator(_check_folder)] | None = None
