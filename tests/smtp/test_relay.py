import logging
import random
import threading
import time

import pytest
from msgspec.structs import replace

from spamd import troubles
from spamd.errors import SpamdError
from spamd.settings.network import Network, NextHop, next_hop
from spamd.smtp import relay, transaction
from spamd.smtp.listener import SmtpListener
from tests import mailbag
from tests.running import eventually
from tests.servers.client import Client, crlf, on_the_wire
from tests.servers.listening import Listening, bound
from tests.servers.proxying import disagreeing, is_spam, proxy, scanner, untagged
from tests.servers.sink import HANG_UP, STALL, Sink

HAM = mailbag.ham(1)
A, B, C = "a@t.test", "b@t.test", "c@t.test"
ENVELOPE = [
    "XFORWARD NAME=mx.example.org ADDR=192.0.2.1 PORT=4711",
    "XFORWARD HELO=mx PROTO=ESMTP",
    "MAIL FROM:<s@example.org> SIZE=300 BODY=8BITMIME SMTPUTF8 RET=HDRS ENVID=MixedCase AUTH=<>",
    f"RCPT TO:<{A}> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;{'Long' * 150}@t.test",
]


def test_parameters_and_xforward_are_passed_on_as_written():
    with proxy() as (client, sink, _):
        assert "DSN" in client.extensions
        assert client.codes(*ENVELOPE) + client.data(on_the_wire(HAM)) + client.send(HAM) == ["250"] * 6
    assert sink.mail[0].commands == [
        "XFORWARD NAME=mx.example.org ADDR=192.0.2.1",
        "XFORWARD HELO=mx",
        ENVELOPE[2].removesuffix(" AUTH=<>"),
        ENVELOPE[3],
    ]
    assert sink.mail[1].commands == ["MAIL FROM:<s@example.org>", f"RCPT TO:<{A}>"]


def test_what_the_next_hop_does_not_advertise_is_taken_but_left_out():
    with proxy(Sink(extensions=["8BITMIME"])) as (client, sink, _):
        assert "DSN" not in client.extensions
        assert client.codes(*ENVELOPE) + client.data(on_the_wire(HAM)) == ["250"] * 5
    assert sink.mail[0].commands == ["MAIL FROM:<s@example.org> BODY=8BITMIME", f"RCPT TO:<{A}>"]


@pytest.mark.parametrize("lmtp_out", [False, True])
@pytest.mark.parametrize("lmtp_in", [False, True])
def test_each_protocol_leads_to_each_over_unix_sockets(tmp_path_factory, lmtp_in, lmtp_out):
    folder = tmp_path_factory.mktemp("s")
    with (
        Sink(lmtp_out, address=folder / "out") as sink,
        Listening(SmtpListener(scanner(relay=sink.url), lmtp_in), folder / "in") as listening,
        Client(listening.address, "LHLO" if lmtp_in else "EHLO") as client,
    ):
        assert client.send(HAM) == ["250"]
    assert untagged(sink.mail[0].message) == crlf(HAM)


def test_the_connection_is_kept_while_mail_comes_and_closed_after():
    with proxy() as (client, sink, _):
        assert [client.send(HAM) for _ in range(20)] == [["250"]] * 20
        assert sink.connections < 5
        eventually(lambda: not sink.open)


def test_a_refused_recipient_is_refused_to_the_client_in_the_same_words():
    with proxy() as (client, sink, _):
        sink.script = {f"RCPT TO:<{A}": "550-5.1.1 Nobody\r\n550 here", f"RCPT TO:<{B}": "450 Later"}
        client.say("MAIL FROM:<>")
        replies = [client.say(f"RCPT TO:<{each}>") for each in (A, B, C)]
        assert replies == ["550 5.1.1 Nobody here", "450 4.0.0 Later", "250 2.0.0 Ok"]
        assert client.data(on_the_wire(HAM)) == ["250"]
    assert [mail.recipients for mail in sink.mail] == [[C]]


def test_data_sent_ahead_for_a_refused_recipient_delivers_nothing_and_spoils_no_later_one():
    with proxy() as (client, sink, _):
        sink.script = {f"RCPT TO:<{A}": "550 Nobody"}
        assert client.codes("MAIL FROM:<>", f"RCPT TO:<{A}>", "DATA", f"RCPT TO:<{B}>") == [
            "250",
            "550",
            "503",
            "250",
        ]
        assert client.data(on_the_wire(HAM)) == ["250"]
    assert [(mail.recipients, untagged(mail.message)) for mail in sink.mail] == [([B], crlf(HAM))]


