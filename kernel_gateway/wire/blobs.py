"""The chunks that a kernel sends while it saves or loads its variables. The first byte of each says what it is.

A checkpoint is a root, which is small, and the blobs that the root leads to. A blob is named by a digest of its
content, so one that the gateway has is not sent again. Only kernels compute digests or look inside a root or a blob.
"""

from collections.abc import Iterator

DIGEST_BYTES = 16
MAX_BLOB_BYTES = 2**20
MIN_BLOB_BYTES = 2**14  # a smaller one counts as this large, which bounds their number
MAX_ROOT_BYTES = 2**16
MAX_WANTED = 8

BLOB = b"b"  # saving: a digest, then its blob
USED = b"u"  # saving: digests of blobs that the root leads to
ROOT = b"r"  # saving: the root
WANTED = b"w"  # loading: digests. The answer is a stream with one chunk for each, which is empty if it is damaged.
STEP = b"s"  # salvaging: in digits, the number of the step that comes next, and is to blame if the kernel dies


def digests(joined: bytes) -> Iterator[bytes]:
    return (joined[start : start + DIGEST_BYTES] for start in range(0, len(joined), DIGEST_BYTES))
