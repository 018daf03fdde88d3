"""3LM as shipped: two classes, and steps that are graded by how wrong the model was."""

import math

import numpy as np
from numpy.typing import NDArray

from spamd.learning.threelm import ThreeLM
from spamd.learning.vector import Vector

HAM, SPAM = 0, 1


class GradedThreeLM:
    def __init__(self, dimensions: int) -> None:
        self.threelm = ThreeLM(dimensions, 2)
        self.gain = np.array([4.0])

    def margin(self, d: Vector) -> float:
        """The log-odds of spam."""
        ham, spam = self.threelm.cosines(d.unit()).tolist()
        return float(self.gain[0] * (spam - ham))

    def learn(self, d: Vector, spam: bool, weight: float) -> None:
        margin = self.margin(d) * (1 if spam else -1)
        if margin < 7:
            beta = weight * 4 / (1 + math.exp(margin)) / self.gain[0]
            length = self.threelm.reward(d.unit(), int(spam), [int(not spam)], beta, None)
            self.gain[0] = min(60, self.gain[0] * max(1, length))

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        """All of the model's state. Filling these arrays restores it."""
        vectors = self.threelm.vectors
        return {
            "table": vectors.table,
            "scale": vectors.scale,
            "share": vectors.share,
            "gram": vectors.gram,
            "seen": self.threelm.seen,
            "gain": self.gain,
        }
