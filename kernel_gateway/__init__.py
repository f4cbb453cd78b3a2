"""Kernel Gateway. This module imports nothing, because every kernel loads it."""

__version__ = "0.1.0"
