"""Cutting text into pieces, each read as a number: a few array operations, however long the text."""

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint32]

_FIRST_IDEOGRAPH = 0x2E80
_SPACE = ord(" ")
_ONLY_WORDS = bytes(c if chr(c).isalnum() or c > 127 or c in b"$%'" else _SPACE for c in range(256))
_FIRST_BYTES = np.array([(1 << 8 * length) - 1 for length in range(9)], dtype=np.uint64)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def narrow(text: str) -> bytes:
    """A byte for each letter and two for each ideograph, so that four bytes say about as much in any script.

    In UTF-8 they would hold two Russian letters, or little more than one Chinese character.
    """
    if text.isascii():
        return text.encode()
    units = np.frombuffer(text.encode("utf-16-le", "replace"), "<u2")
    letters = units | (units > 127).view(np.uint8) << 7
    letters &= 0xFF
    return np.where(units < _FIRST_IDEOGRAPH, letters, units).astype("<u2").tobytes().translate(None, b"\0")


def grams(data: bytes) -> Keys:
    """The four bytes from each position on."""
    return np.ndarray((max(0, len(data) - 3),), "<u4", data, 0, (1,))


def spaced(text: str) -> bytes:
    """The text with a space for each byte that is no part of a word, so that a split gives the `words`."""
    return text.encode(errors="replace").translate(_ONLY_WORDS)


def words(text: str) -> Keys:
    """A hash of the first eight bytes and the length of each word."""
    data = b" %s        " % spaced(text)
    inside = np.frombuffer(data, np.uint8) != _SPACE
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    starts = edges[::2]
    lengths = edges[1::2] - starts
    keys = np.ndarray((len(data) - 8,), "<u8", data, 1, (1,))[starts]
    keys &= _FIRST_BYTES.take(lengths, mode="clip")
    keys *= _GOLDEN
    keys >>= 32
    return np.add(keys, lengths, dtype=np.uint32, casting="unsafe")
