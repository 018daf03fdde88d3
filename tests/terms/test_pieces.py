import random

from spamd.terms.pieces import grams


def test_grams_are_the_four_bytes_from_each_position():
    for length in range(20):
        data = random.Random(length).randbytes(length)
        found = [grams(data)[at : at + 4] for at in range(0, len(grams(data)), 4)]
        assert sorted(found) == sorted(data[at : at + 4] for at in range(length - 3))
