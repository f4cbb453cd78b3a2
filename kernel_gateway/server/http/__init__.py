"""The shared service: Streamable HTTP for many callers. Serving stdio imports none of it."""
