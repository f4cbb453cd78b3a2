"""The gateway's connections to a running kernel, in Python or TypeScript."""
