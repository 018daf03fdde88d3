"""Digests that outlast delivery.

It changes line ends, folds long lines and turns NUL into 0x80, so white space and those two are left out.
"""

from xxhash import xxh3_128_digest

IDENTITY_BYTES = 1024 * 1024
"""The digests of a message cut off here are those of the whole."""
UNSTABLE = b" \t\r\n\x0b\x0c\x00\x80"
BODY_BYTES = 16 * 1024
"""So much of a body, less the unstable bytes, is in its digest."""


def digest(*pieces: bytes) -> bytes:
    """16 bytes that stand for the pieces, the same in every process and on every platform."""
    return xxh3_128_digest(b"\0".join(pieces))


def suffices(raw: bytes, start: int) -> bool:
    """Whether this start of a message holds all that its digests cover. Its body begins at `start`."""
    return len(raw[start:].translate(None, UNSTABLE)) >= BODY_BYTES


def body_digest(raw: bytes, start: int) -> bytes:
    body, limit = b"", min(len(raw), start + IDENTITY_BYTES // 4)
    while len(body) < BODY_BYTES and start < limit:
        end = min(limit, start + BODY_BYTES * 17 // 16 - len(body))
        body, start = body + raw[start:end].translate(None, UNSTABLE), end
    return digest(body[:BODY_BYTES])
