"""Finds personal values in a text: one module for each kind, and some for values that were seen before."""
