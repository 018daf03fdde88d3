"""Which messages belong together, judged from their sketches alone."""

from collections.abc import Sequence

import numpy as np

from spamd.learning.artc import ArtC
from spamd.learning.vector import Vector
from spamd.terms import channels
from spamd.terms.sketch import sampled_terms

LIKENESS = 0.6
"""The least cosine of a message with the prototype of its campaign."""
MOST_CLUSTERS = 500

_DIMENSIONS = 1 << 11


def cluster(sketches: Sequence[bytes]) -> list[int | None]:
    """A number for each message, equal within a campaign; None for a message that is like no prototype."""
    documents = [_folded(sketch) for sketch in sketches]
    network = ArtC(_DIMENSIONS, min(len(documents), MOST_CLUSTERS), vigilance=LIKENESS)
    for d in documents:
        network.learn(d)
    # To stay within its capacity the network also merges unlike mail, which this leaves out again.
    cosines = map(network.prototypes.cosines, documents)
    return [int(each.argmax()) if each.max() >= LIKENESS else None for each in cosines]


def _folded(sketch: bytes) -> Vector:
    """The terms in few dimensions. Each takes a random sign, so that collisions add nothing to a cosine."""
    terms, values = channels.vector(sampled_terms(sketch))
    mixed = (terms * 0x9E3779B1) >> 16
    folded = np.bincount(mixed % _DIMENSIONS, np.where(mixed & _DIMENSIONS, values, -values))
    slots = np.flatnonzero(folded)
    return Vector(slots, folded[slots].astype(np.float32)).unit()
