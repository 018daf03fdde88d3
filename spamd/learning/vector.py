"""A document, as the models see it."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class Vector(Struct, frozen=True):
    """A sparse vector. No slot occurs twice."""

    slots: NDArray[np.intp]
    values: NDArray[np.float32]

    def unit(self) -> Vector:
        """The same direction with length 1. An empty vector stays empty."""
        length = float(self.values @ self.values) ** 0.5
        return Vector(self.slots, self.values / np.float32(length or 1))
