"""Linux confinement for a forked process and everything that it starts."""
