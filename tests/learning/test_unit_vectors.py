import numpy as np
import pytest
from numpy.testing import assert_allclose

from spamd.learning.unit_vectors import UnitVectors
from tests.vectors import dense_rows, random_document, sparse, unit


def started(documents, leashed=0):
    vectors = UnitVectors(len(documents[0]), len(documents), leashed)
    for i, d in enumerate(documents):
        with vectors.moving(sparse(d)):
            vectors.add(i, 1.0)
    return vectors


@pytest.mark.parametrize("seed", range(10))
def test_any_moves_give_the_dense_vectors_their_cosines_and_their_dot_products(seed):
    chance = np.random.default_rng(seed)
    dense = np.array([random_document(chance, 12) for _ in range(6)])
    vectors = started(dense, leashed=2)
    for _ in range(60):
        d = random_document(chance, 12)
        with vectors.moving(sparse(d)) as cosines:
            for i in chance.integers(6, size=3).tolist():
                rate = chance.uniform(-0.4, 2)
                assert vectors.add(i, rate) == pytest.approx(np.linalg.norm(dense[i] + rate * d), abs=1e-4)
                dense[i] = unit(dense[i] + rate * d)
                if i < 2:
                    vectors.pull(i, t := chance.choice([0.1, 0.9, 1.0]))
                    dense[i] = unit((1 - t) * dense[i] + t * dense[2 + i])
                elif i == 5:
                    vectors.merge(4, 5)
                    vectors.add(5, 1.0)
                    dense[4:] = unit(dense[4] + dense[5]), d
                assert_allclose(cosines, dense @ d, atol=1e-4)
        assert_allclose(dense_rows(vectors), dense, atol=1e-4)
        assert_allclose(vectors.gram, dense @ dense.T, atol=1e-4)


def test_a_vector_that_is_shortened_again_and_again_keeps_length_one():
    chance = np.random.default_rng(0)
    vectors = started([random_document(chance, 12)])
    for _ in range(2000):
        with vectors.moving(sparse(random_document(chance, 12))) as cosines:
            vectors.add(0, -0.5 * cosines[0])
        assert np.linalg.norm(dense_rows(vectors)) == pytest.approx(1, abs=1e-4)


def test_a_step_writes_only_the_slots_of_the_document():
    vectors = started([[1, 1, 0, 0], [0, 1, 1, 0]], leashed=1)
    before = vectors.table.copy()
    with vectors.moving(sparse([0, 0, 0, 1])):
        vectors.pull(0, 0.3)
        vectors.add(0, 0.2)
        vectors.add(1, 0.2)
    assert (vectors.table != before).any(axis=1).tolist() == [False, False, False, True]


def test_a_step_that_would_cancel_a_vector_is_not_taken():
    vectors = started([[3, 4]])
    with vectors.moving(sparse([3, 4])):
        vectors.add(0, -1.0)
    assert_allclose(dense_rows(vectors), [[0.6, 0.8]], atol=1e-6)


def test_a_vector_pulled_through_the_origin_lands_on_the_other():
    vectors = started([[-1, 0], [1, 0]], leashed=1)
    with vectors.moving(sparse([0, 1])):
        vectors.pull(0, 0.5)
    assert_allclose(dense_rows(vectors), [[1, 0], [1, 0]], atol=1e-6)
