"""3LM as shipped: two classes, weighted terms, and steps that are graded by how wrong the model was.

The margin, `gain * (cosine with spam - cosine with ham)`, is the log-odds of spam. The gain takes up the
length that normalising takes from the clusterheads, until it is capped. From then on the learning rate is
fixed, as lifelong learning needs, and old lessons slowly fade.
"""

import math
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spamd.learning import tuning
from spamd.learning.threelm import ThreeLM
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

    def unseen_share(self, d: Vector) -> float:
        """How much of the weighted `d`, by its squared length, lies in terms that were never counted."""
        squares = self.weigh(d) ** 2
        return float(squares[~self.counts.take(d.slots, 0).any(1)].sum() / (squares.sum() or 1))

    def mute(self, first: int) -> None:
        """Give the slots from `first` on no weight until they are counted."""
        self.offsets[first:][~self.counts[first:].any(axis=1)] = -_UNSEEN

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


HAM, SPAM = 0, 1


class GradedThreeLM:
    def __init__(self, dimensions: int) -> None:
        self.threelm = ThreeLM(dimensions, 2)
        self.weights = TermWeights(dimensions)
        self.gain = np.array([tuning.LEAST_GAIN])
        self._recipe: list[float] | None = None

    def margin(self, d: Vector) -> float:
        rows, values = self.threelm.vectors.rows(d.slots), self.weights.weigh(d)
        along: float = sum(map(mul, values.dot(rows).tolist(), self._to_margin(), strict=True))
        return along / (math.sqrt(values.dot(values)) or 1.0)

    def contributions(self, d: Vector) -> NDArray[np.float64]:
        """Each term's part of the margin."""
        parts: NDArray[np.float64] = self.threelm.vectors.rows(d.slots).dot(self._to_margin())
        parts *= self._weighed(d).values
        return parts

    def learn(
        self,
        d: Vector,
        margin: float,
        spam: bool,
        weight: float,
        doubt: float,
        reach: float = math.inf,
        early_rate: float = tuning.EARLY_RATE,
    ) -> float:
        """Learn a document that now has this `margin`, from a label that is wrong with probability `doubt`.

        The step carries it no further than `reach` on its own side. Returns the size that the step
        would otherwise have, as a share of a full one.
        """
        sign, right, wrong = (1, SPAM, HAM) if spam else (-1, HAM, SPAM)
        if sign * margin >= tuning.KNOWN_MARGIN or not len(d.slots):
            return 0.0
        # A model that knows one class only takes everything for that, and would never believe in the other.
        documents = self.weights.documents
        one_sided = not documents[right] and documents[wrong] >= tuning.ONE_SIDED
        if one_sided or _belief(sign * margin, doubt)[1] > 0.5:
            self.weights.count(d.slots, right)
            margin = self.margin(d)
        before, after = _belief(sign * margin, doubt)
        step = weight * (after - before)
        rate = tuning.LASTING_RATE + early_rate / (
            1 + self.weights.documents.sum().item() / tuning.EARLY_STEPS
        )
        move = min(step * rate, max(0.0, reach - sign * margin))
        gain = self.gain.item()
        mistaken = wrong if sign * margin < 0 else None
        length = self.threelm.reward(self._weighed(d), right, [wrong], move / (2 * gain), mistaken)
        self.gain[0] = min(max(gain * length, tuning.LEAST_GAIN), tuning.MOST_GAIN)
        self._recipe = None
        return step

    def arrays(self) -> list[NDArray[Any]]:
        """All of the model's state. Filling these arrays restores it in a new model."""
        vectors, weights = self.threelm.vectors, self.weights
        return [
            *(vectors.table, vectors.scale, vectors.share, vectors.gram, self.threelm.seen),
            *(weights.documents, weights.counts, weights.offsets, self.gain),
        ]

    def _weighed(self, d: Vector) -> Vector:
        return Vector(d.slots, self.weights.weigh(d)).unit()

    def _to_margin(self) -> list[float]:
        """How much of each stored column makes `gain * (spam clusterhead - ham clusterhead)`."""
        if self._recipe is None:
            recipe = self.threelm.vectors.recipe
            self._recipe = (self.gain * (recipe(SPAM) - recipe(HAM))).tolist()
        return self._recipe


def _belief(margin: float, doubt: float) -> tuple[float, float]:
    """The probability that a label is right: by the model alone, and then given that somebody said so.

    Their difference is the gradient of the label's likelihood. With no doubt it is the logistic step; with
    some, it fades for a label that contradicts a sure model, and stays whole where the model is unsure.
    """
    before = 1 / (1 + math.exp(-margin))
    return before, (1 - doubt) * before / ((1 - doubt) * before + doubt * (1 - before))
