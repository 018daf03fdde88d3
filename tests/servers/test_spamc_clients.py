"""The settings of docs/setup-exim.md and docs/setup-spamassassin.md, under the real daemon.

Exim cannot be installed beside Postfix, so its side of each exchange is played by the test.
"""

import re
import socket
import subprocess

import pytest

from tests import mailbag, needs
from tests.running import ANY_PORT, Daemon, eventually
from tests.servers import manual
from tests.servers.client import Client
from tests.servers.listening import connect, free_port
from tests.servers.proxying import is_spam
from tests.servers.sink import Sink

SPAM = mailbag.spam(1)


@pytest.fixture
def places(tmp_path):
    (tmp_path / "vmail").mkdir()
    folders = {"/var/lib/spamd-3lm": tmp_path / "state", "/var/vmail": tmp_path / "vmail"}
    return folders | {"10026": free_port(), "10783": free_port()}


def test_exims_transport_leads_to_the_proxy(tmp_path, tmp_path_factory, places):
    page = ("exim", "Delivering through the filter")
    places["/run/dovecot"] = run = tmp_path_factory.mktemp("s")
    host, port = re.findall(r"(?:hosts|port) = (\S+)", manual.lines(*page, "transports", places))
    with (
        Sink(lmtp=True, address=run / "lmtp") as dovecot,
        Daemon(tmp_path, "--service", **manual.settings(*page, places)),
        Client((host, int(port)), "LHLO") as exim,
    ):
        assert exim.send(SPAM, "a@example.org", "b@example.org") == ["250", "250"]
    assert [is_spam(mail.message) for mail in dovecot.mail] == [False, False]


def test_exims_acl_gets_a_report_that_makes_a_status_field(tmp_path, places):
    page = ("exim", "Asking for a verdict")
    host, port = manual.lines(*page, "main settings", places).split()[2:]
    user, field = re.search(r"(\w+):true\s.*start:(.*)", manual.lines(*page, "acl_check_data", {})).groups()
    with Daemon(tmp_path, "--service", **manual.settings(*page, places)), connect((host, int(port))) as exim:
        exim.sendall(
            f"REPORT SPAMC/1.2\r\nUser: {user}\r\nContent-length: {len(SPAM)}\r\n\r\n".encode() + SPAM
        )
        exim.shutdown(socket.SHUT_WR)
        with exim.makefile() as answer:
            report = answer.read().partition("\n\n")[2]
    assert field.replace("$spam_report", report).startswith("X-Spam-Status: No, score=")


def test_in_spamassassins_place_spamc_teaches_and_spam_is_filed_except_for_pop3_users(tmp_path, places):
    def spamc(*flags):
        command = [needs.program("spamc"), "-x", "-d", "127.0.0.1", "-p", str(daemon.port("spamc")), *flags]
        return subprocess.check_output(command, input=SPAM, timeout=60)

    boxes = {user: tmp_path / f"vmail/example.org/{user}/Maildir" for user in ("pop", "a")}
    for box in boxes.values():
        for part in ("new", "cur", "tmp", ".Junk/new", ".Junk/cur", ".Junk/tmp"):
            (box / part).mkdir(parents=True)
    settings = manual.settings("spamassassin", "Take its place", places)
    with Daemon(tmp_path, "--service", spamc=ANY_PORT, **settings) as daemon:
        for user, box in boxes.items():
            spamc("-u", f"{user}@example.org", "-L", "spam")
            (box / "tmp/1").write_bytes(spamc("-u", f"{user}@example.org"))
            (box / "tmp/1").rename(box / "new/1")
        eventually(lambda: daemon.inbox(".Junk", boxes["a"]), what=lambda: daemon.log)
    assert [is_spam(file.read_bytes()) for file in daemon.inbox("", boxes["pop"])] == [True]
