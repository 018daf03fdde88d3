"""The classifiers of the ART-C 2A paper. Both ask the k nearest patterns: documents in kNN, or clusters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.experiments.features import Flags, Matrix, rows
from spamd.learning.artc import ArtC

CLUSTERS = 500
NEAREST_CLUSTERS = 1
NEAREST_DOCUMENTS = 19

_BLOCK_ROWS = 256


def vote(cosines: NDArray[np.floating], links: NDArray[np.float64], k: int) -> NDArray[np.float64]:
    """The mean links of the `k` nearest patterns, for each row of cosines.

    A pattern that shares no term abstains. If they all do, the answer is the mean of all links.
    """
    k = min(k, cosines.shape[-1])
    nearest = np.argpartition(-cosines, k - 1, axis=-1)[..., :k]
    voting = np.take_along_axis(cosines, nearest, axis=-1)[..., None] > 0
    voters = voting.sum(axis=-2)
    mean: NDArray[np.float64] = (links[nearest] * voting).sum(axis=-2) / voters.clip(1)
    np.copyto(mean, links.mean(axis=0), where=voters == 0)
    return mean


class Patterns(NamedTuple):
    coordinates: NDArray[np.float32]
    """A column for each pattern."""
    links: NDArray[np.float64]
    k: int

    def predict(self, documents: Matrix) -> Flags:
        """Whether each document is of each class. Every class is a binary task of its own."""
        starts = range(0, documents.shape[0], _BLOCK_ROWS)
        blocks = (documents[start : start + _BLOCK_ROWS] @ self.coordinates for start in starts)
        return np.concatenate([vote(cosines, self.links, self.k) > 0.5 for cosines in blocks])


def train_knn(documents: Matrix, classes: Flags) -> Patterns:
    return Patterns(documents.T.toarray(order="C"), classes.astype(float), NEAREST_DOCUMENTS)


def train_artc(documents: Matrix, classes: Flags) -> Patterns:
    dimensions = documents.shape[1]
    network = ArtC(dimensions, CLUSTERS, classes.shape[1])
    for d, labels in zip(rows(documents), classes, strict=True):
        network.learn(d, labels)
    prototypes = network.prototypes.coordinates(np.arange(dimensions))
    return Patterns(prototypes.astype(np.float32), network.links(), NEAREST_CLUSTERS)
