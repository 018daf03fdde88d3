import numpy as np

from spamd.terms.channels import CHANNELS, DIMENSIONS
from spamd.terms.likeness import sampled_terms, sketch


def test_a_sketch_has_a_sixteenth_of_each_channel_and_keeps_the_channels_apart():
    for channel in (it for it in CHANNELS.values() if it.start < 1 << 20):
        slots = np.arange(channel.start, channel.start + (1 << channel.bits))
        assert np.array_equal(sampled_terms(sketch(slots)), slots[::16])


def test_two_sketches_share_the_sample_of_what_their_messages_share():
    chance = np.random.default_rng(0)
    one, other = (np.unique(chance.integers(DIMENSIONS, size=50_000)) for _ in range(2))
    shared = np.intersect1d(sampled_terms(sketch(one)), sampled_terms(sketch(other)))
    assert len(shared) > 100
    assert np.array_equal(shared, sampled_terms(sketch(np.intersect1d(one, other))))


def test_a_sketch_of_the_first_release_is_read():
    assert sampled_terms(b"\1\0\xff\xff").tolist() == [16, 0xFFFF0]
