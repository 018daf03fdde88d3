"""Small vectors for tests of the models, in dense and in sparse form."""

import numpy as np

from spamd.learning.vector import Vector


def unit(x):
    return x / np.linalg.norm(x)


def sparse(x):
    x = np.asarray(x, dtype=float)
    slots = np.flatnonzero(x)
    return Vector(slots, x[slots].astype(np.float32)).unit()


def random_document(chance, dimensions, terms=6):
    """A dense unit vector with a few positive values."""
    x = np.zeros(dimensions)
    x[chance.choice(dimensions, terms, replace=False)] = chance.uniform(0.1, 1, terms)
    return unit(x)


def dense_rows(vectors):
    """`UnitVectors` as they really are, a row for each."""
    return vectors.coordinates(np.arange(len(vectors.table))).T
