"""Documents as the rows of a sparse matrix; CHI feature selection and TF-IDF, as in Yang and Liu (1999)."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from spamd.learning.vector import Vector

Matrix = csr_array
Flags = NDArray[np.bool_]
Labels = NDArray[np.intp]


def matrix(documents: Sequence[Vector]) -> Matrix:
    """A row for each document, and a column for each slot that any of them uses."""
    used, columns = np.unique(np.concatenate([d.slots for d in documents]), return_inverse=True)
    starts = np.cumsum([0, *(len(d.slots) for d in documents)])
    values = np.concatenate([d.values for d in documents])
    return csr_array((values, columns, starts), shape=(len(documents), max(1, len(used))))


def rows(documents: Matrix) -> list[Vector]:
    slots = documents.indices.astype(np.intp)
    return [Vector(slots[a:b], documents.data[a:b]) for a, b in itertools.pairwise(documents.indptr.tolist())]


def unit_rows(documents: Matrix) -> Matrix:
    """The rows with length 1. An empty row stays empty."""
    lengths = np.sqrt(documents.multiply(documents).sum(axis=1))
    return csr_array(documents.multiply(1 / np.where(lengths, lengths, 1)[:, None]), dtype=np.float32)


def chi(documents: Matrix, classes: Flags) -> NDArray[np.float64]:
    """The chi-square statistic of each term (rows) with each class (columns of `classes`)."""
    present = documents.sign()
    total, holding, members = len(classes), present.sum(axis=0, dtype=float)[:, None], classes.sum(axis=0)
    both = present.T @ classes.astype(float)
    spread = holding * (total - holding) * members * (total - members)
    statistic: NDArray[np.float64] = total * (total * both - holding * members) ** 2 / np.maximum(spread, 1)
    return statistic


def tf_idf(counts: NDArray[np.float32], holding: NDArray[np.intp], total: int) -> NDArray[np.float32]:
    """The weights of terms that occur `counts` times in a document, and in `holding` of `total` documents."""
    weights: NDArray[np.float64] = (1 + np.log(counts)) * np.log((total + 1) / np.maximum(holding, 1))
    return weights.astype(np.float32)


class Keywords:
    """The representation of the ART-C 2A paper: the terms with the highest CHI for any class, by TF-IDF."""

    def __init__(self, training: Matrix, classes: Flags, count: int = 365) -> None:
        self.columns = np.argsort(-chi(training, classes).max(axis=1), kind="stable")[:count]
        self._holding = np.diff(training[:, self.columns].tocsc().indptr).astype(np.intp)
        self._total = len(classes)

    def represent(self, documents: Matrix) -> Matrix:
        kept = csr_array(documents[:, self.columns])
        kept.data = tf_idf(kept.data, self._holding[kept.indices], self._total)
        return unit_rows(kept)
