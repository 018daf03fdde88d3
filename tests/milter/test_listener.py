"""The milter against a scripted MTA. tests/servers has it behind a real Postfix."""

import random
import socket
import struct
from contextlib import contextmanager, suppress

import pytest

from spamd.envelope import Envelope
from spamd.milter.listener import MilterListener
from spamd.milter.packets import packet
from tests import mailbag
from tests.servers.listening import Listening, connect
from tests.servers.proxying import disagreeing, scanner

NEW, OLD = struct.pack("!III", 6, 0x1FF, 0x1FFFFF), struct.pack("!III", 2, 0x3F, 0x7F)
HAM, SPAM = mailbag.ham(1), mailbag.spam(1)


def transaction(message, recipients=(b"a",), space=b" "):
    header, _, body = message.partition(b"\n\n")
    fields = [line.partition(b": ") for line in header.split(b"\n")]
    return [
        packet(b"M", b"<s@example.org>\0"),
        *(packet(b"R", b"<%s@t.test>\0NOTIFY=NEVER\0" % name) for name in recipients),
        *(packet(b"L", b"%s\0%s%s\0" % (name, space, value)) for name, _, value in fields),
        *(packet(b"B", body[start : start + 65535]) for start in range(0, len(body), 65535)),
        packet(b"E"),
    ]


class Mta:
    def __init__(self, sock):
        self.sock, self._file = sock, sock.makefile("rb")

    def reply(self):
        data = self._file.read(int.from_bytes(self._file.read(4)))
        return data[:1], data[1:]

    def ask(self, *packets):
        """The header changes as (code, index, name, value), and the final reply."""
        self.sock.sendall(b"".join(packets))
        changes = []
        while (reply := self.reply())[0] in (b"i", b"m"):
            changes.append((reply[0], int.from_bytes(reply[1][:4]), *reply[1][4:-1].split(b"\0")))
        return changes, b"".join(reply)

    def flags(self, *packets):
        return b"X-Spam-Flag" in [name for code, _, name, _ in self.ask(*packets)[0] if code == b"i"]


@contextmanager
def milter(made, offer=NEW):
    with Listening(MilterListener(made)) as listening, connect(listening.address) as sock:
        mta = Mta(sock)
        assert mta.ask(packet(b"O", offer))[1].startswith(b"O" + offer[:4])
        yield mta, listening
        sock.shutdown(socket.SHUT_RDWR)


def test_forged_fields_go_from_last_to_first_and_ours_go_on_top():
    forged = mailbag.ham(1, headers=["x-spam-flag: YES", "X-Spam-Flag: YES"])
    with milter(scanner()) as (mta, _):
        changes, final = mta.ask(*transaction(forged))
    assert [change[:3] for change in changes] == [
        (b"m", 2, b"X-Spam-Flag"),
        (b"m", 1, b"X-Spam-Flag"),
        (b"i", 0, b"X-Spam-Level"),
        (b"i", 0, b"X-Spam-Status"),
    ]
    assert (changes[0][3], changes[3][3][:4], final) == (b"", b" No,", b"c")


def test_an_old_mta_gets_a_reply_to_every_command_and_values_without_the_space():
    with milter(scanner(tagging={"subject_tag": "[SPAM]"}), OLD) as (mta, _):
        *commands, end = transaction(mailbag.spam(1, subject="Win"), space=b"")
        assert [mta.ask(command) for command in commands] == [([], b"c")] * len(commands)
        changes, _ = mta.ask(end)
    assert (changes[0], changes[-1]) == (
        (b"m", 1, b"Subject", b"[SPAM] Win"),
        (b"i", 0, b"X-Spam-Flag", b"YES"),
    )


def test_spam_without_a_subject_gets_the_tag_as_one():
    with milter(scanner(tagging={"subject_tag": "[SPAM]"})) as (mta, _):
        changes, _ = mta.ask(*transaction(SPAM.replace(b"Subject:", b"Comments:")))
    assert changes[0] == (b"i", 0, b"Subject", b" [SPAM]")


def test_spam_is_refused_if_the_settings_say_so():
    with milter(scanner(tagging={"refuse_above": 5.0})) as (mta, _):
        assert mta.ask(*transaction(SPAM))[1].startswith(b"y550 5.7.1 ")


def test_a_sole_recipient_gets_their_own_verdict_and_several_the_shared_one():
    with milter(disagreeing()) as (mta, _):
        assert mta.flags(*transaction(HAM, [b"b"]))
        assert not mta.flags(*transaction(HAM, [b"b", b"a"]))


@pytest.mark.parametrize(
    ("peer", "client"),
    [
        (b"4\0\x19192.0.2.7\0", "192.0.2.7"),
        (b"6\1\0IPv6:2001:DB8:0::7\0", "2001:db8::7"),
        (b"L\0\0/run/socket\0", ""),
        (b"U", ""),
    ],
)
def test_the_envelope_is_what_the_mta_told(peer, client):
    opening = [
        packet(b"C", b"host\0" + peer),
        packet(b"H", b"mx.example.org\0"),
        packet(b"D", b"M{i}\0004AB\0"),
    ]
    with milter(scanner()) as (mta, listening):
        listening.scanner.observers.append((judged := []).append)
        mta.ask(*opening, *transaction(HAM, [b"a", b"B"]))
    recipients = ("a@t.test", "B@t.test")
    assert judged[0].envelope == Envelope(
        "milter", client, "mx.example.org", "s@example.org", recipients, "", "4AB"
    )


