"""Remembers the personal values in tool results, so that they are masked wherever they turn up."""
