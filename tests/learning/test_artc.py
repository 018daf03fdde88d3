import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from spamd.learning.artc import ArtC
from tests.vectors import dense_rows, random_document, sparse, unit


def dense_artc(labelled, capacity, eta=0.05):
    """The clusters, each a prototype and the labels of its documents, and the last vigilance."""
    clusters, vigilance = [], 1.0
    for x, label in labelled:
        winner = max(clusters, key=lambda cluster: cluster[0] @ x, default=None)
        if winner and winner[0] @ x >= vigilance:
            winner[:] = unit((1 - eta) * winner[0] + eta * x), [*winner[1], label]
            continue
        clusters.append([x, [label]])
        if len(clusters) > capacity:
            indexes = itertools.combinations(range(len(clusters)), 2)
            pairs = {(i, j): clusters[i][0] @ clusters[j][0] for i, j in indexes}
            vigilance = max(cosine for cosine in pairs.values() if cosine < vigilance - 1e-6)
            i, j = max(pairs, key=pairs.get)
            prototype, labels = clusters.pop(j)
            clusters[i] = [unit(clusters[i][0] + prototype), clusters[i][1] + labels]
    return clusters, vigilance


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("capacity", [4, 12])
def test_prototypes_links_and_vigilance_are_those_of_a_plain_network(seed, capacity):
    chance = np.random.default_rng(seed)
    labelled = [(random_document(chance, 10), chance.integers(2)) for _ in range(400)]
    network = ArtC(10, capacity, classes=1)
    for x, label in labelled:
        network.learn(sparse(x), label)
    clusters, vigilance = dense_artc(labelled, capacity)

    assert np.count_nonzero(network.sizes) == len(clusters) == capacity
    assert network.vigilance == pytest.approx(vigilance, abs=1e-4)
    for prototype, labels in clusters:
        own = network.prototypes.cosines(sparse(prototype)).argmax()
        assert_allclose(dense_rows(network.prototypes)[own], prototype, atol=1e-4)
        assert network.sizes[own] == len(labels)
        assert network.links()[own] == pytest.approx([np.mean(labels)])


def test_with_room_to_spare_the_vigilance_stays_and_each_group_is_a_cluster():
    chance, network = np.random.default_rng(0), ArtC(10, 8, vigilance=0.8)
    for n in range(30):
        network.learn(sparse(np.eye(10)[n % 3] + 0.2 * random_document(chance, 10)))
    assert network.vigilance == 0.8
    assert network.sizes[network.sizes > 0].tolist() == [10, 10, 10]


def test_an_empty_document_starts_no_cluster():
    network = ArtC(2, 3)
    network.learn(sparse([0, 0]))
    assert not network.sizes.any()
