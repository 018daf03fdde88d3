"""The papers' classifiers as spam filters for the replay. None needs more time or memory as mail goes by.

A stream has no training set to choose keywords from, so ART-C 2A and kNN take all words, hashed into few
slots and weighted by TF-IDF over the lessons so far.
"""

from collections import deque

import numpy as np
from scipy.sparse import csr_array

from spamd.experiments.features import tf_idf
from spamd.experiments.lifelong import OnlineCentroid
from spamd.experiments.neighbours import CLUSTERS, NEAREST_CLUSTERS, NEAREST_DOCUMENTS, vote
from spamd.learning.artc import ArtC
from spamd.learning.threelm import ThreeLM
from spamd.learning.vector import Vector
from spamd.replay.learners import Model
from spamd.terms.document import Document
from spamd.terms.words import DIMENSIONS, text_of, word_counts

_FEW_SLOTS = 1 << 14
_WINDOW = 2000
_KEPT_TERMS = 100


def make(name: str) -> Model:
    models: dict[str, type[Model]] = {"3lm-paper": _Paper, "centroid": _Centroid, "artc": _ArtC, "knn": _Knn}
    return models[name]()


def _counts(document: Document, dimensions: int = DIMENSIONS) -> Vector:
    return word_counts(text_of(document.message), dimensions)


class _Paper:
    def __init__(self) -> None:
        self._threelm = ThreeLM(DIMENSIONS, 2)

    def judge(self, document: Document) -> float:
        d = _counts(document).unit()
        ham, spam = self._threelm.cosines(d)
        self._threelm.classify_document(d)
        return float(spam - ham)

    def learn(self, document: Document, spam: bool) -> None:
        self._threelm.train_classifier(_counts(document).unit(), int(spam))


class _Centroid:
    def __init__(self) -> None:
        self._centroids = OnlineCentroid(DIMENSIONS, 2)

    def judge(self, document: Document) -> float:
        ham, spam = self._centroids.vectors.cosines(_counts(document).unit())
        return float(spam - ham)

    def learn(self, document: Document, spam: bool) -> None:
        self._centroids.learn(_counts(document).unit(), int(spam))


class _RunningTfIdf:
    def __init__(self) -> None:
        self._holding = np.zeros(_FEW_SLOTS, dtype=np.intp)
        self._total = 0

    def weigh(self, document: Document, count: bool = False) -> Vector:
        d = _counts(document, _FEW_SLOTS)
        if count:
            self._holding[d.slots] += 1
            self._total += 1
        return Vector(d.slots, tf_idf(d.values, self._holding[d.slots], self._total)).unit()


class _ArtC:
    """Vigilance only falls, until one cluster takes everything. So each window of lessons gets a network of
    its own, and the latest two are asked."""

    def __init__(self) -> None:
        self._weights = _RunningTfIdf()
        self._networks = deque([ArtC(_FEW_SLOTS, CLUSTERS, classes=1)], maxlen=2)

    def judge(self, document: Document) -> float:
        d = self._weights.weigh(document)
        cosines = np.concatenate([network.prototypes.cosines(d) for network in self._networks])
        links = np.concatenate([network.links() for network in self._networks])
        return float(vote(cosines, links, NEAREST_CLUSTERS)[0]) - 0.5

    def learn(self, document: Document, spam: bool) -> None:
        if self._networks[-1].sizes.sum() == _WINDOW:
            self._networks.append(ArtC(_FEW_SLOTS, CLUSTERS, classes=1))
        self._networks[-1].learn(self._weights.weigh(document, count=True), spam)


class _Knn:
    """The neighbours are the latest lessons, each cut to its weightiest terms, in the rows of a ring."""

    def __init__(self) -> None:
        self._weights = _RunningTfIdf()
        cells = _WINDOW * _KEPT_TERMS
        empty = np.zeros(cells, np.float32), np.zeros(cells, int), np.arange(0, cells + 1, _KEPT_TERMS)
        self._ring = csr_array(empty, shape=(_WINDOW, _FEW_SLOTS))
        self._spam = np.zeros((_WINDOW, 1))
        self._next = 0

    def judge(self, document: Document) -> float:
        d, dense = self._weights.weigh(document), np.zeros(_FEW_SLOTS, np.float32)
        dense[d.slots] = d.values
        return float(vote(np.asarray(self._ring @ dense), self._spam, NEAREST_DOCUMENTS)[0]) - 0.5

    def learn(self, document: Document, spam: bool) -> None:
        d = self._weights.weigh(document, count=True)
        kept = d.values.argsort()[-_KEPT_TERMS:]
        d, start = Vector(d.slots[kept], d.values[kept]).unit(), self._next * _KEPT_TERMS
        self._ring.data[start : start + _KEPT_TERMS] = 0
        self._ring.data[start : start + len(kept)] = d.values
        self._ring.indices[start : start + len(kept)] = d.slots
        self._spam[self._next] = spam
        self._next = (self._next + 1) % _WINDOW