def test_an_aborted_message_leaves_no_trace_on_the_next():
    with milter(scanner()) as (mta, _):
        assert not mta.flags(*transaction(SPAM)[:-1], packet(b"A"), *transaction(HAM))


def test_mail_from_a_user_who_has_logged_in_is_left_alone():
    with milter(scanner()) as (mta, _):
        assert mta.ask(packet(b"D", b"M{auth_authen}\0ada\0"), *transaction(SPAM)) == ([], b"c")
        assert mta.flags(packet(b"K"), *transaction(SPAM))


def test_past_the_size_limit_a_message_is_judged_on_what_was_read():
    with milter(scanner(network={"max_message_mb": 1})) as (mta, listening):
        sizes = []
        listening.scanner.observers.append(lambda judged: sizes.append(len(judged.document.message.raw)))
        assert mta.flags(*transaction(SPAM + b"\n" * 3_000_000))
    assert sizes[0] < 1_200_000


def test_a_forged_field_is_found_behind_a_hundred_thousand_others():
    message = mailbag.ham(1, headers=["A: b"] * 100_000 + ["X-Spam-Flag: YES"])
    with milter(scanner()) as (mta, _):
        assert mta.ask(*transaction(message))[0][0] == (b"m", 1, b"X-Spam-Flag", b"")
        assert mta.flags(*transaction(SPAM))


def test_the_answer_does_not_grow_with_a_header_past_the_limit():
    with milter(scanner()) as (mta, _):
        changes, final = mta.ask(*transaction(mailbag.ham(1, headers=["X-Spam-Flag: " + "x" * 1000] * 2000)))
    assert (500 < len(changes) < 530, final) == (True, b"c")


def test_a_long_field_is_read_whole_and_gets_one_reply():
    message = mailbag.ham(1, headers=["A: " + "b" * 2_000_000])
    with milter(scanner(), OLD) as (mta, listening):
        listening.scanner.observers.append((judged := []).append)
        assert {mta.ask(command)[1] for command in transaction(message, space=b"")} == {b"c"}
    assert judged[0].document.message.raw.endswith(message)


def test_a_stop_waits_for_the_open_message():
    with Listening(MilterListener(scanner())) as listening, connect(listening.address) as sock:
        mta = Mta(sock)
        *commands, end = transaction(SPAM)
        assert [mta.ask(command)[1] for command in commands] == [b"c"] * len(commands)
        stopped = listening.begin_to_stop()
        assert mta.flags(end)
        assert mta.reply() == (b"", b"")
        stopped.result(60)


@pytest.mark.parametrize("wrong", [b"EHLO client.test\r\n", bytes(4), packet(b"?"), packet(b"O", b"\0")])
def test_a_client_that_speaks_no_milter_is_dropped(wrong, caplog):
    with milter(scanner()) as (mta, _):
        assert mta.ask(wrong) == ([], b"")
    assert "milter: a request failed" in caplog.text


def test_garbled_packets_cause_no_error_of_ours(caplog):
    chance = random.Random(1)
    sound = [
        packet(b"O", NEW),
        packet(b"D", b"Cj\0mx\0_\0x [192.0.2.1]\0"),
        packet(b"H", b"x\0"),
        *transaction(SPAM),
    ]
    with Listening(MilterListener(scanner(tagging={"subject_tag": "[SPAM]"}))) as listening:
        for _ in range(400):
            packets = list(sound)
            for at in chance.sample(range(len(packets)), 3):
                data = bytes(chance.choices(b"\0\0\n\r:<%\xffSubject", k=chance.randrange(14)))
                garbled = packet(bytes([chance.choice(b"ABCDEHKLMNORTU")]), data)
                packets[at] = chance.choice([garbled, garbled, packets[at][:5] + data, b""])
            with connect(listening.address) as sock, suppress(OSError):
                sock.sendall(b"".join(packets))
                sock.shutdown(socket.SHUT_WR)
                while sock.recv(65536):
                    pass
    assert caplog.messages
    assert [line for line in caplog.messages if "Error" in line or "a request failed" not in line] == []


def test_fields_past_the_limit_are_skipped_and_the_body_is_still_read():
    made, judged = scanner(), []
    made.observers.append(judged.append)
    *header, body, end = transaction(SPAM)
    padding = b"".join(packet(b"L", b"a\0%s\0" % (b"b" * n)) for n in range(20)) * 25_000
    with milter(made) as (mta, _):
        assert mta.flags(*header, padding, body, end)
    message = judged[0].document.message
    assert len(message.raw) < len(padding) // 8
    assert message.raw.endswith(SPAM.partition(b"\n\n")[2])
