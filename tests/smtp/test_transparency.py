import random

import pytest

from spamd.mail import cutting
from spamd.mail.cutting import cut_before, in_pieces
from spamd.mail.splice import splice
from spamd.smtp.transparency import stuffed, unstuff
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


def test_unstuffing_does_not_depend_on_where_the_cut_is():
    for seed in range(3000):
        data = noise(seed)
        for limit in range(2, len(data)):
            cut = cut_before(data, limit)
            assert unstuff(data[:cut]) + unstuff(data[cut:]) == unstuff(data)
