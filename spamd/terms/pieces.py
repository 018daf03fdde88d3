"""Cutting text into pieces, each known by a key of four bytes: a few calls, however long the text."""

import struct
from collections.abc import Collection, Iterable
from functools import lru_cache
from zlib import crc32

import numpy as np
import stringzilla as sz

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
    return b"".join(
        (data[: n - n % 4], data[1 : n - (n - 1) % 4], data[2 : n - (n - 2) % 4], data[3 : n - (n - 3) % 4])
    )


def words(text: str) -> list[bytes]:
    spaced: bytes = sz.translate(text.encode("utf-8", "replace"), _ONLY_WORDS)
    return spaced.split()


def whole(pieces: Collection[bytes]) -> Keys:
    return struct.Struct(f"<{len(pieces)}I").pack(*map(crc32, pieces))


def named(terms: Iterable[str]) -> Keys:
    """As `whole`, for short texts of which the same ones keep coming."""
    return b"".join(map(_key, terms))


@lru_cache(maxsize=2048)
def _key(term: str) -> Keys:
    return crc32(term.encode("utf-8", "replace")).to_bytes(4, "little")
