"""Reseeds random number generators, since forked children would otherwise all draw the same numbers."""

import gc
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def find_generators() -> list[Callable[[], object]]:
    """Returns a function to reseed each generator that exists now, wherever a preloaded module keeps it."""
    objects = gc.get_objects()
    reseeders: list[Callable[[], object]] = [o.seed for o in objects if issubclass(type(o), random.Random)]
    if numpy := sys.modules.get("numpy.random"):
        reseeders += [partial(_reseed_bits, o) for o in objects if issubclass(type(o), numpy.BitGenerator)]
        reseeders.append(numpy.seed)
    if torch := sys.modules.get("torch"):
        reseeders.append(torch.seed)
    return reseeders


def _reseed_bits(generator: Any) -> None:
    generator.state = type(generator)().state
