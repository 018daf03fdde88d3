import random

import pytest

from spamd.envelope import Envelope
from spamd.mail.message import Message
from spamd.mail.received import Perimeter, network_of
from tests import mailbag
from tests.plugged import received

OUTSIDE, FORGED = "203.0.113.9", received("198.51.100.1")
PICKUP = "Received: by mx.t.test (Postfix, from userid 0) id 1A; Mon, 4 Jan 2027 10:00:00 +0000"


def origin(*headers, envelope=None, names=(), **perimeter):
    message = Message(mailbag.ham(1, headers=headers))
    message.envelope = envelope
    return Perimeter(**perimeter).origin(message, names)


@pytest.mark.parametrize(
    ("written", "client", "helo"),
    [
        ("from a.test (b.test [203.0.113.9]) by mx (Postfix) with ESMTP id 1", OUTSIDE, "a.test"),
        ("from [127.0.0.1] (unknown [203.0.113.9]) by mx with ESMTP", OUTSIDE, "[127.0.0.1]"),
        (
            "from a.test (b.test [IPv6:2001:DB8::1])\n\t(using TLS (a) [127.0.0.1]) by mx",
            "2001:db8::1",
            "a.test",
        ),
        ("from a.test (b.test [::ffff:203.0.113.9]:4000) by mx with ESMTP", OUTSIDE, "a.test"),
        (
            "from a.test ([127.0.0.1]@b.test [203.0.113.9] (may be forged)) by mx (8.18/8.18)",
            OUTSIDE,
            "a.test",
        ),
        ("from b.test ([203.0.113.9]:40 helo=a.test) by mx with esmtps (Exim 4.96)", OUTSIDE, "a.test"),
        ("from [203.0.113.9] (port=40 helo=[127.0.0.1]) by mx with esmtp", OUTSIDE, "[127.0.0.1]"),
        ("from unknown (HELO 127.0.0.1) (203.0.113.9) by mx with SMTP", OUTSIDE, "127.0.0.1"),
        ("from a.test (203.0.113.9) by mx (10.0.0.1) with Microsoft SMTP Server", OUTSIDE, "a.test"),
        ("from 203.0.113.9 (EHLO a.test) by 10.0.0.1 with SMTPs", OUTSIDE, "a.test"),
        (
            'from a.test (b [203.0.113.9]) by mx with ESMTP for <"x with ESMTPSA by y"@t.test>',
            OUTSIDE,
            "a.test",
        ),
        (
            'from [203.0.113.9] by mx with esmtp (envelope-from <"a) with esmtpsa ("@b>)',
            OUTSIDE,
            f"[{OUTSIDE}]",
        ),
        (
            'from a.test (b [203.0.113.9]) by mx with ESMTP for <"(Postfix, from userid 0)"@t.test>',
            OUTSIDE,
            "a.test",
        ),
        ("from a.test by mx with ESMTP", "", "a.test"),
    ],
)
def test_the_client_is_what_the_server_saw_and_not_what_the_client_said(written, client, helo):
    found = origin(f"Received: {written}; Mon, 4 Jan 2027 10:00:00 +0000", FORGED)
    assert (found.client, found.border.helo, found.ours) == (client, helo, False)


@pytest.mark.parametrize(
    "inside",
    [
        received("10.0.0.2", by="store.t.test", protocol="LMTP"),
        received("127.0.0.1"),
        received("192.0.2.25"),
        "Received: from imap.t.test [192.0.2.99] by pc with IMAP (fetchmail-6.4); Mon, 4 Jan 2027",
        "Received: by 2002:a05:6a10::1 with SMTP id x; Mon, 4 Jan 2027",
        PICKUP,
    ],
)
def test_our_own_hops_and_listed_relays_are_passed(inside):
    found = origin(inside, received(OUTSIDE), FORGED, relays=["192.0.2.0/24"])
    assert (found.client, found.ours) == (OUTSIDE, False)


@pytest.mark.parametrize(
    ("headers", "ours"),
    [
        ([received(OUTSIDE, protocol="ESMTPSA")], True),
        ([received("127.0.0.1", protocol="LMTP"), PICKUP], True),
        ([received("192.168.1.7")], True),
        ([received("192.168.2.7"), PICKUP], False),
        ([received("127.0.0.1", protocol="LMTP")], False),
        ([received("192.0.2.25")], False),
        ([received(OUTSIDE), received(OUTSIDE, protocol="ESMTPSA")], False),
        ([received(OUTSIDE), PICKUP], False),
        ([], False),
    ],
)
def test_mail_is_ours_only_from_a_login_or_an_own_host(headers, ours):
    assert origin(*headers, own=["192.168.1.0/24"], relays=["192.0.2.25"]).ours == ours


def test_the_envelopes_client_comes_before_any_field():
    forged = received(OUTSIDE, protocol="ESMTPSA")
    assert not origin(PICKUP, forged, envelope=Envelope("milter", OUTSIDE)).ours
    assert not origin(forged, envelope=Envelope("lmtp", "203.0.113.10")).ours
    assert (
        origin(PICKUP, FORGED, envelope=Envelope("milter", "192.0.2.25"), relays=["192.0.2.25"]).client
        == "198.51.100.1"
    )


def test_a_login_on_the_lmtp_hop_shows_in_the_servers_own_field():
    assert origin(received(OUTSIDE, protocol="ESMTPSA"), envelope=Envelope("lmtp", OUTSIDE)).ours


def test_a_greeting_passes_a_hop_only_between_two_named_hosts_and_with_no_relays_listed():
    chain = received("192.0.2.25", "edge.t.test"), received(OUTSIDE, by="edge.t.test")
    both = {"mx.t.test", "edge.t.test"}
    assert origin(*chain, names=both).client == OUTSIDE
    assert origin(*chain, names={"edge.t.test"}).client == "192.0.2.25"
    assert origin(*chain, names=both, relays=["192.0.2.26"]).client == "192.0.2.25"
    assert origin(received(OUTSIDE, "mx.t.test"), FORGED, names=both).client == OUTSIDE


def test_the_envelope_sender_is_read_only_above_the_border():
    assert origin("Return-Path: <a@a.test>", received(OUTSIDE)).mail_from == "a@a.test"
    assert origin(received(OUTSIDE), "Return-Path: <a@a.test>").mail_from is None
    exim = "Received: from [203.0.113.9] (helo=a) by mx with esmtp (Exim 4.96) (envelope-from <>) id 1"
    assert origin(exim).mail_from == ""


def test_a_route_is_a_public_clients_network():
    clients = (OUTSIDE, "2001:db8:1:2::9", "10.1.1.1", "")
    assert list(map(network_of, clients)) == ["203.0.113.0/24", "2001:db8:1:2::/64", "", ""]


def test_no_jumble_below_the_border_changes_the_origin_and_none_raises():
    chance = random.Random(1)
    pieces = [*"()[];é ", "from ", " by ", " with ", "esmtpsa", "lmtp", "127.0.0.1", "helo=", "\n\t", "for "]
    for _ in range(300):
        jumble = "Received: " + "".join(chance.choices(pieces, k=25))
        origin(jumble)
        found = origin(received(OUTSIDE), jumble)
        assert (found.client, found.ours) == (OUTSIDE, False)