def test_garbled_replies_never_acknowledge_what_was_not_taken(caplog):
    chance = random.Random(1)
    bits = ["250", "354", "451", "-", " ", "\r", "\n", "\r\n", "x", "\x00", "é"]
    with proxy(network={"relay_seconds": 0.02}) as (client, sink, _):
        for _ in range(150):
            garbled = "".join(chance.choices(bits, k=chance.randint(1, 5)))
            sink.script = {chance.choice(["MAIL", "RCPT", "DATA"]): garbled, ".": "452 Full"}
            assert client.send(HAM)[0][0] == "4" or garbled.count("250") > 1, repr(garbled)
    assert "after an error" not in caplog.text


@pytest.mark.parametrize("event", ["MAIL", "DATA", "."])
@pytest.mark.parametrize("reply", ["554 No", "452 Full"])
def test_a_refusal_of_the_sender_or_the_message_reaches_every_recipient(event, reply):
    with proxy(lmtp=True) as (client, sink, _):
        sink.script = {event: reply}
        assert client.send(HAM, A, B) == [reply[:3]] * 2


@pytest.mark.parametrize("event", ["greeting", "EHLO", "MAIL", "RCPT", "DATA", "."])
@pytest.mark.parametrize("fault", [HANG_UP, STALL, "421 Closing", "530 Log in", "nonsense", "25"])
def test_a_failing_next_hop_defers_mail_until_it_recovers(event, fault):
    sink = Sink()
    sink.script = {event: fault}
    with proxy(sink, network={"relay_seconds": 0.05 if fault == STALL else 60}) as (client, _, _):
        assert client.send(HAM) == ["451"]
        assert sink.mail == []
        assert sink.url in troubles.current()["relay"]
        sink.script = {}
        eventually(lambda: client.send(HAM) == ["250"])
        assert "relay" not in troubles.current()


@pytest.mark.parametrize("script", [{"greeting": "554 Go away"}, {"DATA": "250 Ok"}, {".": "354 More"}])
def test_a_reply_that_makes_no_sense_neither_bounces_nor_acknowledges(script):
    sink = Sink()
    sink.script = script
    with proxy(sink) as (client, _, _):
        assert client.send(HAM) == ["451"]


def test_a_surplus_reply_is_never_taken_for_the_next_messages():
    with proxy() as (client, sink, _):
        sink.script = {".": "250 Taken\r\n250 Surplus"}
        assert client.send(HAM) == ["250"]
        sink.script = {".": "452 Full"}
        assert client.send(HAM) == ["452"]


def test_an_outage_and_its_end_are_logged_once_each(caplog):
    with caplog.at_level(logging.INFO), proxy() as (client, sink, _):
        sink.go_down()
        assert [client.send(HAM) for _ in range(5)] == [["451"]] * 5
        sink.come_up()
        assert [client.send(HAM) for _ in range(5)] == [["250"]] * 5
    assert caplog.messages == [
        f"mail is deferred, since the next hop {sink.url} fails: Connection refused",
        f"the next hop {sink.url} takes mail again",
    ]


def test_an_outage_is_a_trouble_until_the_next_hop_is_back_even_if_no_mail_comes(monkeypatch):
    monkeypatch.setattr(relay, "PROBE_SECONDS", 0.01)
    with proxy() as (client, sink, _):
        sink.go_down()
        assert client.send(HAM) == ["451"]
        assert troubles.current()["relay"].endswith(f"{sink.url} fails: Connection refused")
        sink.come_up()
        eventually(lambda: "relay" not in troubles.current())


def test_a_next_hop_that_hung_up_on_a_slow_client_is_called_again():
    with proxy() as (client, sink, _):
        client.begin(A, B)
        sink.go_down()
        sink.come_up()
        time.sleep(0.1)
        assert client.data(on_the_wire(HAM)) == ["250"]
    assert [mail.recipients for mail in sink.mail] == [[A, B]]


def test_nobody_gets_the_message_if_an_accepted_recipient_is_refused_on_the_second_call():
    with proxy() as (client, sink, _):
        client.begin(A, B)
        sink.go_down()
        sink.come_up()
        sink.script = {f"RCPT TO:<{B}": "550 Gone"}
        assert client.data(on_the_wire(HAM)) == ["451"]
    assert sink.mail == []


@pytest.mark.parametrize(("fault", "codes"), [("552 Over quota", "250 552 250"), (HANG_UP, "250 451 451")])
def test_lmtp_gives_each_recipient_its_own_reply(fault, codes):
    with proxy(Sink(lmtp=True), lmtp=True) as (client, sink, _):
        sink.script = {f".{B}": fault}
        assert client.send(HAM, A, B, C) == codes.split()
        assert client.say("NOOP") == "250 2.0.0 OK"
    assert len(sink.mail) == codes.count("250")


