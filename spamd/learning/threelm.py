"""3LM, the lifelong learner of Borodin, Polishchuk, Mahmud, Ramakrishnan and Stent; sections are theirs.

Each of K classes has a unit clusterhead, which classifies, and a unit centroid, which holds it on a leash.
Documents are unit vectors. An update costs only the document's terms: see `UnitVectors`.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from spamd.learning.unit_vectors import UnitVectors
from spamd.learning.vector import Vector

_ROUNDING = 1e-6
"""Cosines that differ by less are equal: the vectors are kept in single precision."""


class ThreeLM:
    def __init__(self, dimensions: int, classes: int, alpha: float = 0.001, beta: float = 0.001) -> None:
        self.alpha = alpha
        """The learning rate of centroids."""
        self.beta = beta
        """The learning rate of clusterheads."""
        self.classes = classes
        self.vectors = UnitVectors(dimensions, 2 * classes, leashed=classes)
        """The clusterheads, and after them the centroids."""
        self.seen = np.zeros(classes, dtype=bool)

    def cosines(self, d: Vector) -> NDArray[np.float64]:
        """The cosine of `d` with each clusterhead; 0 for a class that has not been seen."""
        return self.vectors.cosines(d)[: self.classes]

    def predict(self, d: Vector) -> int:
        """The class of the nearest clusterhead. Nothing is learned."""
        return self._nearest(self.cosines(d))

    def classify_document(self, d: Vector) -> int:
        """3.2.3: the nearest clusterhead wins, and its centroid moves toward `d`."""
        with self.vectors.moving(d) as cosines:
            c = self._nearest(cosines[: self.classes])
            if self.seen[c]:
                self._move_centroid(c, self.alpha)
        return c

    def train_classifier(self, d: Vector, c: int, punish_all_nearer: bool = False) -> bool:
        """3.2.4: learn that `d` is of class `c`, if that is news. Returns whether it was."""
        cosines = self.cosines(d)
        e = self._nearest(cosines)
        if self.seen[c] and e == c:
            return False
        # The paper's inequality for h(d) is reversed: nearer means a larger cosine.
        nearer = np.flatnonzero(self.seen & (cosines > cosines[c])) if punish_all_nearer else ()
        self.reward(d, c, [e, *(int(h) for h in nearer if h != e)], self.beta, mistaken=e)
        return True

    def reward(self, d: Vector, c: int, punished: Iterable[int], beta: float, mistaken: int | None) -> float:
        """Move clusterhead `c` toward `d` and the `punished` away, and take `d` out of a `mistaken` centroid.

        Returns the length of clusterhead `c` before it was normalised again.
        """
        if not len(d.slots):
            return 1.0
        with self.vectors.moving(d):
            if not self.seen[c]:
                self._add_class(c)
                return 1.0
            if mistaken is not None and self.seen[mistaken]:
                self._move_centroid(mistaken, -self.alpha)
            self._move_centroid(c, self.alpha)
            for e in punished:
                if self.seen[e]:
                    self._move_clusterhead(e, -beta)
            return self._move_clusterhead(c, beta)

    def _nearest(self, cosines: NDArray[np.float64]) -> int:
        nearest = int(cosines.argmax())
        return nearest if self.seen[nearest] else int(np.where(self.seen, cosines, -np.inf).argmax())

    def _add_class(self, c: int) -> None:
        """3.2.2: the first document of a class is its clusterhead and its centroid."""
        self.seen[c] = True
        self.vectors.add(c, 1.0)
        self._move_centroid(c, 1.0)

    def _move_centroid(self, k: int, rate: float) -> None:
        self.vectors.add(self.classes + k, rate)
        self._fix_passing()

    def _move_clusterhead(self, k: int, rate: float) -> float:
        length = self.vectors.add(k, rate)
        self._fix_passing()
        return length

    def _fix_passing(self) -> None:
        """3.2.5: pull each clusterhead toward its own centroid until no other centroid is nearer."""
        K, gram = self.classes, self.vectors.gram
        to_centroids = gram[:K, K:]
        for i, nearest in enumerate(to_centroids.argmax(axis=1).tolist()):
            if nearest == i or not self.seen[i]:
                continue
            # Moving toward its centroid never undoes an earlier move, so each rival is met at most once.
            for _ in range(K):
                j = self._nearest(to_centroids[i])
                u = to_centroids[i, j] - to_centroids[i, i]
                if u <= _ROUNDING:
                    break
                # Where the segment from the clusterhead to its centroid meets the bisector. The paper's
                # printed formula is garbled; this follows its prose.
                self.vectors.pull(i, u / (u + max(0.0, 1 - gram[K + i, K + j])))
