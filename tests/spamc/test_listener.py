import random
import re
import socket
import subprocess
import zlib
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from spamd.filter.stamp import read_stamp
from spamd.mail.message import Message
from spamd.settings.root import Settings
from spamd.spamc.listener import SpamcListener
from spamd.state.state import State
from spamd.store import journal
from spamd.verdict import Verdict
from tests import mailbag, needs
from tests.servers.client import crlf
from tests.servers.listening import Listening, connect
from tests.servers.proxying import disagreeing, is_spam, scanner, untagged

HAM, SPAM = mailbag.ham(1), mailbag.spam(1)


def judging(made, *address):
    return Listening(SpamcListener(SimpleNamespace(scanner=made, ready=True)), *address)


@pytest.fixture(scope="module")
def server():
    with judging(scanner()) as listening:
        yield listening


@contextmanager
def learning(folder):
    settings = Settings(state=str(folder), maildir=f"{folder}/{{user}}")
    with State.open(settings) as state, Listening(SpamcListener(state)) as listening:
        yield listening, lambda: [(it.user, it.kind, it.spam) for it in journal.find(state.database)]


def spamc(server, message, *flags):
    where = ["-d", "127.0.0.1", "-p", str(server.port)] if server.port else ["-U", server.address]
    command = [needs.program("spamc"), "-F", "/dev/null", "-s", "99000000", *where, *flags]
    done = subprocess.run(command, input=message, capture_output=True, timeout=60)
    return done.returncode, done.stdout


def exchange(server, request, half_close=True):
    with connect(server.address) as sock, sock.makefile("rb") as answer:
        sock.sendall(request)
        if half_close:
            sock.shutdown(socket.SHUT_WR)
        return answer.read()


def request(verb, message, *headers):
    return crlf("\n".join([verb, *headers, f"Content-length: {len(message)}\n\n"]).encode()) + message


@pytest.mark.parametrize("flags", [[], ["--headers"]])
@pytest.mark.parametrize(
    "message", [SPAM, crlf(SPAM), SPAM + b"More of it.\n" * 200_000], ids=["LF", "CRLF", "big"]
)
def test_spamc_gets_the_message_back_tagged(server, flags, message):
    status, tagged = spamc(server, message, "-x", *flags)
    assert (status, is_spam(tagged), untagged(tagged)) == (0, True, message)


@pytest.mark.parametrize(
    ("flag", "on_spam", "on_ham"),
    [
        ("-c", rb"\d+\.\d/5\.0\n", rb"-?\d+\.\d/5\.0\n"),
        ("-y", rb"3LM", rb"3LM"),
        (
            "-R",
            rb"\S+/5\.0\nYes, score=.*\n pts .*\n---.*\n.* 3LM .*\n",
            rb"\S+/5\.0\nNo, score=.*\n pts .*\n---.*\n.* 3LM .*\n",
        ),
        ("-r", rb"\S+/5\.0\nYes, score=.*\n pts .*\n---.*\n.* 3LM .*\n", rb""),
    ],
)
def test_spamc_checks_and_reports(server, flag, on_spam, on_ham):
    assert re.fullmatch(on_spam, spamc(server, SPAM, "-x", flag)[1])
    assert re.fullmatch(on_ham, spamc(server, HAM, "-x", flag)[1])


def test_spamc_tells_the_verdict_by_its_status_and_pings(server):
    assert [spamc(server, message, "-x", "-E")[0] for message in (HAM, SPAM)] == [0, 1]
    assert spamc(server, b"", "-K") == (0, b"SPAMD/1.5 0\n")


def test_the_user_gets_their_own_verdict_over_a_unix_socket(tmp_path_factory):
    with judging(disagreeing(), tmp_path_factory.mktemp("s") / "spamc") as server:
        assert [spamc(server, HAM, "-c", "-u", user)[0] for user in ("a", "B@t.test", "../b")] == [0, 1, 0]


def test_exim_gets_the_spam_line_right_after_the_status_and_a_report_with_the_stamp(server):
    spooled = b"From s@example.org Sat Jan  2 10:00:00 2027\nX-Envelope-From: <s@example.org>\n" + SPAM
    answer = exchange(server, request("REPORT SPAMC/1.2", spooled, "User: nobody"))
    found = re.fullmatch(
        rb"SPAMD/1\.1 0 EX_OK\r\nSpam: True ; ([\d.]+) / 5\.0\r\n\r\n(.*\n)(?:.+\n)+", answer
    )
    assert float(found[1]) >= 5
    assert read_stamp(server.scanner.key, Message(b"X-Spam-Status: " + found[2] + SPAM)).spam


def test_the_reports_table_adds_up_to_the_score_as_postal_reads_it():
    made, chance = scanner(), random.Random(1)

    async def verdicts(cases):
        reasons = [(chance.choice(["LIST", "my-rule.x", "OWN"]), chance.uniform(-20, 20)) for _ in range(4)]
        return [Verdict(chance.uniform(-120, 120), tuple(reasons[: chance.randrange(5)]))]

    made.filter.verdicts = verdicts
    with judging(made) as server:
        for _ in range(50):
            answer = exchange(server, request("REPORT SPAMC/1.2", HAM)).decode()
            rows = re.split(r"(?m)^---.*\n", answer)[-1].splitlines()
            points = [float(re.fullmatch(r"([- ]?[\d.]+)\s+\w+\s+.*", row)[1]) for row in rows]
            assert sum(points) == pytest.approx(float(re.search(r"; (\S+) /", answer)[1]))


