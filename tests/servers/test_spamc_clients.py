"""The settings of docs/setup-spamassassin.md, under the real daemon."""

import subprocess

import pytest

from tests import mailbag, needs
from tests.nameserver import Nameserver
from tests.running import ANY_PORT, Daemon, eventually
from tests.servers import manual
from tests.servers.proxying import is_spam

SPAM = mailbag.spam(1)


@pytest.fixture
def places(tmp_path):
    (tmp_path / "vmail").mkdir()
    return {"/var/lib/spamd-3lm": tmp_path / "state", "/var/vmail": tmp_path / "vmail"}


def test_in_spamassassins_place_spamc_teaches_and_spam_is_filed_except_for_pop3_users(tmp_path, places):
    def spamc(*flags):
        command = [needs.program("spamc"), "-x", "-d", "127.0.0.1", "-p", str(daemon.port("spamc")), *flags]
        return subprocess.check_output(command, input=SPAM, timeout=60)

    boxes = {user: tmp_path / f"vmail/example.org/{user}/Maildir" for user in ("pop", "a")}
    for box in boxes.values():
        for part in ("new", "cur", "tmp", ".Junk/new", ".Junk/cur", ".Junk/tmp"):
            (box / part).mkdir(parents=True)
    settings = manual.settings("spamassassin", "Take its place", places)
    with (
        Nameserver() as dns,
        Daemon(tmp_path, "--service", spamc=ANY_PORT, dns={"servers": [dns.address]}, **settings) as daemon,
    ):
        for user, box in boxes.items():
            spamc("-u", f"{user}@example.org", "-L", "spam")
            (box / "tmp/1").write_bytes(spamc("-u", f"{user}@example.org"))
            (box / "tmp/1").rename(box / "new/1")
        eventually(lambda: daemon.inbox(".Junk", boxes["a"]), what=lambda: daemon.log)
    assert [is_spam(file.read_bytes()) for file in daemon.inbox("", boxes["pop"])] == [True]
