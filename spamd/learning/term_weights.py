"""How much each term counts: more if it has come mostly in one class, less if it comes in most documents."""

import math

import numpy as np
from numpy.typing import NDArray

from spamd.learning.tuning import BASE_WEIGHT, COMMON_DISCOUNT, PSEUDO_COUNT, UNSEEN_WEIGHT
from spamd.learning.vector import Vector

_UNSEEN = np.array(UNSEEN_WEIGHT, dtype=np.float32)
_MOST_DOCUMENTS = 60_000
"""At this many of one class every count is halved, which keeps them in 16 bits and lets old ones fade."""


class TermWeights:
    def __init__(self, dimensions: int) -> None:
        self.documents = np.zeros(2)
        """How many documents of each class have been counted."""
        self.counts = np.zeros((dimensions, 2), dtype=np.uint16)
        self.offsets = np.zeros(dimensions, dtype=np.float32)
        """Each weight as of the term's last count, less that of an unseen term: zeros take no memory."""

    def weigh(self, d: Vector) -> NDArray[np.float32]:
        """The values of `d`, weighted."""
        values = self.offsets.take(d.slots)
        values += _UNSEEN
        values *= d.values
        return values

    def count(self, slots: NDArray[np.intp], c: int) -> None:
        if self.documents[c] >= _MOST_DOCUMENTS:
            self.documents /= 2
            self.counts >>= 1
        self.documents[c] += 1
        counts = self.counts.take(slots, axis=0).T.copy()
        counts[c] += 1
        self.counts[:, c][slots] = counts[c]
        first, second = counts.astype(np.float32) + PSEUDO_COUNT
        all_first, all_second = self.documents.tolist()
        log_odds = np.log(second / first) + math.log((all_first + 1) / (all_second + 1))
        rarity = 1 - (first + second) * (COMMON_DISCOUNT / (all_first + all_second + 5))
        self.offsets[slots] = (BASE_WEIGHT + np.abs(log_odds)) * rarity - _UNSEEN
