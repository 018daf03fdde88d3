"""Signatures, by which near-copies are known without keeping their terms.

Slots are hashes, so the first slot at or after a fixed point is a min-hash: two messages agree on it as often
as they share terms. A signature has the last byte of that slot for points spread over two channels.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.terms.channels import CHANNELS, Channel, Terms

_TEXT_POINTS, _HEADER_POINTS = 64, 64
SIGNATURE_BYTES = _TEXT_POINTS + _HEADER_POINTS

Signatures = NDArray[np.uint8]


def _points(channel: Channel, count: int) -> Terms:
    return channel.start + np.arange(count) * ((1 << channel.bits) // count)


_POINTS = np.concatenate(
    [_points(CHANNELS["text"], _TEXT_POINTS), _points(CHANNELS["header"], _HEADER_POINTS)]
)
_PARTS = np.zeros((SIGNATURE_BYTES, 2), dtype=np.float32)
_PARTS[:_TEXT_POINTS, 0], _PARTS[_TEXT_POINTS:, 1] = 1 / _TEXT_POINTS, 1 / _HEADER_POINTS


def signature(terms: Terms) -> Signatures:
    if not len(terms):
        return np.zeros(SIGNATURE_BYTES, dtype=np.uint8)
    return terms.take(terms.searchsorted(_POINTS), mode="clip").astype(np.uint8)


def likeness(one: Signatures, others: Signatures) -> NDArray[np.float32]:
    """For each of the others: about what share of its text, and of its header, it shares with `one`."""
    shares: NDArray[np.float32] = (others == one).astype(np.float32).dot(_PARTS)
    return shares
