"""Terms: pieces of a message's sources, hashed into slots. Each channel has a range of slots of its own.

A message's terms are its distinct slots in ascending order. Hashes are the same on every platform.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.learning.vector import Vector
from spamd.mail.message import Message
from spamd.terms.sources import Sources, read_sources

VERSION = 1
"""Raised whenever a message would yield other terms, since a model is useless on terms but its own."""

DIMENSIONS = 1 << 20

Terms = NDArray[np.intp]
Slots = NDArray[np.uint32]


class Channel(NamedTuple):
    start: int
    bits: int

    def slots(self, keys: NDArray[np.uint32]) -> Slots:
        slots: Slots = keys * np.uint32(0x9E3779B1)
        slots >>= np.uint32(32 - self.bits)
        slots += np.uint32(self.start)
        return slots


HEADER, TEXT, MARKUP, WORDS = (Channel(n << 18, 18) for n in range(4))
_EDGES = np.array([0, 1 << 18, 2 << 18, 3 << 18, DIMENSIONS])


def _grams(data: bytes) -> NDArray[np.uint32]:
    return np.ndarray((max(0, len(data) - 3),), "<u4", data, 0, (1,))


def extract(message: Message, extra: Iterable[str] = ()) -> Terms:
    """The terms of a message, with those that plugins add."""
    sources = read_sources(message, extra)
    slots = np.concatenate([channel.slots(keys) for channel, keys in _keys(sources)])
    slots.sort()
    distinct = np.ones(len(slots), dtype=bool)
    np.not_equal(slots[1:], slots[:-1], out=distinct[1:])
    return slots[distinct].astype(np.intp)


def _keys(sources: Sources) -> Iterator[tuple[Channel, NDArray[np.uint32]]]:
    yield HEADER, _grams(sources.header)
    yield TEXT, _grams(sources.text[:2000])
    yield MARKUP, _grams(sources.markup)
    yield WORDS, _grams(sources.extra)


def vector(terms: Terms) -> Vector:
    """The terms, scaled so that a long channel does not drown a short one."""
    counts = np.diff(terms.searchsorted(_EDGES))
    return Vector(terms, (1 / np.sqrt(counts + 20, dtype=np.float32)).repeat(counts))


def pack(terms: Terms) -> bytes:
    """The gaps between the slots, which compress well."""
    gaps = terms.astype("<u4")
    gaps[1:] -= gaps[:-1].copy()
    return gaps.tobytes()


def unpack(packed: bytes) -> Terms:
    return np.frombuffer(packed, "<u4").cumsum(dtype=np.intp)
