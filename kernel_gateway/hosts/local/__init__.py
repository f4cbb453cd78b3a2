"""Confined kernels on this machine."""
