"""Which messages belong together, judged from their sketches alone.

The vigilance of ART-C 2A starts at the likeness that makes a campaign. With more campaigns and lone messages
than clusters, it falls, and unlike mail is merged. Each cluster is then clustered again on its own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from spamd.learning.artc import ArtC
from spamd.learning.vector import Vector
from spamd.terms import channels
from spamd.terms.likeness import sampled_terms

LIKENESS = 0.6
"""The least cosine of a message with the most typical one of its campaign."""

_CAPACITY = 200
_ROUNDS = 4
_DIMENSIONS = 1 << 11


def cluster(sketches: Sequence[bytes]) -> list[list[int]]:
    """The indexes of each campaign's messages, in order. A message that is like no other is in none."""
    documents = {n: _folded(sketch) for n, sketch in enumerate(sketches)}
    return list(_campaigns(documents, _ROUNDS))


def _campaigns(documents: dict[int, Vector], rounds: int) -> Iterator[list[int]]:
    if len(documents) < 2:
        return
    network = ArtC(_DIMENSIONS, min(len(documents), _CAPACITY), vigilance=LIKENESS)
    for d in documents.values():
        network.learn(d)
    clusters: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for n, d in documents.items():
        cosines = network.prototypes.cosines(d)
        clusters[int(cosines.argmax())].append((float(cosines.max()), n))
    for ranked in clusters.values():
        members = {n: documents[n] for _, n in ranked}
        if network.vigilance < LIKENESS and rounds > 1:
            yield from _campaigns(members, rounds - 1)
        elif len(alike := _like(members[max(ranked)[1]], members)) > 1:
            yield alike


def _like(typical: Vector, members: dict[int, Vector]) -> list[int]:
    """The prototype would be no measure: one that was merged from two unlike messages is close to both."""
    dense = np.bincount(typical.slots, typical.values, _DIMENSIONS)
    return [n for n, d in members.items() if dense[d.slots] @ d.values >= LIKENESS]


def _folded(sketch: bytes) -> Vector:
    """The terms in few dimensions. Each takes a random sign, so that collisions add nothing to a cosine."""
    d = channels.vector(sampled_terms(sketch))
    mixed = (d.slots * 0x9E3779B1) >> 16
    folded = np.bincount(mixed % _DIMENSIONS, np.where(mixed & _DIMENSIONS, d.values, -d.values))
    slots = np.flatnonzero(folded)
    return Vector(slots, folded[slots].astype(np.float32)).unit()
