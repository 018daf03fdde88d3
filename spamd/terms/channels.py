"""Terms: pieces of a message, hashed into slots. Each channel has a range of slots of its own.

A message's terms are its distinct slots in ascending order. Hashes are the same on every platform.
"""

from collections.abc import Sequence
from math import sqrt
from operator import sub
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.learning.vector import Vector
from spamd.terms import pieces
from spamd.terms.sources import Sources
from spamd.terms.text import both_ends

VERSION = 2
"""Raised whenever a message would yield other terms, since a model is useless on terms but its own."""

DIMENSIONS = 1 << 20
GRAM_CHARACTERS = 2000
"""How much of the text is cut into grams. Words are taken from all of it."""

Terms = NDArray[np.intp]

_SHORT_CHANNEL = 50
"""Added to a channel's count of terms, so that a handful cannot weigh as much as a full channel."""
_GOLDEN = np.array(0x9E3779B1, np.uint32)
_PAST_THE_LAST = b"\x01\0\0\0"
"""A key of no channel. It sorts last, so that every slot has a next one to differ from."""
_PACKED = np.dtype("<u2")
_PAGES = np.arange(0, DIMENSIONS + 1, 1 << 16)
_NO_TERMS = np.zeros(0, np.intp)


class Channel(NamedTuple):
    start: int
    bits: int
    weight: float


HEADER = Channel(0x00000, 18, 1.35)
TEXT = Channel(0x40000, 18, 0.9)
CHANNELS = (
    HEADER,
    TEXT,
    Channel(0x80000, 18, 1.05),  # Words.
    Channel(0xC0000, 17, 0.8),  # The subject and the sender.
    Channel(0xE0000, 16, 0.3),  # Links and attachments.
    Channel(0xF0000, 16, 1.0),  # What plugins add.
)
_EDGES = np.array([*(channel.start for channel in CHANNELS), DIMENSIONS])
_SHIFTS_AND_STARTS = [(np.array(32 - it.bits, np.uint32), np.array(it.start, np.uint32)) for it in CHANNELS]


def extract(sources: Sources, extra: Sequence[str] = ()) -> Terms:
    """The terms of a message, with those that plugins add."""
    slots = hashed([*cut(sources, extra), _PAST_THE_LAST])
    slots.sort()
    return slots.compress(slots[:-1] != slots[1:]).astype(np.intp)


def cut(sources: Sources, extra: Sequence[str]) -> list[pieces.Keys]:
    """The pieces of each channel."""
    return [
        pieces.grams(sources.header),
        pieces.grams(pieces.narrow(both_ends(sources.text, GRAM_CHARACTERS))),
        pieces.whole(pieces.words(sources.text)),
        pieces.grams(pieces.narrow(sources.heading)),
        pieces.grams(sources.links),
        pieces.whole([term.encode(errors="replace") for term in extra]) if extra else b"",
    ]


def hashed(by_channel: list[pieces.Keys]) -> NDArray[np.uint32]:
    """The slot of each piece. The top bits of a product depend on every bit of the key."""
    slots, end = np.frombuffer(bytearray().join(by_channel), pieces.KEY), 0
    slots *= _GOLDEN
    for (shift, start), keys in zip(_SHIFTS_AND_STARTS, by_channel, strict=False):
        if keys:
            own = slots[end : (end := end + len(keys) // 4)]
            own >>= shift
            own += start
    return slots


def vector(terms: Terms) -> Vector:
    """The terms, scaled so that a long channel does not drown a short one."""
    edges = terms.searchsorted(_EDGES).tolist()
    counts = list(map(sub, edges[1:], edges))
    values = [it.weight / sqrt(n + _SHORT_CHANNEL) for it, n in zip(CHANNELS, counts, strict=True)]
    return Vector(terms, np.array(values, np.float32).repeat(counts))


def pack(terms: Terms) -> bytes:
    """How many slots lie in each 65,536, and then the last two bytes of each slot."""
    if not len(terms):
        return b""
    edges = terms.searchsorted(_PAGES)
    return (edges[1:] - edges[:-1]).astype(_PACKED).tobytes() + terms.astype(_PACKED).tobytes()


def unpack(packed: bytes) -> Terms:
    if not packed:
        return _NO_TERMS
    numbers, pages = np.frombuffer(packed, _PACKED), _PAGES[:-1]
    terms = pages.repeat(numbers[: len(pages)])
    terms += numbers[len(pages) :]
    return terms
