"""Cutting text into pieces, each read as a number: a few array operations, however long the text."""

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint32] | NDArray[np.uint64]

_FIRST_IDEOGRAPH = 0x2E80
_SPACE = ord(" ")
_ONLY_WORDS = bytes(c if chr(c).isalnum() or c > 127 or c in b"$%'" else _SPACE for c in range(256))
_FIRST_BYTES = np.array([(1 << 8 * length) - 1 for length in range(9)], dtype=np.uint64)


def byte_grams(data: bytes) -> Keys:
    """The four bytes from each position on."""
    return np.ndarray((max(0, len(data) - 3),), "<u4", data, 0, (1,))


def character_grams(text: str) -> Keys:
    """The four characters from each position on; two where they are Chinese, Japanese or Korean."""
    data = utf16(text)
    grams = np.ndarray((max(0, len(data) // 2 - 3),), "<u8", data, 0, (2,))
    if text.isascii():
        return grams
    return np.where(np.frombuffer(data, "<u2", len(grams)) < _FIRST_IDEOGRAPH, grams, grams & _FIRST_BYTES[4])


def utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "replace")


def spaced(text: str) -> bytes:
    """The text with a space for each byte that is no part of a word, so that a split gives the `words`."""
    return text.encode(errors="replace").translate(_ONLY_WORDS)


def words(text: str) -> Keys:
    """The first eight bytes and the length of each word."""
    data = b" " + spaced(text) + b" " * 8
    inside = np.frombuffer(data, np.uint8) != _SPACE
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    starts = edges[::2]
    lengths = edges[1::2] - starts
    keys: NDArray[np.uint64] = np.ndarray((len(data) - 8,), "<u8", data, 1, (1,))[starts]
    keys &= _FIRST_BYTES.take(lengths, mode="clip")
    keys += lengths.astype(np.uint64) << np.uint64(5)
    return keys
