"""Terms: pieces of a message, hashed into slots. Each channel has a range of slots of its own.

A message's terms are its distinct slots in ascending order. Hashes are the same on every platform. Stored
models rely on each slot keeping its meaning for good, so new evidence gets a new channel at the end.
"""

from collections.abc import Sequence
from math import sqrt
from operator import sub
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.learning.tuning import CHANNEL_WEIGHTS, SHORT_CHANNEL
from spamd.learning.vector import Vector
from spamd.mail.stages import Staged
from spamd.terms import pieces
from spamd.terms.sources import Sources
from spamd.terms.text import both_ends

DIMENSIONS = 0x130000
GRAM_CHARACTERS = 2000
"""How much of the text is cut into grams. Words are taken from all of it."""

Terms = NDArray[np.intp]

_GOLDEN = np.array(0x9E3779B1, np.uint32)
_PACKED = np.dtype("<u2")
_FORM = 0xFF02
"""Packed terms begin with this and their number of pages. The first form had no mark, and 16 pages."""
_PAGES = np.arange(0, DIMENSIONS + 1, 1 << 16)
_HEAD = np.array([_FORM, len(_PAGES) - 1], _PACKED).tobytes()


class Channel(NamedTuple):
    start: int
    bits: int


CHANNELS = {
    "header": Channel(0x00000, 18),
    "text": Channel(0x40000, 18),
    "words": Channel(0x80000, 18),
    "heading": Channel(0xC0000, 17),
    "links": Channel(0xE0000, 16),
    "plugins": Channel(0xF0000, 16),
    "opening": Channel(0x100000, 16),
    "names": Channel(0x110000, 16),
    "signals": Channel(0x120000, 16),
}
_WEIGHTS = [CHANNEL_WEIGHTS[name] for name in CHANNELS]
_EDGES = np.array([*(channel.start for channel in CHANNELS.values()), DIMENSIONS])
_SHIFTS_AND_STARTS = np.array([(32 - it.bits, it.start) for it in CHANNELS.values()], np.uint32).T.copy()
_BOUNDS = {name: np.array([start, start + (1 << bits)]) for name, (start, bits) in CHANNELS.items()}


def extract(sources: Sources, extra: Sequence[str] = ()) -> Staged[Terms]:
    """The terms of a message, with those that plugins add."""
    by_channel = cut(sources, extra)
    yield
    slots = hashed(by_channel)
    slots.sort()
    yield
    is_new = np.empty(len(slots), bool)
    is_new[:1] = True
    np.not_equal(slots[1:], slots[:-1], is_new[1:])
    return slots.compress(is_new).astype(np.intp)


def cut(sources: Sources, extra: Sequence[str]) -> list[pieces.Keys]:
    """The pieces of each channel."""
    return [
        pieces.grams(sources.header),
        pieces.grams(pieces.narrow(both_ends(sources.text, GRAM_CHARACTERS))),
        pieces.whole(pieces.words(sources.text)),
        pieces.grams(pieces.narrow(sources.heading)),
        pieces.grams(sources.links),
        pieces.named(extra),
        pieces.grams(pieces.narrow(sources.opening)),
        pieces.named(sources.names),
        pieces.named(sources.signals),
    ]


def slots(name: str, terms: Sequence[str]) -> NDArray[np.uint32]:
    """The slot of each of some whole terms in one channel."""
    return hashed([pieces.named(terms) if channel == name else b"" for channel in CHANNELS])


def hashed(by_channel: list[pieces.Keys]) -> NDArray[np.uint32]:
    """The slot of each piece. The top bits of a product depend on every bit of the key."""
    slots: NDArray[np.uint32] = np.frombuffer(b"".join(by_channel), pieces.KEY) * _GOLDEN
    each = _SHIFTS_AND_STARTS.repeat([len(keys) >> 2 for keys in by_channel], 1)
    slots >>= each[0]
    slots += each[1]
    return slots


def span(terms: Terms, name: str) -> slice:
    """Where the terms of one channel lie."""
    return slice(*terms.searchsorted(_BOUNDS[name]).tolist())


def vector(terms: Terms) -> Vector:
    """The terms, scaled so that a long channel does not drown a short one."""
    edges = terms.searchsorted(_EDGES).tolist()
    counts = list(map(sub, edges[1:], edges, strict=False))
    values = [weight / sqrt(n + SHORT_CHANNEL) for weight, n in zip(_WEIGHTS, counts, strict=True)]
    return Vector(terms, np.array(values, np.float32).repeat(counts))


def pack(terms: Terms) -> bytes:
    """How many slots lie in each page of 65,536, and then the last two bytes of each slot."""
    if not len(terms):
        return b""
    edges = terms.searchsorted(_PAGES)
    return _HEAD + (edges[1:] - edges[:-1]).astype(_PACKED).tobytes() + terms.astype(_PACKED).tobytes()


def unpack(packed: bytes) -> Terms:
    numbers = np.frombuffer(packed or bytes(32), _PACKED)
    pages, numbers = (numbers.item(1), numbers[2:]) if numbers[0] == _FORM else (16, numbers)
    terms = numbers[pages:].astype(np.intp)
    terms += _PAGES[:pages].repeat(numbers[:pages])
    return terms
