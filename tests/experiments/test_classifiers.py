import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from spamd.experiments.folds import as_flags, macro, pooled
from spamd.experiments.lifelong import OnlineCentroid, PaperThreeLM, predict_by_batch_centroids
from spamd.experiments.neighbours import vote
from tests.vectors import dense_rows, random_document, sparse, unit


def test_an_online_centroid_starts_as_its_first_document_and_moves_by_alpha():
    chance, model, dense = np.random.default_rng(0), OnlineCentroid(10, 3, alpha=0.1), {}
    for n in range(600):
        d = random_document(chance, 10)
        model.learn(sparse(d), n % 3)
        dense[n % 3] = unit(dense[n % 3] + 0.1 * d) if n >= 3 else d
    assert_allclose(dense_rows(model.vectors), list(dense.values()), atol=1e-4)


def test_a_large_class_has_no_advantage_among_batch_centroids():
    training = csr_array(np.array([[1, 0]] * 9 + [[0, 1]], np.float32))
    documents = csr_array(np.array([[2, 3], [3, 2]], np.float32))
    assert predict_by_batch_centroids(training, np.array([1] * 9 + [3]), documents).tolist() == [3, 1]


def test_the_papers_3lm_punishes_every_nearer_clusterhead_and_no_other():
    model = PaperThreeLM(4, 4)
    for c, d in enumerate(np.eye(4)):
        model.learn(sparse(d), c)
    d = sparse([4, 3, 2, 1])
    before = model.cosines(d)
    model.learn(d, 2)
    assert np.sign((model.cosines(d) - before).round(6)).tolist() == [-1, -1, 1, 0]


def test_a_vote_is_the_mean_of_the_nearest_links():
    links = np.array([[1, 0], [0.5, 0.5], [0, 1], [0, 1]])
    cosines = np.array([[0.9, 0.8, 0.1, 0.2], [0.3, 0, 0, 0], [0, 0, 0, 0]])
    assert_allclose(vote(cosines, links, 2), [[0.75, 0.25], [1, 0], links.mean(axis=0)])


def test_micro_averages_weigh_documents_and_macro_averages_classes():
    true, predicted = as_flags(np.array([0, 0, 0, 1]), 3), as_flags(np.array([0, 0, 1, 1]), 3)
    assert pooled(true, predicted) == pytest.approx((0.75, 0.75, 0.75))
    assert macro(true, predicted) == pytest.approx((0.75, 5 / 6, (0.8 + 2 / 3) / 2))
