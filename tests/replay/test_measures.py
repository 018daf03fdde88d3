import random

import numpy as np
import pytest

from spamd.replay.measures import Results, mcnemar
from spamd.replay.run import Outcome


def results(ham, spam, threshold=5):
    labelled = [(False, score) for score in ham] + [(True, score) for score in spam]
    return Results([Outcome("", label, score >= threshold, score) for label, score in labelled])


@pytest.mark.parametrize("seed", range(10))
def test_the_area_is_the_share_of_pairs_in_the_wrong_order(seed):
    chance = random.Random(seed)
    ham, spam = ([round(chance.gauss(mean, 2), seed % 2) for _ in range(60)] for mean in (3, 7))
    pairs = [(h > s) + (h == s) / 2 for h in ham for s in spam]
    estimates = results(ham, spam).estimates()
    assert estimates["one_minus_roca_percent"].value == pytest.approx(100 * np.mean(pairs))
    assert all(low <= value <= high for value, low, high in estimates.values())


def test_measures_of_a_worked_example():
    measured = results([0] * 1996 + [6, 7, 8, 9], [1] * 10 + [6.5] * 10 + [7.5] * 80)
    values = {name: estimate.value for name, estimate in measured.estimates().items()}
    assert (measured.counts()["ham_misfiled"], measured.counts()["spam_missed"]) == (4, 10)
    assert values["spam_missed_percent_at_0_1"] == pytest.approx(20)
    assert values["lam_percent"] == pytest.approx(1.4703, abs=1e-4)
    assert (values["precision"], values["recall"], values["f1"]) == pytest.approx((90 / 94, 0.9, 180 / 194))
    assert measured.estimates()["spam_missed_percent"][1:] == pytest.approx((5.52, 17.44), abs=0.01)


def test_one_class_alone_has_counts_but_no_measures():
    assert results([1, 9], []).counts()["ham_misfiled"] == 1
    assert results([1, 9], []).estimates() == {}


def test_mcnemar_counts_only_disagreements():
    first = np.array([True] * 9 + [False] + [True] * 50)
    second = np.array([False] * 9 + [True] + [True] * 50)
    assert mcnemar(first, second) == pytest.approx(22 / 1024)
    assert mcnemar(first, first) == 1
