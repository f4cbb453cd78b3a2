"""The names that every cell starts with, such as `tools`, `resources` and `skills`."""
