"""The code that runs on a node. It needs Linux, so a gateway does not import it."""
