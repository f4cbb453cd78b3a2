"""Servers at a URL."""
