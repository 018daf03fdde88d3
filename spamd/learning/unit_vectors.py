"""The clusterheads and centroids of 3LM, kept so that no step touches more than the document's terms.

Vectors 0 to K-1 are the clusterheads and K to 2K-1 their centroids. Each is a column of `table` under a lazy
scale, and a clusterhead also holds a share of its centroid's column, which is what the leash changes:

    centroid k    = scale[K+k] * table[:, K+k]
    clusterhead k = scale[k] * table[:, k] + share[k] * table[:, K+k]

`gram` has all their dot products, and is updated in step. A vector is zero until something is added to it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from spamd.learning.vector import Vector

_SCALE_RANGE = 1e6
_SHARE_RANGE = 10.0
_SHORTEST = 1e-2


class UnitVectors:
    def __init__(self, dimensions: int, classes: int) -> None:
        self.table = np.zeros((dimensions, 2 * classes), dtype=np.float32)
        self.scale = np.ones(2 * classes)
        self.share = np.zeros(classes)
        self.gram = np.zeros((2 * classes, 2 * classes))
        self._classes = classes
        self._cosines = np.zeros(2 * classes)
        self._pending = np.zeros(2 * classes)

    def cosines(self, d: Vector) -> NDArray[np.float64]:
        """The dot product of `d` with each vector."""
        return self._scaled(d.values @ self.table.take(d.slots, axis=0))

    def coordinates(self, slots: NDArray[np.intp]) -> NDArray[np.float64]:
        """The vectors' values in some slots, a row for each slot."""
        return self._scaled(self.table.take(slots, axis=0))

    @contextmanager
    def moving(self, d: Vector) -> Iterator[NDArray[np.float64]]:
        """Within this, `add` and `pull` may be called. Yields the cosines with `d`, which they keep true."""
        rows = self.table.take(d.slots, axis=0)
        self._cosines = self._scaled(d.values @ rows)
        self._pending[:] = 0
        yield self._cosines
        for column in np.flatnonzero(self._pending).tolist():
            rows[:, column] += np.float32(self._pending[column]) * d.values
        whole_row = np.dtype((np.void, rows.strides[0] if len(rows) else self.table.strides[0]))
        self.table.view(whole_row).put(d.slots, rows.view(whole_row))
        self._rebase_if_needed()

    def add(self, i: int, rate: float) -> float:
        """v[i] = normalise(v[i] + rate * d). Returns the length before normalising."""
        gram, cosines = self.gram, self._cosines
        square = gram[i, i] + 2 * rate * cosines[i] + rate * rate
        if square < _SHORTEST**2:
            return 1.0  # The step cancels the vector, and leaves no direction to take.
        step = rate / self.scale[i]
        self._pending[i] += step
        if (head := i - self._classes) >= 0:
            self._pending[head] -= step * self.share[head] / self.scale[head]
        gram[i] += rate * cosines
        cosines[i] += rate
        return self._normalise(i, square)

    def pull(self, i: int, t: float) -> None:
        """v[i] = normalise((1 - t) * v[i] + t * its centroid), for a clusterhead."""
        gram, m = self.gram, self._classes + i
        t = min(t, 1 - 1e-12)  # The scale must stay above zero.
        square = (1 - t) ** 2 + 2 * t * (1 - t) * gram[i, m] + t * t
        if square < _SHORTEST**2:
            self.pull(i, 1.0)  # It lies opposite its centroid, so the segment leads through the origin.
            return
        self.scale[i] *= 1 - t
        self.share[i] = (1 - t) * self.share[i] + t * self.scale[m]
        gram[i] = (1 - t) * gram[i] + t * gram[m]
        self._cosines[i] = (1 - t) * self._cosines[i] + t * self._cosines[m]
        self._normalise(i, square)

    def _normalise(self, i: int, square: float) -> float:
        length = math.sqrt(square)
        self.scale[i] /= length
        if i < self._classes:
            self.share[i] /= length
        self._cosines[i] /= length
        self.gram[i] /= length
        self.gram[i, i] = 1.0
        self.gram[:, i] = self.gram[i]
        return length

    def _scaled(self, columns: NDArray[np.float32]) -> NDArray[np.float64]:
        scaled: NDArray[np.float64] = columns * self.scale
        scaled[..., : self._classes] += self.share * columns[..., self._classes :]
        return scaled

    def _rebase_if_needed(self) -> None:
        """Fold the scales into the table before float32 runs out of range or digits. This is rare."""
        K, scale = self._classes, self.scale
        worn = (scale < 1 / _SCALE_RANGE) | (scale > _SCALE_RANGE)
        for k in np.flatnonzero(worn[:K] | worn[K:] | (self.share > _SHARE_RANGE * scale[K:])).tolist():
            head, centroid = self.table[:, k], self.table[:, K + k]
            head *= scale[k]
            head += centroid * np.float32(self.share[k])
            centroid *= scale[K + k]
            scale[k] = scale[K + k] = 1.0
            self.share[k] = 0.0
