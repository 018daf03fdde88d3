"""The classifiers of the 3LM paper, and its way of training them. Sections are the paper's.

Documents are unit vectors of word counts, with no TF-IDF (4.4.3). Each class has one representative.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spamd.experiments.features import Labels, Matrix
from spamd.learning.threelm import ThreeLM
from spamd.learning.unit_vectors import UnitVectors
from spamd.learning.vector import Vector

PASSES = 50


class PaperThreeLM(ThreeLM):
    punishment = 1.0
    """4.4.2: the size of a negative reward, as a multiple of a positive one."""

    def learn(self, d: Vector, c: int) -> None:
        """3.2: every document is classified, and only a mistake is trained on."""
        if self.classify_document(d) != c or not self.seen[c]:
            self.train_classifier(d, c, punish_all_nearer=True)

    def _move_clusterhead(self, k: int, rate: float) -> float:
        return super()._move_clusterhead(k, rate if rate > 0 else rate * self.punishment)


class OnlineCentroid:
    """4.2.4: every document moves the centroid of its class, which starts as the first of them."""

    def __init__(self, dimensions: int, classes: int, alpha: float = 0.001) -> None:
        self.alpha = alpha
        self.vectors = UnitVectors(dimensions, classes)
        self.seen = np.zeros(classes, dtype=bool)

    def learn(self, d: Vector, c: int) -> None:
        if len(d.slots):
            with self.vectors.moving(d):
                self.vectors.add(c, self.alpha if self.seen[c] else 1.0)
            self.seen[c] = True


Lifelong = PaperThreeLM | OnlineCentroid


def train_once(
    model: Lifelong, documents: Sequence[Vector], labels: Labels, chance: np.random.Generator
) -> None:
    """4.2.1: one of the `PASSES` through the documents, each in a new random order."""
    order = chance.permutation(len(documents))
    for n, c in zip(order.tolist(), labels[order].tolist(), strict=True):
        model.learn(documents[n], c)


def predict(model: Lifelong, documents: Matrix) -> Labels:
    representatives = model.vectors.coordinates(np.arange(documents.shape[1]))[:, : len(model.seen)]
    return _nearest(documents, representatives, model.seen)


def predict_by_batch_centroids(training: Matrix, labels: Labels, documents: Matrix) -> Labels:
    """2.2.1: a centroid is the normalised sum of its class."""
    sums = training.T @ np.eye(labels.max() + 1)[labels]
    lengths = np.linalg.norm(sums, axis=0)
    return _nearest(documents, sums / np.where(lengths, lengths, 1), lengths > 0)


def _nearest(documents: Matrix, representatives: NDArray[np.float64], seen: NDArray[np.bool_]) -> Labels:
    nearest: Labels = np.where(seen, documents @ representatives, -np.inf).argmax(axis=1)
    return nearest
