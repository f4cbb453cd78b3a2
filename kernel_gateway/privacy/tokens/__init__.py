"""Tokens: issuing them, putting them in the place of values, and turning them back."""
