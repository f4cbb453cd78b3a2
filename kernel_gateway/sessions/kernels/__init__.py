"""A session's kernels: starting them, running code in them, and saving their variables."""
