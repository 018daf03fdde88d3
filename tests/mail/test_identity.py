import gzip
from compression import zstd

import pytest

from spamd.envelope import Envelope
from spamd.filter.filter import Filter
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail, Scanner
from spamd.mail.compression import decompress
from spamd.mail.digests import IDENTITY_BYTES
from spamd.mail.identity import delivery, identity
from spamd.mail.message import Message
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from spamd.verdict import Verdict
from tests import mailbag


@pytest.mark.parametrize("lines", [1, 1000, 50_000])
def test_identity_outlasts_delivery(lines):
    sent = mailbag.compose("a NUL \0 and a line that is folded later\n" * lines).replace(b"\n", b"\r\n")
    stored = sent.replace(b"\r\n", b"\n").replace(b"\0", b"\x80").replace(b" folded", b"\n folded")
    stored = b"Return-Path: <a@example.org>\nReceived: by mx\nX-TUID: abc\n" + stored
    assert identity(Message(sent)) == identity(Message(stored)) == identity(Message(stored[:IDENTITY_BYTES]))


@pytest.mark.parametrize(
    "subject",
    [
        b"Subject: Offer\n",
        b"Subject: =?utf-8?q?caf=C3=A9?=\n",
        b"Subject: [Spam?] Offer\n",
        b"Subject:\n on\n",
        b"",
    ],
)
def test_identity_outlasts_our_subject_tag_even_if_the_message_is_judged_again(subject):
    scanner = Scanner(Filter(validate({"tagging": {"subject_tag": "[Spam?]"}}, Settings)), b"key")
    scanner.filter.classifier.judge = lambda *_: Verdict(9.0)
    raw = b"From: a@example.org\n%s\nText\n" % subject
    tagged = raw
    for _ in range(2):
        [[action]] = complete(scanner.judge([Mail(Message(tagged), Envelope("filter"), [None])]))
        tagged = action.apply(tagged)
        assert tagged.count(b"[Spam?]") == 1
        assert identity(Message(tagged)) == identity(Message(raw))


def test_a_reused_message_id_is_another_message():
    assert identity(Message(mailbag.compose("one"))) != identity(Message(mailbag.compose("two")))


def test_a_second_delivery_is_told_from_the_first():
    first, second = (Message(b"Received: by mx id %d\n" % n + mailbag.ham(1)) for n in (1, 2))
    assert identity(first) == identity(second)
    assert delivery(first) != delivery(second)


def test_a_copy_sent_anew_is_another_message():
    first, second = (Message(mailbag.spam(1, serial=n)) for n in (1, 2))
    assert identity(first) != identity(second)


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_decompression_stops_at_its_limit(compress):
    assert decompress(compress(mailbag.ham(1))) == mailbag.ham(1)
    assert decompress(compress(bytes(10_000_000)), 1000) == bytes(1000)
