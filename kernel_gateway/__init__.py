"""Kernel Gateway. This module imports nothing, because every kernel loads it."""

__version__ = "0.2.0"
