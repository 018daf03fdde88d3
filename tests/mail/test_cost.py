import encodings
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from spamd.mail.message import Message
from tests.mail import costly

WORDS = b"These words must be read"


@pytest.fixture(scope="module")
def scanner():
    return costly.scanner()


@pytest.fixture(scope="module")
def cost_of():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda raw: pool.submit(costly.fresh_cost, raw).result()


def test_messages_that_have_hurt_parsers_are_cheap_and_still_read(cost_of):
    for name, raw in costly.known(WORDS):
        cost = cost_of(raw)
        assert cost and cost.is_within_limits(len(raw)), (name, cost)
        assert WORDS.decode() in cost.text, name


def test_no_repeated_bytes_are_costly(cost_of):
    for seed in range(80):
        name, raw = costly.generated(seed, 200_000)
        cost = cost_of(raw)
        assert cost and cost.is_within_limits(len(raw)), (name, cost)


def test_no_damage_keeps_a_message_from_being_judged(scanner):
    samples = costly.samples()
    for seed in range(1000):
        costly.judged_text(scanner, costly.damaged(seed, samples))  # It fails unless there is a verdict.


def test_unknown_charsets_are_not_remembered():
    def read(n):
        field = b"=?a%d?q?x?=\nContent-Type: text/plain; charset=b%d; name*=c%d''x" % (n, n, n)
        message = Message(b"Subject: " + field + b"\n\nHi")
        assert (message.subject, message.content.texts) == ("x", ["Hi"])

    read(0)
    remembered = len(encodings._cache)
    for n in range(50):
        read(n)
    assert len(encodings._cache) == remembered
