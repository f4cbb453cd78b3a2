"""Kernels on the nodes of a Ray cluster. `node`, `folders` and `fence` run on a node, and the rest in the gateway."""
