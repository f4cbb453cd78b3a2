"""Masks personal values in the text that a model reads, and restores them in the calls that it makes."""
