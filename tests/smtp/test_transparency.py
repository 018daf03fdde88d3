import random
import re

import pytest

from spamd.mail import cutting
from spamd.mail.cutting import in_pieces
from spamd.mail.splice import splice
from spamd.smtp.transparency import DataReader, stuffed
from tests.servers.client import on_the_wire


def noise(seed):
    chance = random.Random(seed)
    return bytes(chance.choices(b"\r\n\n..x", k=chance.randrange(40)))


@pytest.mark.parametrize("piece", [4, 5, 7, 1000])
def test_stuffing_in_pieces_equals_stuffing_line_by_line(monkeypatch, piece):
    monkeypatch.setattr(cutting, "PIECE_BYTES", piece)
    for seed in range(3000):
        message = noise(seed) + b"\n"
        for pieces in (in_pieces(message), splice(message, [], ())):
            assert b"".join(stuffed(pieces)) == on_the_wire(message)


def test_a_last_line_without_an_end_gets_one():
    assert list(stuffed([b"a"])) == [b"a\r\n.\r\n"]


def received(pieces):
    arrival = DataReader((message := bytearray()).extend)
    for n, piece in enumerate(pieces):
        if (after := arrival.feed(piece)) is not None:
            return message, b"".join([after, *pieces[n + 1 :]])
    return None


def test_what_was_stuffed_arrives_as_it_was():
    for seed in range(3000):
        message = noise(seed).replace(b"\n", b"\r\n") + b"\r\n"
        assert received([on_the_wire(message) + b"QUIT"]) == (message, b"QUIT")


def test_a_dot_goes_after_crlf_and_after_a_bare_line_feed_only_if_it_was_doubled():
    for seed in range(3000):
        sent = b"x" + noise(seed).replace(b"\r\n.\r\n", b"x") + b"x\r\n"
        expected = re.sub(rb"(?<=\r\n)\.|(?<=\n)\.(?=\.)", b"", sent)
        assert received([sent + b".\r\n"]) == (expected, b"")


def test_what_arrives_does_not_depend_on_where_the_cuts_are():
    for seed in range(3000):
        data = noise(seed) + b"\r\n.\r\n" + noise(-seed)
        whole = received([data])
        assert received([bytes([byte]) for byte in data]) == whole
        for cut in range(len(data)):
            assert received([data[:cut], data[cut:]]) == whole


@pytest.mark.parametrize(
    ("sent", "result"),
    [
        (b".\r\n", (b"", b"")),
        (b"ab\r\n.\r\n", (b"ab\r\n", b"")),
        (b"abc\r\n.\r\nx", (b"abc\r\n", b"x")),
        (b"\n.\r\n", None),
    ],
)
def test_only_a_dot_between_whole_line_ends_ends_a_message(sent, result):
    assert received([sent]) == result
