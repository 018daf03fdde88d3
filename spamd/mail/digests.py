"""Digests that outlast delivery.

It changes line ends, folds long lines and turns NUL into 0x80, so white space and those two are left out.
"""

from xxhash import xxh3_128_digest

IDENTITY_BYTES = 1024 * 1024
"""The digests of a message cut off here are those of the whole."""
UNSTABLE = b" \t\r\n\x0b\x0c\x00\x80"

_BODY_BYTES = 16 * 1024


def digest(*pieces: bytes) -> bytes:
    """16 bytes that stand for the pieces, the same in every process and on every platform."""
    return xxh3_128_digest(b"\0".join(pieces))


def suffices(raw: bytes, start: int) -> bool:
    """Whether this start of a message holds all that its digests cover. Its body begins at `start`."""
    return len(raw[start:].translate(None, UNSTABLE)) >= _BODY_BYTES


def body_digest(raw: bytes, start: int) -> bytes:
    for size in (_BODY_BYTES * 9 // 8, 2 * _BODY_BYTES, IDENTITY_BYTES // 4):
        body = raw[start : start + size].translate(None, UNSTABLE)
        if len(body) >= _BODY_BYTES or len(raw) <= start + size:
            break
    return digest(body[:_BODY_BYTES])
