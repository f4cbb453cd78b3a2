"""Saves a kernel's variables as a root and blobs, and loads them again.

Checkpoints refer to the `restore_` functions of these modules by name, so those are part of the stored format.
"""
