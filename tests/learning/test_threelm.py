import numpy as np
import pytest
from numpy.testing import assert_allclose

from spamd.learning.threelm import ThreeLM
from tests.vectors import dense_rows, random_document, sparse, unit

DIMENSIONS = 16


class Dense:
    """Section 3.2 of the paper, with nothing lazy."""

    def __init__(self, classes, alpha, beta):
        self.alpha, self.beta = alpha, beta
        self.vectors = np.zeros((2 * classes, DIMENSIONS))
        self.heads, self.centroids = self.vectors[:classes], self.vectors[classes:]
        self.seen = []
        self.pulls = 0

    def nearest(self, vectors, x):
        return max(sorted(self.seen), key=lambda k: vectors[k] @ x)

    def move(self, vectors, k, step):
        vectors[k] = unit(vectors[k] + step)
        for i in self.seen:
            w, m = self.heads[i], self.centroids
            while (u := w @ m[j := self.nearest(m, w)] - w @ m[i]) > 1e-6:
                t = u / (u + 1 - m[i] @ m[j])
                w[:] = unit((1 - t) * w + t * m[i])
                self.pulls += 1

    def classify_document(self, d):
        if self.seen:
            self.move(self.centroids, self.nearest(self.heads, d), self.alpha * d)

    def train_classifier(self, d, c, punish_all_nearer):
        if c not in self.seen:
            self.seen.append(c)
            self.heads[c] = d
            self.move(self.centroids, c, d)
        elif (e := self.nearest(self.heads, d)) != c:
            nearer = [h for h in sorted(self.seen) if h != e and self.heads[h] @ d > self.heads[c] @ d]
            self.move(self.centroids, e, -self.alpha * d)
            self.move(self.centroids, c, self.alpha * d)
            for h in [e, *nearer] if punish_all_nearer else [e]:
                self.move(self.heads, h, -self.beta * d)
            self.move(self.heads, c, self.beta * d)


def stream(seed, classes, length):
    """Labels are random, so the clusterheads never rest. The last class appears late."""
    chance = np.random.default_rng(seed)
    for n in range(length):
        yield random_document(chance, DIMENSIONS), int(chance.integers(classes - (n < length // 4)))


def assert_leashed(model):
    heads, centroids = np.split(dense_rows(model.vectors)[np.tile(model.seen, 2)], 2)
    cosines = heads @ centroids.T
    assert (cosines <= cosines.diagonal()[:, None] + 1e-4).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("alpha, beta", [(0.001, 0.001), (0.01, 0.05)])
def test_a_lazy_run_ends_where_a_dense_one_does(seed, classes, alpha, beta):
    lazy, dense = ThreeLM(DIMENSIONS, classes, alpha, beta), Dense(classes, alpha, beta)
    for d, c in stream(seed, classes, 200):
        if dense.seen:
            assert lazy.predict(sparse(d)) == dense.nearest(dense.heads, d)
        for model, document in ((lazy, sparse(d)), (dense, d)):
            model.classify_document(document)
            model.train_classifier(document, c, seed % 2)
    assert_allclose(dense_rows(lazy.vectors), dense.vectors, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("alpha, beta", [(0.001, 0.1), (0.05, 0.3), (0.5, 0.05), (0.3, 3.0)])
def test_every_step_of_a_long_run_is_the_dense_step_and_keeps_the_leash(classes, alpha, beta):
    """Large rates make the run chaotic, so the dense model starts each step from the lazy one's vectors."""
    lazy, dense = ThreeLM(DIMENSIONS, classes, alpha, beta), Dense(classes, alpha, beta)
    rebases = 0
    for d, c in stream(1, classes, 2500):
        for update, arguments in (("classify_document", ()), ("train_classifier", (c, True))):
            before = lazy.vectors.scale.copy()
            getattr(lazy, update)(sparse(d), *arguments)
            getattr(dense, update)(d, *arguments)
            vectors = dense_rows(lazy.vectors)
            assert np.abs(vectors - dense.vectors).max() < 2e-3
            assert np.abs(vectors @ vectors.T - lazy.vectors.gram).max() < 1e-4
            assert_leashed(lazy)
            dense.vectors[:] = vectors
            rebases += (np.abs(np.log(lazy.vectors.scale / before)) > 1.3).any()
    assert rebases and dense.pulls


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("classes", [2, 4])
def test_mistakes_end_on_separable_classes_that_centroids_cannot_tell_apart(seed, classes):
    """3.3.1. Most documents lie far from the other classes, and a few of class 0 close to class 1."""
    chance = np.random.default_rng(seed)
    axes = np.eye(DIMENSIONS)
    labelled = [(axes[c], c) for c in range(classes) for _ in range(20)]
    labelled += [(0.6 * axes[0] + axes[1], 0)] * 2
    labelled = [(unit(x + 0.1 * random_document(chance, DIMENSIONS)), c) for x, c in labelled]
    centroids = np.array([unit(sum(x for x, c in labelled if c == k)) for k in range(classes)])
    assert any((centroids @ x).argmax() != c for x, c in labelled)

    model, mistakes = ThreeLM(DIMENSIONS, classes, beta=0.02), []
    for _ in range(40):
        order = chance.permutation(len(labelled))
        mistakes.append(sum(model.train_classifier(sparse(labelled[n][0]), labelled[n][1]) for n in order))
    assert sum(mistakes) > classes
    assert mistakes[-10:] == [0] * 10


def test_a_class_that_has_not_been_seen_never_wins():
    model = ThreeLM(2, 3)
    model.train_classifier(sparse([1, 0]), 2)
    assert model.predict(sparse([-1, 0])) == 2


def test_an_empty_document_changes_nothing():
    model = ThreeLM(2, 2, alpha=0.5, beta=0.5)
    model.train_classifier(sparse([1, 0]), 0)
    before = dense_rows(model.vectors)
    model.classify_document(sparse([0, 0]))
    model.train_classifier(sparse([0, 0]), 1)
    assert (dense_rows(model.vectors) == before).all()
    assert model.seen.tolist() == [True, False]


@pytest.mark.parametrize("beta", [0.001, 0.5, 1.0, 2.0])
@pytest.mark.parametrize("difference", [0, 1e-4, 1e-2])
def test_one_document_taught_as_every_class_leaves_unit_vectors(beta, difference):
    model, chance = ThreeLM(DIMENSIONS, 3, beta=beta), np.random.default_rng(0)
    d = random_document(chance, DIMENSIONS)
    for n in range(300):
        copy = sparse(d + difference * random_document(chance, DIMENSIONS))
        model.reward(copy, n % 3, [(n + 1) % 3], beta, mistaken=(n + 1) % 3)
        assert_leashed(model)
    assert_allclose(np.linalg.norm(dense_rows(model.vectors), axis=1), 1, atol=1e-3)
