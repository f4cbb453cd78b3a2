"""Kernels on a node: a Linux system, apart from the gateway, that runs them under the local sandbox.

`serving` runs on the node, and the rest in the gateway. A node is reached through a command (`command_host`) or
through Ray (`hosts.cluster`).
"""
