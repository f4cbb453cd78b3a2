"""Fetching Python, npm and JSR packages for sessions, without running any of their code."""
