import asyncio
import logging
import random
import re
import smtplib
import socket
import time

import pytest

from spamd.envelope import Envelope
from spamd.mail.cutting import PIECE_BYTES
from spamd.smtp.transaction import Transaction
from spamd.smtp.transparency import DataReader
from tests import mailbag
from tests.running import eventually
from tests.servers.client import Client, crlf, on_the_wire
from tests.servers.proxying import is_spam, proxy, untagged
from tests.servers.sink import STALL, Sink

HEAD = b"Subject: x\r\n\r\n"


def test_mail_is_tagged_and_otherwise_unchanged():
    with proxy() as (client, sink, _):
        assert client.send(mailbag.ham(1)) + client.send(mailbag.spam(1)) == ["250", "250"]
    assert [is_spam(mail.message) for mail in sink.mail] == [False, True]
    assert [untagged(mail.message) for mail in sink.mail] == [crlf(mailbag.ham(1)), crlf(mailbag.spam(1))]


def test_our_verdict_alone_stands():
    with proxy() as (client, sink, _):
        client.send(mailbag.ham(1, headers=["X-Spam-Flag: YES", "X-Spam-Status: Yes"]))
    assert untagged(sink.mail[0].message) == crlf(mailbag.ham(1))


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b".\r\n",
        b"\r\n",
        HEAD + b".\r\n..\r\n.x\r\n",
        HEAD + b"\x00\x80\xff\rbare\r\r\n",
        HEAD + b"x" * 1000 + b"\r\n" + b"y" * 700_000 + b"\r\n",
        HEAD + b".\r\n" * 300_000,
    ],
    ids=["empty", "a dot", "a blank line", "dots", "binary", "long lines", "dots across pieces"],
)
def test_odd_content_passes_unchanged(message):
    with proxy() as (client, sink, _):
        assert client.send(message) == ["250"]
        assert client.say("NOOP").startswith("250")
    assert crlf(untagged(sink.mail[0].message)) == message


def test_a_message_of_50_mb_passes():
    message = HEAD + (b"QUJD" * 250 + b"\r\n") * 52_500
    with proxy() as (client, sink, _):
        client.begin()
        assert client.data(message + b".\r\n") == ["250"]
    assert sink.mail[0].message.endswith(message)


def test_a_client_that_is_faster_than_we_are_leaves_other_connections_their_turns(monkeypatch):
    feed, by_turn = DataReader.feed, [0]

    def slow_feed(arrival, data):
        by_turn[-1] += len(data)
        asyncio.get_running_loop().call_soon(by_turn.append, 0)
        time.sleep(0.003)
        return feed(arrival, data)

    monkeypatch.setattr(DataReader, "feed", slow_feed)
    with proxy() as (client, _, _):
        assert client.send(HEAD + (b"QUJD" * 250 + b"\r\n") * 10_000) == ["250"]
    assert PIECE_BYTES < max(by_turn) <= 5 * PIECE_BYTES


@pytest.mark.parametrize("false_end", [b"\n.\r\n", b"\n.\n", b"\r\n..\n"])
def test_a_second_message_cannot_be_smuggled_behind_a_bare_line_feed(false_end):
    hidden = b"MAIL FROM:<boss@t.test>\r\nRCPT TO:<b@t.test>\r\nDATA\r\nPay this\r\n"
    with proxy() as (client, sink, _):
        client.begin()
        assert client.data(HEAD + b"hello" + false_end + hidden + b".\r\n") == ["250"]
    assert [untagged(mail.message) for mail in sink.mail] == [HEAD + b"hello\r\n.\r\n" + hidden]


def test_smtplib_can_send_a_file_with_unix_line_ends():
    message = mailbag.compose(".one\n.\n..three") + b"end\r\n"
    with proxy() as (_, sink, listening), smtplib.SMTP(*listening.address, "client.test") as client:
        client.sendmail("s@example.org", ["a@t.test"], message)
    assert untagged(sink.mail[0].message) == crlf(message)


@pytest.mark.parametrize(
    "address",
    [
        "=?utf-8?q?a=0D=0ARSET?=@example.org",
        '"two words"@example.org',
        '"a>b\\"c"@example.org',
        "Mixed.Case+Ext@Example.ORG",
        "a@[192.0.2.1]",
        "a..b.@",
        "jörg@bücher.example",
        "latin\udce9@example.org",
        "postmaster",
    ],
)
def test_addresses_are_relayed_verbatim(address):
    with proxy() as (client, sink, _):
        assert client.send(mailbag.ham(1), address, sender=address) == ["250"]
    assert sink.mail[0].commands == [f"MAIL FROM:<{address}>", f"RCPT TO:<{address}>"]


