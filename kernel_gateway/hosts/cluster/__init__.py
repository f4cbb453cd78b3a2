"""Nodes that are reached through a Ray cluster. `actor.RayNode` and `isolation` run on a node."""
