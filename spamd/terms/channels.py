"""Terms: pieces of a message, hashed into slots. Each channel has a range of slots of its own.

A message's terms are its distinct slots in ascending order. Hashes are the same on every platform.
"""

from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from spamd.learning.vector import Vector
from spamd.mail.message import Message
from spamd.terms import pieces
from spamd.terms.sources import Sources, read_sources
from spamd.terms.text import both_ends

VERSION = 1
"""Raised whenever a message would yield other terms, since a model is useless on terms but its own."""

DIMENSIONS = 1 << 20
GRAM_CHARACTERS = 2000
"""How much of the text is cut into grams. Words are taken from all of it."""

Terms = NDArray[np.intp]

_SHORT_CHANNEL = 50
"""Added to a channel's count of terms, so that a handful cannot weigh as much as a full channel."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Channel(NamedTuple):
    start: int
    bits: int
    weight: float

    def slots(self, keys: pieces.Keys) -> NDArray[np.uint64]:
        """Multiplicative hashing: the top bits of the product depend on every bit of the key."""
        slots = np.multiply(keys, _GOLDEN, dtype=np.uint64)
        slots >>= 64 - self.bits
        slots += self.start
        return slots


CHANNELS = HEADER, TEXT, WORDS, HEADING, LINKS, PLUGINS = (
    Channel(0x00000, 18, 1.2),
    Channel(0x40000, 18, 0.8),
    Channel(0x80000, 18, 1.1),
    Channel(0xC0000, 17, 0.5),
    Channel(0xE0000, 16, 0.25),
    Channel(0xF0000, 16, 1.0),
)
_EDGES = np.array([*(channel.start for channel in CHANNELS), DIMENSIONS])
_WEIGHTS = np.array([channel.weight for channel in CHANNELS])


def extract(message: Message, extra: Iterable[str] = ()) -> Terms:
    """The terms of a message, with those that plugins add."""
    slots = np.concatenate(cut(read_sources(message), extra), dtype=np.uint32, casting="unsafe")
    slots.sort()
    distinct = np.empty(len(slots), dtype=bool)
    distinct[:1] = True
    np.not_equal(slots[1:], slots[:-1], out=distinct[1:])
    return slots.compress(distinct).astype(np.intp)


def cut(sources: Sources, extra: Iterable[str]) -> list[NDArray[np.uint64]]:
    """The slot of every piece, in the order of the text, for each channel in turn."""
    slots = [
        HEADER.slots(pieces.byte_grams(sources.header)),
        TEXT.slots(pieces.character_grams(both_ends(sources.text, GRAM_CHARACTERS))),
        WORDS.slots(pieces.words(sources.text)),
        HEADING.slots(pieces.character_grams(sources.heading)),
        LINKS.slots(pieces.byte_grams(sources.links)),
    ]
    if added := [crc32(term.encode(errors="replace")) for term in extra]:
        slots.append(PLUGINS.slots(np.array(added, dtype=np.uint32)))
    return slots


def vector(terms: Terms) -> Vector:
    """The terms, scaled so that a long channel does not drown a short one."""
    edges = terms.searchsorted(_EDGES)
    counts = edges[1:] - edges[:-1]
    return Vector(terms, (_WEIGHTS / np.sqrt(counts + _SHORT_CHANNEL)).astype(np.float32).repeat(counts))


def pack(terms: Terms) -> bytes:
    """The gaps between the slots, which compress well."""
    gaps = terms.astype("<u4")
    gaps[1:] -= gaps[:-1].copy()
    return gaps.tobytes()


def unpack(packed: bytes) -> Terms:
    return np.frombuffer(packed, "<u4").cumsum(dtype=np.intp)
