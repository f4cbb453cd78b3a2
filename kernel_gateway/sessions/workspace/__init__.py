"""A session's files, on this machine or on a remote node."""
