import asyncio
import random
import zlib
from contextlib import suppress

import pytest

from spamd.network.connection import ProtocolError
from spamd.network.spool import Spool
from spamd.settings.network import Network
from spamd.settings.root import Settings
from spamd.spamc.protocol import Request

BODY = b"Subject: x\r\n\r\nHello\r\n"
PLAIN = b"PROCESS SPAMC/1.5\r\nUser: a\r\ncontent-LENGTH: %d\r\n\r\n%s" % (len(BODY), BODY)
PACKED = b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(BODY)


def message_of(request):
    with request.spool:
        return asyncio.run(request.message())


def read(data, chance):
    request, start = Request(Spool(Settings(network=Network(max_message_mb=1)))), 0
    while True:
        end = start + chance.randint(1, 20)
        if request.feed(data[start:end], ended=start >= len(data)):
            return request
        assert start < len(data), "the stream has ended, and the request waits on"
        start = end


def test_a_request_reads_the_same_however_it_is_cut():
    for seed in range(200):
        plain, packed = read(PLAIN, random.Random(seed)), read(PACKED, random.Random(seed))
        assert (plain.verb, plain.version, plain.headers["user"]) == ("PROCESS", 1.5, "a")
        assert message_of(plain) == message_of(packed) == BODY


@pytest.mark.parametrize(
    ("top", "sender", "recipients"),
    [
        (b"From s@x Sat\nX-Envelope-From: <s@x>\nX-Envelope-To: a@t,\n b@t\n", "s@x", ("a@t", "b@t")),
        (b"X-Envelope-From: <>\r\nX-Envelope-To: <a@t>\r\n", "", ("a@t",)),
        (b"Received: by mx\nX-Envelope-From: <forged@x>\n", None, ("user@t",)),
    ],
)
def test_the_envelope_is_read_only_from_the_very_top(top, sender, recipients):
    envelope = read(b"CHECK SPAMC/1.5\nUser: user@t\n\n", random.Random(0)).envelope(top + BODY)
    assert (envelope.mail_from, envelope.recipients, envelope.client) == (sender, recipients, "")


def test_a_compression_bomb_is_read_only_up_to_the_limit():
    request = read(b"CHECK SPAMC/1.5\nCompress: zlib\n\n" + zlib.compress(bytes(5_000_000)), random.Random(0))
    assert (len(message_of(request)), request.whole) == (2**20, False)


def test_a_garbled_request_is_read_or_refused_and_nothing_else():
    chance = random.Random(1)
    junk = [b"", b"\n", b"\r", b"\0", b"\xff", b":", b"-", "²".encode(), "٣".encode(), b"9" * 5000]
    read_whole = 0
    for _ in range(2000):
        data = bytearray(chance.choice([PLAIN, PACKED]))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(4)] = chance.choice(junk)
        with suppress(ProtocolError):
            assert len(message_of(read(bytes(data), chance))) <= 2**20
            read_whole += 1
    assert 100 < read_whole < 1900
