"""Validated, frozen settings."""