def test_a_slow_mailbox_keeps_no_earlier_recipients_reply_from_the_client():
    with proxy(Sink(lmtp=True), lmtp=True) as (client, sink, _):
        heard = threading.Event()
        sink.script = {f".{B}": lambda: heard.wait(60) and ""}
        client.begin(A, B, C)
        assert client.data(on_the_wire(HAM)) == ["250"]
        assert len(sink.mail) == 1
        heard.set()
        assert [client.reply()[:3] for _ in (B, C)] == ["250", "250"]


def test_each_delivery_has_a_deadline_of_its_own_which_outlasts_the_idle_limit(monkeypatch):
    assert relay.DELIVERY_FACTOR * Network().relay_seconds == 600
    monkeypatch.setattr(relay, "DELIVERY_FACTOR", 2)
    everyone = [f"u{n}@t.test" for n in range(6)]
    with proxy(Sink(lmtp=True), lmtp=True, network={"relay_seconds": 1, "idle_seconds": 2}) as (
        client,
        sink,
        _,
    ):
        sink.script = {".u5": STALL, ".u0": lambda: time.sleep(1.3), ".": lambda: time.sleep(0.3)}
        assert client.send(HAM, *everyone) == ["250"] * 5 + ["451"]


def test_one_smtp_reply_never_covers_two_lmtp_deliveries():
    with proxy(Sink(lmtp=True)) as (client, sink, _):
        assert client.send(HAM, A, B) == ["250", "452"]
    assert [mail.recipients for mail in sink.mail] == [[A]]


@pytest.mark.parametrize("lmtp_out", [False, True])
def test_over_lmtp_each_recipient_gets_their_own_verdict(lmtp_out):
    with proxy(Sink(lmtp_out), lmtp=True, make=disagreeing) as (client, sink, _):
        assert client.send(HAM, A, "B+news@t.test", C) == ["250"] * 3
    verdicts = sorted((each, is_spam(mail.message)) for mail in sink.mail for each in mail.recipients)
    assert verdicts == [("B+news@t.test", True), (A, False), (C, False)]


def test_one_copy_for_several_gets_the_shared_verdict_and_a_sole_recipient_their_own():
    with proxy(make=disagreeing) as (client, sink, _):
        assert client.send(HAM, B, A) + client.send(HAM, B) == ["250"] * 3
    assert [(mail.recipients, is_spam(mail.message)) for mail in sink.mail] == [([B, A], False), ([B], True)]


def test_a_relay_that_is_ourselves_defers_and_says_why(caplog):
    sock = bound()
    looped = scanner(relay=f"smtp://127.0.0.1:{sock.getsockname()[1]}")
    with Listening(SmtpListener(looped), sock=sock) as listening, Client(listening.address) as client:
        assert client.send(HAM) == ["451"]
    assert "loops back to this filter" in caplog.text


def test_mail_that_keeps_coming_back_is_deferred_but_passes_when_retried(monkeypatch):
    with proxy() as (client, sink, _):
        message, passes = HAM, 0
        while client.send(message) == ["250"] and passes < 50:
            message, passes = b"Received: by mx.t.test\r\n" + sink.mail[-1].message, passes + 1
        assert 10 < passes < 20
        assert client.send(message) == ["451"]
        monkeypatch.setattr(transaction, "LOOP_SECONDS", 0)
        assert client.send(message) == ["250"]


def test_new_connections_follow_a_reload_unless_it_is_wrong():
    with proxy() as (_, first, listening), Sink() as second:
        filter = listening.scanner.filter
        for url in (second.url, "http://wrong"):
            filter.settings = replace(filter.settings, relay=url)
            with Client(listening.address) as client:
                assert client.send(HAM) == ["250"]
    assert (len(first.mail), len(second.mail)) == (0, 2)


@pytest.mark.parametrize(
    ("url", "hop"),
    [
        ("SMTP://Mail.example.org/", NextHop(False, "mail.example.org", 25, "")),
        ("lmtp://[::1]:2024", NextHop(True, "::1", 2024, "")),
        ("lmtp:///run/dovecot/lmtp", NextHop(True, "localhost", 24, "/run/dovecot/lmtp")),
    ],
)
def test_relay_urls(url, hop):
    assert next_hop(url) == hop


@pytest.mark.parametrize("url", ["localhost:25", "smtp://", "smtp://h:x", "lmtp://run/lmtp", "smtp://u:p@h"])
def test_a_wrong_relay_url_is_named(url):
    with pytest.raises(SpamdError, match='setting "relay" cannot be'):
        next_hop(url)
