import numpy as np
import pytest

from spamd.learning import graded
from spamd.learning.graded import GradedThreeLM
from spamd.learning.tuning import KNOWN_MARGIN
from spamd.learning.vector import Vector

DIMENSIONS = 2000


def document(chance, spam):
    """Most terms are common to both classes."""
    slots = np.unique(np.r_[chance.integers(0, 1000, 30), chance.integers(0, 500, 10) + 1000 + 500 * spam])
    return Vector(slots, np.ones(len(slots), dtype=np.float32))


def taught(lessons=600):
    chance, model = np.random.default_rng(0), GradedThreeLM(DIMENSIONS)
    for n in range(lessons):
        d = document(chance, n % 2)
        model.learn(d, model.margin(d), bool(n % 2), 1.0, 0.0)
    return chance, model


def test_it_separates_classes_that_share_most_terms():
    chance, model = taught()
    assert all((model.margin(document(chance, n % 2)) > 0) == n % 2 for n in range(200))


def test_contributions_add_up_to_the_margin():
    chance, model = taught()
    d = document(chance, 1)
    assert model.contributions(d).sum() == pytest.approx(model.margin(d), abs=1e-4)


def test_a_known_document_changes_nothing():
    chance, model = taught()
    before = [array.copy() for array in model.arrays()]
    assert model.learn(document(chance, 1), KNOWN_MARGIN, True, 1.0, 0.0) == 0
    assert all(map(np.array_equal, before, model.arrays(), strict=True))


def test_doubt_softens_a_contradiction_of_a_sure_model():
    def step(doubt):
        chance, model = taught()
        d = min((document(chance, 0) for _ in range(50)), key=model.margin)
        return model.learn(d, model.margin(d), True, 1.0, doubt)

    assert step(0.0) > 0.9
    assert step(0.1) < 0.1


def test_counts_are_halved_before_they_overflow(monkeypatch):
    monkeypatch.setattr(graded, "_MOST_DOCUMENTS", 100)
    weights = graded.TermWeights(4)
    for _ in range(1000):
        weights.count(np.array([1]), 1)
    assert 50 <= weights.counts[1, 1] <= 100
