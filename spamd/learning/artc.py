"""ART-C 2A, of He, Tan and Tan: clusters a stream of unit vectors into at most a given number of clusters.

A document moves the nearest prototype if their cosine reaches the vigilance, and otherwise starts a cluster.
When that makes one too many, the nearest two are merged and the vigilance is lowered. It never rises again.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spamd.learning.unit_vectors import UnitVectors
from spamd.learning.vector import Vector


class ArtC:
    def __init__(
        self, dimensions: int, capacity: int, classes: int = 0, vigilance: float = 1.0, eta: float = 0.05
    ) -> None:
        self.vigilance = vigilance
        self.eta = eta
        """The learning rate."""
        self.prototypes = UnitVectors(dimensions, capacity + 1)
        self.sizes = np.zeros(capacity + 1, dtype=int)
        """How many documents each cluster holds. At least one cluster is empty, and its prototype is zero."""
        self._labelled = np.zeros((capacity + 1, classes))

    def learn(self, d: Vector, labels: ArrayLike = 0) -> None:
        """`labels` has a 1 for each class of `d`. They shape the links, and never the clusters."""
        if not len(d.slots):
            return
        with self.prototypes.moving(d) as cosines:
            winner = int(cosines.argmax())
            if self.sizes[winner] and cosines[winner] >= self.vigilance:
                self.prototypes.add(winner, self.eta / (1 - self.eta))
            else:
                winner = int(self.sizes.argmin())
                self.prototypes.add(winner, 1.0)
        self.sizes[winner] += 1
        self._labelled[winner] += np.asarray(labels, float)
        if self.sizes.all():
            self._merge_nearest()

    def links(self) -> NDArray[np.float64]:
        """The soft links: for each cluster, the share of its documents that is of each class."""
        return self._labelled / np.maximum(self.sizes, 1)[:, None]

    def _merge_nearest(self) -> None:
        # The Gram matrix is too large to copy each time, so its diagonal is hidden for a moment.
        gram = self.prototypes.gram
        np.fill_diagonal(gram, -np.inf)
        nearest = gram.max(axis=1)
        i = int(nearest.argmax())
        j = int(gram[i].argmax())
        pairs = np.append(nearest, gram[nearest >= self.vigilance])
        np.fill_diagonal(gram, 1.0)
        self.vigilance = float(pairs.max(where=pairs < self.vigilance, initial=0.0))
        self.prototypes.merge(i, j)
        for tally in (self.sizes, self._labelled):
            tally[i] += tally[j]
            tally[j] = 0
