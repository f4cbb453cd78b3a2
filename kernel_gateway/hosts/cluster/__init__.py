"""Kernels on the nodes of a Ray cluster.

`node`, `node_session`, `folders` and `isolation` run on a node, and the rest in the gateway.
"""
