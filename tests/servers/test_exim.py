"""docs/setup-exim.md, with the real Exim in front of the real daemon."""

import re
from base64 import b64encode
from types import SimpleNamespace

import pytest

from spamd.mail.message import Message
from tests import mailbag
from tests.nameserver import Nameserver
from tests.running import Daemon, eventually
from tests.servers import manual
from tests.servers.client import Client, crlf
from tests.servers.listening import free_port
from tests.servers.private import DOMAIN, Exim, open_folder
from tests.servers.senders import BANK, STRANGER, ZONE, from_bank, from_colleague, results
from tests.servers.sink import Sink

DELIVERING, ASKING = ("exim", "Delivering through the filter"), ("exim", "Asking for a verdict")
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
AS_FOR_RSPAMD = """\
warn spam = nobody:true
     add_header = X-Result: $spam_action; $spam_score
"""


@pytest.fixture(scope="module")
def site():
    """One daemon has the settings of both set-ups."""
    with open_folder() as folder, Sink(True, address=folder / "lmtp") as dovecot, Nameserver(ZONE) as dns:
        (folder / "vmail").mkdir()
        places = {"/var/lib/spamd-3lm": folder / "state", "/var/vmail": folder / "vmail"}
        places |= {"/run/dovecot": folder, "10026": free_port(), "10783": free_port()}
        settings = manual.settings(*ASKING, places) | manual.settings(*DELIVERING, places)
        with Daemon(folder / "spamd", "--service", dns={"servers": [dns.address]}, **settings) as daemon:
            yield SimpleNamespace(folder=folder, dovecot=dovecot, places=places, daemon=daemon)


@pytest.fixture(scope="module")
def delivering(site):
    with Exim(site.folder / "delivering", manual.lines(*DELIVERING, "transports", site.places)) as exim:
        yield exim


def asking(site, name, main, acl):
    transport = f"spamd_3lm:\n  driver = lmtp\n  socket = {site.folder}/lmtp\n"
    (site.folder / "lmtp").chmod(0o666)
    return Exim(site.folder / name, transport, main, acl)


def through(site, exim, message, *users, source=STRANGER, login=False):
    """What each user's mailbox gets."""
    before, recipients = len(site.dovecot.mail), [f"{user}@{DOMAIN}" for user in users or "a"]
    with Client(exim.address, source=source) as client:
        if login:
            assert client.codes("AUTH PLAIN " + b64encode(b"\0b\0secret").decode()) == ["235"]
        assert set(client.send(message, *recipients, sender="news@bank.test")) == {"250"}
    eventually(lambda: len(site.dovecot.mail) == before + len(recipients), what=lambda: exim.log)
    return [mail.message for mail in site.dovecot.mail[before:]]


def test_ten_recipients_get_a_message_with_a_long_line_at_once_and_whole(site, delivering):
    message = mailbag.compose("x" * 5000 + "\n.\nGrüße")
    for stored in through(site, delivering, message, *"abcdefghij"):
        assert stored.endswith(crlf(message))
        assert b"X-Spam-Status: No" in stored


def test_behind_exim_a_sender_is_proven_and_a_forger_junked(site, delivering):
    [true] = through(site, delivering, from_bank(), source=BANK)
    [forged] = through(site, delivering, from_bank())
    assert (results(true)["dmarc"], results(forged)["dmarc"]) == ("pass", "fail")
    assert [b"X-Spam-Flag: YES" in it for it in (true, forged)] == [False, True]


@pytest.mark.parametrize("login", [True, False])
def test_a_colleague_who_logged_in_is_no_forger(site, delivering, login):
    [stored] = through(site, delivering, from_colleague(), login=login)
    assert (b"X-Spam-Flag: YES" not in stored) == login


def test_the_acl_tags_mail_with_our_verdict_alone(site):
    main, acl = (manual.lines(*ASKING, part, site.places) for part in ("main settings", "acl_check_data"))
    with asking(site, "asking", main, acl) as exim:
        [ham] = through(site, exim, b"X-Spam-Flag: YES\nX-Spam-Status: Yes\n" + from_bank(), source=BANK)
        [forged] = through(site, exim, from_bank())
        [own] = through(site, exim, mailbag.compose(GTUBE), source="127.0.0.1")
    [status] = re.findall(rb"(?m)^X-Spam-Status:.*(?:\n\s.*)*", ham)
    assert re.fullmatch(rb"X-Spam-Status: No, score=.* stamp=\S+\r", status, re.DOTALL)
    assert b"X-Spam-Flag" not in ham
    assert b"X-Spam-Flag: YES" in forged
    assert b"X-Spam" not in own


def test_an_acl_that_puts_the_whole_report_into_the_status_field_still_works(site):
    acl = "warn spam = nobody:true\n     add_header = :at_start:X-Spam-Status: $spam_report\n"
    with asking(site, "whole", manual.lines(*ASKING, "main settings", site.places), acl) as exim:
        [stored] = through(site, exim, message := mailbag.compose(GTUBE))
    assert stored.endswith(crlf(message))
    fields = Message(stored).fields
    assert [name for name, _ in fields[:2]] == [b"x-spam-status", b"received"]
    assert re.match(rb"\s*Yes, score=.*?stamp=s\.[0-9a-f.]+\s", fields[0][1], re.DOTALL)


def test_an_acl_that_was_written_for_rspamd_gets_its_action(site):
    main = manual.lines("rspamd", "Exim", "main settings", site.places)
    with asking(site, "rspamd", main, AS_FOR_RSPAMD) as exim:
        [true], [forged] = (through(site, exim, from_bank(), source=source) for source in (BANK, STRANGER))
    assert re.search(rb"X-Result: no action; -?\d", true)
    assert re.search(rb"X-Result: add header; \d", forged)
