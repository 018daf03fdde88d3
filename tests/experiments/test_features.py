import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.stats import chi2_contingency

from spamd.experiments.features import Keywords, chi, matrix, rows, unit_rows
from tests.vectors import sparse


def test_a_matrix_keeps_the_used_slots_and_gives_its_rows_back():
    documents = matrix([sparse([0, 3, 0, 4]), sparse([0, 0, 0, 0]), sparse([0, 0, 0, 1])])
    assert_allclose(unit_rows(documents * 5).toarray(), [[0.6, 0.8], [0, 0], [0, 1]], atol=1e-6)
    assert [d.slots.tolist() for d in rows(documents)] == [[0, 1], [], [1]]


@pytest.mark.parametrize("seed", range(3))
def test_chi_is_the_statistic_of_each_contingency_table(seed):
    chance = np.random.default_rng(seed)
    counts, classes = chance.integers(3, size=(50, 6)), chance.random((50, 2)) < 0.4
    for (term, c), statistic in np.ndenumerate(chi(csr_array(counts.astype(np.float32)), classes)):
        cells = np.bincount(2 * (counts[:, term] > 0) + classes[:, c], minlength=4).reshape(2, 2)
        assert statistic == pytest.approx(chi2_contingency(cells, correction=False).statistic)


def test_keywords_are_the_telling_terms_weighted_by_the_training_set():
    training = csr_array(np.array([[1, 1, 0], [1, 1, 0], [1, 0, 1], [1, 0, 0]], np.float32))
    keywords = Keywords(training, np.array([[True], [True], [False], [False]]), count=2)
    weights = np.array([(1 + np.log(3)) * np.log(5 / 2), np.log(5 / 1)])
    represented = keywords.represent(csr_array(np.array([[9, 3, 1]], np.float32)))
    assert_allclose(represented.toarray(), [weights / np.linalg.norm(weights)], atol=1e-6)
