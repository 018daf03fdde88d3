"""A document, as the models see it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Vector(NamedTuple):
    """A sparse vector. No slot occurs twice."""

    slots: NDArray[np.intp]
    values: NDArray[np.float32]

    def unit(self) -> "Vector":
        """The same direction with length 1. An empty vector stays empty."""
        length = float(self.values @ self.values) ** 0.5
        return Vector(self.slots, self.values / np.float32(length or 1))
