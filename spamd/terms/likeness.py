"""Samples of the terms, by which like messages are known without keeping all of them.

Slots are hashes, so the first slot at or after a fixed point is a min-hash: two messages agree on it as often
as they share terms. A signature has the last byte of that slot for points spread over three channels.
A sketch, by which campaigns are found, has every 16th slot.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.terms.channels import CHANNELS, Terms

_COUNTS = {"text": 64, "header": 64, "opening": 32}
TEXT_POINTS, SIGNATURE_BYTES = _COUNTS["text"], sum(_COUNTS.values())
SAMPLE_POINTS = TEXT_POINTS + _COUNTS["header"]

Signatures = NDArray[np.uint8]

_POINTS = np.concatenate(
    [CHANNELS[name].start + np.arange(n) * ((1 << CHANNELS[name].bits) // n) for name, n in _COUNTS.items()]
)
_PARTS = np.diag([1 / n for n in _COUNTS.values()]).repeat(list(_COUNTS.values()), axis=0).astype(np.float32)


def signature(terms: Terms, points: int = SIGNATURE_BYTES) -> Signatures:
    """Its first so many points."""
    if not len(terms):
        return np.zeros(points, dtype=np.uint8)
    return terms.take(terms.searchsorted(_POINTS[:points]), mode="clip").astype(np.uint8)


def nearest_text(terms: Terms, texts: Signatures) -> tuple[int, float]:
    """Which of some texts' signatures is the first with most in common with this text, and what share."""
    agreeing = (texts == signature(terms, TEXT_POINTS)).sum(1, np.uint8)
    nearest = int(agreeing.argmax())
    return nearest, agreeing.item(nearest) / TEXT_POINTS


def likeness(one: Signatures, others: Signatures) -> NDArray[np.float32]:
    """For each of the others: about what share it has in common with `one` of text, header and opening."""
    shares: NDArray[np.float32] = (others == one).astype(np.float32).dot(_PARTS)
    return shares


_STORED = np.dtype("<u2")
_UNSAMPLED = np.array(0x7FF0000F, np.uint32)
_FORM = b"\2"
"""Ends a sketch. The first form had no such byte, so its length is even."""


def sketch(terms: Terms) -> bytes:
    """Two bytes for each sampled slot below 2^20."""
    slots = terms.astype(np.uint32)
    sample: NDArray[np.uint32] = slots.compress(np.logical_not(slots & _UNSAMPLED)) >> 4
    return sample.astype(_STORED).tobytes() + _FORM


def sampled_terms(sketch: bytes) -> Terms:
    terms: Terms = np.frombuffer(sketch, _STORED, len(sketch) // 2).astype(np.intp) << 4
    return terms
