"""Cutting text into pieces, each known by a key of four bytes: a few calls, however long the text."""

import struct
from collections.abc import Collection
from zlib import crc32

import numpy as np

KEY = np.dtype("<u4")

Keys = bytes
"""One after another."""

_FIRST_IDEOGRAPH = 0x2E80
_ONLY_WORDS = bytes(c if chr(c).isalnum() or c > 127 or c in b"$%'" else ord(" ") for c in range(256))
_NARROW = np.arange(1 << 16, dtype="<u2")
_NARROW[128:_FIRST_IDEOGRAPH] = _NARROW[128:_FIRST_IDEOGRAPH] & 0x7F | 0x80


def narrow(text: str) -> bytes:
    """A byte for each letter and two for each ideograph, so that four bytes say about as much in any script.

    In UTF-8 they would hold two Russian letters, or little more than one Chinese character.
    """
    if text.isascii():
        return text.encode()
    return (
        _NARROW.take(np.frombuffer(text.encode("utf-16-le", "replace"), "<u2"))
        .tobytes()
        .translate(None, b"\0")
    )


def grams(data: bytes) -> Keys:
    """The four bytes from each position on: first those of positions 0, 4, 8 and so on, then 1, 5, 9."""
    n = len(data)
    return b"".join([data[first : n - (n - first) % 4] for first in range(4)])


def words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_ONLY_WORDS).split()


def whole(pieces: Collection[bytes]) -> Keys:
    return struct.Struct(f"<{len(pieces)}I").pack(*map(crc32, pieces))