def envelope_of(*commands):
    with proxy() as (client, _, listening):
        listening.scanner.observers.append((judged := []).append)
        assert {*client.codes(*commands, "RCPT TO:<A+x@t.test>"), *client.data(b".\r\n")} == {"250"}
        client.send(b"")
    assert judged[1].envelope == Envelope("smtp", mail_from="s@example.org", recipients=("a@t.test",))
    return judged[0].envelope


def test_the_client_is_the_one_that_xforward_names_for_that_transaction():
    xforward = ["XFORWARD NAME=[UNAVAILABLE] addr=IPV6:2001:DB8:0::1", "XFORWARD HELO=a+20b+2B%41 IDENT=4AB"]
    assert envelope_of(*xforward, "MAIL FROM:<>") == Envelope(
        "smtp", "2001:db8::1", "a b+%41", "", ("A+x@t.test",), "", "4AB"
    )


@pytest.mark.parametrize("unknown", ["[UNAVAILABLE]", "[tempunavail]", "unknown", "\udcff", ""])
def test_our_peer_is_never_taken_for_the_client(unknown):
    assert envelope_of(f"XFORWARD ADDR={unknown}", "MAIL FROM:<>").client == ""


def test_a_login_is_believed_unless_postfix_may_be_passing_on_a_strangers_line():
    assert envelope_of("MAIL FROM:<> auth=ada+2Bx@t.test").login == "ada+x@t.test"
    assert envelope_of("MAIL FROM:<> AUTH=<>").login == ""
    assert envelope_of("XFORWARD ADDR=192.0.2.1", "MAIL FROM:<> AUTH=ada@t.test").login == ""


def test_the_null_sender_and_addresses_without_brackets_are_taken():
    with proxy() as (client, sink, _):
        assert client.codes("mail from: <>", "rcpt to: a@t.test") == ["250", "250"]
        client.data(b".\r\n")
    assert sink.mail[0].commands == ["MAIL FROM:<>", "RCPT TO:<a@t.test>"]


@pytest.mark.parametrize("bad", ["<a\rRSET@x>", "<a\x00@x>", "<a@x> ENVID=\x1b", "<a@x", ""])
def test_control_characters_and_malformed_paths_are_refused(bad):
    with proxy() as (client, _, _):
        codes = client.codes(
            f"MAIL FROM:{bad}", "MAIL FROM:<>", f"RCPT TO:{bad}", "RSET", "XFORWARD HELO=a\rb"
        )
    assert codes == ["501", "250", "501", "250", "501"]


def test_commands_out_of_order_are_refused():
    with proxy() as (_, _, listening), Client(listening.address, hello=None) as client:
        commands = ["MAIL FROM:<>", "HELO x", "RCPT TO:<a@t.test>", "MAIL FROM:<>", "MAIL FROM:<>", "DATA"]
        assert client.codes(*commands, "LHLO x") == ["503", "250", "503", "250", "503", "503", "500"]


def test_lmtp_does_not_answer_to_ehlo():
    with proxy(lmtp=True) as (client, _, _):
        assert client.codes("EHLO x", "HELO x") == ["500", "500"]


def test_the_next_transaction_may_follow_the_final_dot_at_once():
    envelope = b"MAIL FROM:<>\r\nRCPT TO:<a@t.test>\r\nDATA\r\n"
    with proxy() as (client, sink, _):
        client.write(b"".join(envelope + on_the_wire(mailbag.ham(n)) for n in range(200)) + b"QUIT\r\n")
        assert [client.reply()[:3] for _ in range(802)] == ["250", "250", "354", "250"] * 200 + ["221", ""]
    assert [untagged(mail.message) for mail in sink.mail] == [crlf(mailbag.ham(n)) for n in range(200)]


def test_the_advertised_size_is_above_that_of_postfix_and_exim():
    with proxy() as (client, _, _):
        assert {"SIZE 104857600", "PIPELINING", "8BITMIME", "SMTPUTF8", "ENHANCEDSTATUSCODES"} <= set(
            client.extensions
        )


