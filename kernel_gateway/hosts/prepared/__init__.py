"""Nodes that the gateway prepares for itself, in a container or in WSL, where this machine has no sandbox."""
