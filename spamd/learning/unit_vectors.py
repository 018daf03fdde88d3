"""Unit vectors that move toward or away from documents, at the cost of only the document's terms.

Each vector is a column of `table` under a lazy scale. The first L may be leashed, each to the vector L places
on, as 3LM's clusterheads are to their centroids. Such a one also holds a share of that vector's column:

    free vector i    = scale[i] * table[:, i]
    leashed vector i = scale[i] * table[:, i] + share[i] * table[:, L+i]

`gram` has all their dot products, and is updated in step. A vector is zero until something is added to it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from spamd.learning.vector import Vector

# Rounding errors in `gram` grow with the square of a scale, so a vector is rebased when its scale leaves this
# range. The errors shrink while the scale does, which is why the range is wider below.
_LEAST_SCALE, _MOST_SCALE = 1 / 32, 4.0
_MOST_SHARE = 10.0
_SHORTEST = 1e-2
_BLOCK_CELLS = 1 << 18


class UnitVectors:
    def __init__(self, dimensions: int, count: int, leashed: int = 0) -> None:
        self.table = np.zeros((dimensions, count), dtype=np.float32)
        self.scale = np.ones(count)
        self.share = np.zeros(leashed)
        self.gram = np.zeros((count, count))
        self._leashed = leashed
        self._d = Vector(np.zeros(0, np.intp), np.zeros(0, np.float32))
        self._rows = self.table[:0]
        self._cosines = np.zeros(count)
        self._pending: dict[int, float] = {}
        """How much of the document is yet to be added to each column."""

    def cosines(self, d: Vector) -> NDArray[np.float64]:
        """The dot product of `d` with each vector."""
        return self._scaled(d.values.dot(self.rows(d.slots)))

    def coordinates(self, slots: NDArray[np.intp]) -> NDArray[np.float64]:
        """The vectors' values in some slots, a row for each slot."""
        return self._scaled(self.rows(slots))

    def rows(self, slots: NDArray[np.intp]) -> NDArray[np.float32]:
        return self.table.take(slots, 0)

    def recipe(self, i: int) -> NDArray[np.float64]:
        """How much of each of the table's columns vector `i` holds."""
        recipe = np.zeros(len(self.scale))
        recipe[i] = self.scale[i]
        if i < self._leashed:
            recipe[self._leashed + i] = self.share[i]
        return recipe

    @contextmanager
    def moving(self, d: Vector) -> Iterator[NDArray[np.float64]]:
        """Within this, vectors may be moved. Yields their cosines with the unit vector `d`, kept true."""
        self._d = d
        self._read()
        yield self._cosines
        self._write()

    def add(self, i: int, rate: float) -> float:
        """v[i] = normalise(v[i] + rate * d). Returns the length before normalising."""
        gram, cosines, pending = self.gram, self._cosines, self._pending
        square = gram.item(i, i) + 2 * rate * cosines.item(i) + rate * rate
        if square < _SHORTEST**2 or not len(self._rows):
            return 1.0  # The step cancels the vector and leaves no direction to take, or is no step at all.
        step = rate / self.scale.item(i)
        pending[i] = pending.get(i, 0.0) + step
        if 0 <= (head := i - self._leashed) < self._leashed and (share := self.share.item(head)):
            pending[head] = pending.get(head, 0.0) - step * share / self.scale.item(head)
        row = gram[i]
        row += rate * cosines
        cosines[i] += rate
        return self._normalise(i, square)

    def pull(self, i: int, t: float) -> None:
        """v[i] = normalise((1 - t) * v[i] + t * the vector that it is leashed to)."""
        gram, m = self.gram, self._leashed + i
        square = (1 - t) ** 2 + 2 * t * (1 - t) * gram.item(i, m) + t * t
        if square < _SHORTEST**2:
            t = square = 1.0  # The two lie opposite, so the segment between them leads through the origin.
        self.scale[i] *= 1 - t
        self.share[i] = (1 - t) * self.share[i] + t * self.scale[m]
        gram[i] = (1 - t) * gram[i] + t * gram[m]
        self._cosines[i] = (1 - t) * self._cosines[i] + t * self._cosines[m]
        self._normalise(i, square)

    def merge(self, i: int, j: int) -> None:
        """v[i] = normalise(v[i] + v[j]) and v[j] = 0, for free vectors. This costs all the dimensions."""
        self._write()
        table, gram = self.table, self.gram
        square = 2 + 2 * gram.item(i, j)
        table[:, i] = self.scale.item(i) * table[:, i] + self.scale.item(j) * table[:, j]
        gram[i] += gram[j]
        table[:, j] = gram[j] = gram[:, j] = 0
        self.scale[[i, j]] = 1.0
        self._read()
        self._normalise(i, max(square, _SHORTEST**2))

    def _normalise(self, i: int, square: float) -> float:
        length = math.sqrt(square)
        self.scale[i] = scale = self.scale.item(i) / length
        self._cosines[i] /= length
        row = self.gram[i]
        row /= length
        row[i] = 1.0
        self.gram[:, i] = row
        worn = not _LEAST_SCALE <= scale <= _MOST_SCALE
        if i < (L := self._leashed):
            self.share[i] /= length
            worn = worn or self.share.item(i) > _MOST_SHARE * self.scale.item(L + i)
        if worn:
            self._rebase([i % L, L + i % L] if i < 2 * L else [i])
        return length

    def _scaled(self, columns: NDArray[np.floating]) -> NDArray[np.float64]:
        scaled: NDArray[np.float64] = columns * self.scale
        if L := self._leashed:
            heads = scaled[..., :L]
            heads += self.share * columns[..., L : 2 * L]
        return scaled

    def _read(self) -> None:
        self._rows = self.rows(self._d.slots)
        self._cosines[:] = self._scaled(self._d.values.dot(self._rows))

    def _write(self) -> None:
        if not self._pending:
            return
        for i, step in self._pending.items():
            column = self._rows[:, i]
            column += step * self._d.values
        span = slice(min(self._pending), max(self._pending) + 1)
        self._pending.clear()
        # Seen as one item each, rows are scattered several times faster.
        item = f"V{self.table.itemsize * (span.stop - span.start)}"
        self.table[:, span].view(item)[:, 0][self._d.slots] = self._rows[:, span].view(item)[:, 0]

    def _rebase(self, group: list[int]) -> None:
        """Fold the scales of a free vector, or of a leashed pair, into the table, and measure them anew."""
        self._write()
        table, scale = self.table, self.scale
        columns = [scale.item(i) * table[:, i] for i in group]
        if len(group) == 2:
            columns[0] += self.share.item(group[0]) * table[:, group[1]]
            self.share[group[0]] = 0.0
        for i, column in zip(group, columns, strict=True):
            table[:, i], scale[i] = column, 1.0
        # Sums of so many small products need double precision, which is taken a block at a time.
        dots = np.zeros((len(group), len(scale)))
        used = np.flatnonzero(np.logical_or.reduce([column != 0 for column in columns]))
        for slots in np.array_split(used, 1 + len(used) * len(scale) // _BLOCK_CELLS):
            block = table.take(slots, axis=0).astype(float)
            dots += block[:, group].T @ block
        scale[group] = 1 / np.sqrt(np.maximum(dots[:, group].diagonal(), _SHORTEST**2))
        self.gram[group] = self._scaled(dots) * scale[group, None]
        self.gram[:, group] = self.gram[group].T
        self._read()
