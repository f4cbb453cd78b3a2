"""Kernels with no sandbox, for --no-sandbox."""
