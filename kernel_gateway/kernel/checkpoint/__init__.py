"""Saves a kernel's variables as a root and blobs, and loads them again.

Checkpoints refer by name to the `restore_` functions of these modules, and to `Manifest`, `Surroundings`, `SpanTable`,
`ExtrasIndex`, `Watched` and `Place`. Those, with their arguments and fields, are part of the stored format.
"""