def test_a_client_need_not_give_a_length_or_close_its_half(server):
    assert b"Spam: True" in exchange(server, b"CHECK SPAMC/1.5\n\n" + SPAM)
    assert b"Spam: True" in exchange(server, request("CHECK SPAMC/1.5", SPAM), half_close=False)
    assert exchange(server, b"PING SPAMC/1.2\r\n", half_close=False) == b"SPAMD/1.5 0 PONG\r\n"
    assert exchange(server, b"SKIP SPAMC/1.5\r\n\r\n", half_close=False) == b""


def test_an_old_client_gets_one_header_line(server):
    answer = exchange(server, request("PROCESS SPAMC/1.2", HAM))
    length, body = re.fullmatch(
        rb"SPAMD/1\.1 0 EX_OK\r\nContent-length: (\d+)\r\n\r\n(.*)", answer, re.S
    ).groups()
    assert (int(length), untagged(body)) == (len(body), HAM)


@pytest.mark.parametrize(
    "wrong",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nUser: " + b"x" * 66_000,
        request("PROCESS SPAMC/1.5", SPAM)[:-1],
        request("PROCESS SPAMC/1.5", SPAM, "Compress: zlib"),
        request("PROCESS SPAMC/1.5", zlib.compress(SPAM)[:-9], "Compress: zlib"),
        request("TELL SPAMC/1.5", SPAM, "Set: local"),
    ],
    ids=["verb", "length", "head", "cut short", "not zlib", "zlib cut short", "no class"],
)
def test_a_wrong_request_gets_an_error_and_no_part_of_a_message(server, wrong):
    assert re.fullmatch(rb"SPAMD/1\.0 76 .*\r\n", exchange(server, wrong))


def test_a_compressed_message_comes_back_plain(server):
    answer = exchange(server, request("PROCESS SPAMC/1.5", zlib.compress(SPAM), "Compress: zlib"))
    assert untagged(answer.partition(b"\r\n\r\n")[2]) == SPAM


def test_past_the_size_limit_a_message_is_judged_and_comes_back_whole():
    message = SPAM + b"\n" * 2**21
    with judging(scanner(network={"max_message_mb": 1})) as server:
        assert spamc(server, message, "-c")[0] == 1
        assert spamc(server, message) == (0, message)


def test_while_observing_no_client_is_given_a_score_to_act_on():
    with judging(scanner(mode="observe")) as server:
        assert spamc(server, SPAM, "-c") == (0, b"0.0/5.0\n")
        assert spamc(server, SPAM)[1].startswith(b"X-3LM-Status: Yes")


def test_when_judging_fails_the_message_comes_back_untagged(monkeypatch):
    with judging(scanner()) as server:
        monkeypatch.setattr(server.scanner.filter, "read_all", lambda _: 1 / 0)
        assert spamc(server, SPAM, "-x") == (0, SPAM)
        assert spamc(server, SPAM, "-E") == (0, SPAM)
        assert spamc(server, SPAM, "-x", "-c") == (0, b"0.0/5.0\n")
        server.listener.state.ready = False
        assert spamc(server, SPAM, "-x") == spamc(server, SPAM, "-E") == (0, SPAM)
        assert exchange(server, request("CHECK SPAMC/1.5", SPAM)).startswith(b"SPAMD/1.0 75 ")


def test_tell_is_a_correction_that_counts_once_and_can_be_reversed(tmp_path):
    with learning(tmp_path) as (server, journal):
        assert spamc(server, SPAM, "-c", "-u", "a")[0] == 0
        assert spamc(server, SPAM, "-L", "spam", "-u", "a") == (0, b"Message successfully un/learned\n")
        assert spamc(server, SPAM, "-L", "spam", "-u", "a") == (0, b"Message was already un/learned\n")
        assert spamc(server, SPAM, "-c", "-u", "a")[0] == 1
        spamc(server, SPAM, "-L", "ham", "-u", "a")
        spamc(server, SPAM, "-C", "report", "-u", "a")
        assert journal() == [("a", "correction", spam) for spam in (True, False, True)]


def test_tell_forgets_only_that_users_lesson_and_it_can_be_given_again(tmp_path):
    with learning(tmp_path) as (server, journal):
        spamc(server, SPAM, "-L", "spam", "-u", "a")
        assert b"already" in spamc(server, SPAM, "-L", "forget", "-u", "b")[1]
        assert b"successfully" in spamc(server, SPAM, "-L", "forget", "-u", "a")[1]
        assert (journal(), spamc(server, SPAM, "-c", "-u", "a")[0]) == ([], 0)
        assert b"successfully" in spamc(server, SPAM, "-L", "spam", "-u", "a")[1]


def test_a_tell_that_cannot_be_stored_is_a_temporary_failure(tmp_path):
    (tmp_path / "state").mkdir()
    with learning(tmp_path / "state") as (server, _):
        (tmp_path / "state").rmdir()
        (tmp_path / "state").touch()
        told = request("TELL SPAMC/1.5", SPAM, "Set: local", "Message-class: spam")
        assert exchange(server, told).startswith(b"SPAMD/1.0 75 ")
