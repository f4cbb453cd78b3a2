"""The fork server: a program of its own, started with a clean environment, that never sees a secret."""