def test_only_what_is_past_the_advertised_size_is_refused():
    fits = b"x" * (2**20 - 2) + b"\r\n"
    with proxy(lmtp=True, network={"max_message_mb": 1}) as (client, sink, _):
        assert client.codes(f"MAIL FROM:<> size={2**20 + 1}") == ["552"]
        assert client.send(b"x" + fits, "a@t.test", "b@t.test") == ["552", "552"]
        assert client.send(fits) == ["250"]
    assert len(sink.mail) == 1


def test_recipients_past_the_limit_are_put_off():
    with proxy(network={"max_recipients": 2}) as (client, _, _):
        assert client.send(mailbag.ham(1), "a@t.test", "b@t.test", "c@t.test") == ["250", "250", "452"]


def test_when_judging_fails_the_message_passes_untagged(monkeypatch):
    with proxy() as (client, sink, listening):
        monkeypatch.setattr(listening.scanner.filter, "read_all", lambda _: 1 / 0)
        assert client.send(mailbag.spam(1)) == ["250"]
    assert sink.mail[0].message == crlf(mailbag.spam(1))


@pytest.mark.parametrize("step", ["add", "finish"])
def test_an_error_of_ours_defers_every_recipient(monkeypatch, step):
    monkeypatch.setattr(Transaction, step, lambda *_: 1 / 0)
    with proxy(lmtp=True) as (client, _, _):
        assert client.send(mailbag.ham(1), "a@t.test", "b@t.test") == ["451", "451"]


def test_a_client_that_vanishes_leaves_nothing_behind():
    with proxy() as (client, sink, _):
        client.begin()
        client.say("DATA")
        client.write(HEAD + b"half a mess")
        client.close()
        eventually(lambda: not sink.open)
    assert sink.mail == []


def test_a_connection_whose_client_left_while_it_waited_is_not_used_again():
    with proxy() as (client, sink, listening):
        sink.script = {"RCPT TO:<slow": STALL}
        client.write("MAIL FROM:<>\r\nRCPT TO:<slow@t.test>\r\n")
        client.close()
        with Client(listening.address) as second:
            assert second.send(mailbag.ham(1)) == ["250"]
        eventually(lambda: not sink.open)


def test_spam_is_refused_only_if_the_settings_say_so():
    with proxy(tagging={"refuse_above": 5.0}) as (client, sink, _):
        assert client.send(mailbag.spam(1)) + client.send(mailbag.ham(1)) == ["550", "250"]
    assert [is_spam(mail.message) for mail in sink.mail] == [False]


def test_observing_refuses_and_removes_nothing():
    message = mailbag.spam(1, headers=["X-Spam-Status: No"])
    with proxy(mode="observe", tagging={"refuse_above": 5.0, "subject_tag": "[SPAM]"}) as (client, sink, _):
        assert client.send(message) == ["250"]
    assert sink.mail[0].message.startswith(b"X-3LM-Status: Yes")
    assert sink.mail[0].message.endswith(crlf(message))


def test_a_connection_waits_for_no_name_lookup(monkeypatch):
    monkeypatch.delattr(socket, "getfqdn")
    with proxy() as (client, _, _):
        assert client.greeting.startswith(f"220 {socket.gethostname()} ESMTP")


def test_commands_are_not_logged(caplog):
    with caplog.at_level(logging.DEBUG), proxy() as (client, _, _):
        client.send(mailbag.ham(1), "private@t.test")
    assert "private" not in caplog.text


def test_garbled_commands_each_get_one_reply(caplog):
    chance = random.Random(1)
    bits = ["<", ">", '"', "\\", " ", "\r", "\0", "=", "SIZE=", "²", "9" * 900, "a@t.test", "<a@b>", "\udcff"]
    verbs = ["MAIL FROM:", "RCPT TO:", "XFORWARD ", "VRFY ", "RSET", "EHLO ", "MAIL FROM:<> ", "NOOP "]
    with proxy(Sink()) as (client, _, _):
        for _ in range(1500):
            command = chance.choice(verbs) + "".join(chance.choices(bits, k=chance.randrange(4)))
            if not command.startswith("RSET") or command == "RSET":
                reply = client.say(command)
                assert reply[:3] in ("250", "252", "500", "501", "503", "552"), repr(command)
                assert re.match(rf"{reply[:3]} {reply[0]}\.\d\.\d |250-", reply), repr(command)
        assert client.say("QUIT").startswith("221 2.0.0")
    assert not caplog.records
