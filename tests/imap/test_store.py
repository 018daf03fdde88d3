"""What is particular to IMAP: folders' roles, UIDs, the ways to move, and servers that fail."""

import base64
import random
import re
import time

import pytest

from spamd import troubles
from spamd.errors import SpamdError
from spamd.imap import monitor, push
from spamd.imap.connection import Connection
from spamd.imap.store import ImapStore
from spamd.lesson import Kind
from spamd.mail.identity import delivery
from spamd.mail.message import Message
from spamd.mailstore.roles import Role, Roles
from spamd.settings.folders import Folders
from spamd.settings.imap import Imap
from spamd.state.messages import fetch_message
from tests.imap.client import ImapClient, ImapMail
from tests.imap.servers import ImapDovecot, Tap
from tests.mailbag import ham, spam
from tests.servers.private import open_folder
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM, until

ROLES = Roles(Folders())
PROVIDER = r"""
namespace inbox {
  mailbox "Odd/Unwanted" {
    special_use = \Junk
  }
  mailbox Odd/Everything {
    special_use = \All
  }
  mailbox Odd/Starred {
    special_use = \Flagged
  }
  mailbox Spam {
    special_use = \Trash
  }
}
namespace {
  type = public
  prefix = Public/
  separator = /
  location = mdbox:~/public
}
"""


@pytest.fixture
def tap(mail, rig):
    with Tap(mail.server) as tap:
        mail.entry["url"] = tap.url
        yield tap
        tap.flowing.set()
        rig.stop()


@pytest.fixture(scope="module")
def provider():
    with open_folder() as folder, ImapDovecot(folder, more=PROVIDER) as server:
        yield server


def opened(mail):
    return ImapStore(Imap(**mail.entry), ["ada"]).open("ada", ROLES)


def contents(client, folder=""):
    return [stored.read_bytes() for stored in client.files(folder)]


def test_roles_come_from_special_use_and_then_from_names(provider):
    expected = {
        "Odd/Unwanted": Role.JUNK,
        "Odd/Unwanted/2026": Role.JUNK,
        "Spam": Role.TRASH,
        "Courrier indésirable": Role.JUNK,
        "Archive/2026": Role.ARCHIVE,
        'a[b "c" \\d': Role.OTHER,
        "123": Role.OTHER,
        "NIL": Role.OTHER,
        "Public/Team": Role.OTHER,
    }
    imap = (mail := ImapMail(provider)).client("ada", ()).imap
    for name in (*expected, "Odd/Everything", "Odd/Starred", "Public/Junk", "Public/Unsubscribed"):
        imap.create_folder(name)
    for name in ("Public/Team", "Public/Junk"):
        imap.subscribe_folder(name)
    with opened(mail) as box:
        roles = {name.replace("&AOk-", "é"): folder.role for name, folder in box.folders().items()}
        assert roles == expected | {"INBOX": Role.INBOX}
        assert box.junk(create=True) == "Odd/Unwanted"


def test_a_copy_in_all_mail_is_no_rescue(rig, provider):
    rig.mail = mail = ImapMail(provider)
    ada = rig.client(folders=[".Odd.Unwanted", ".Odd.Everything"])
    junked = ada.append(rig.start(**mail.settings).tagged(spam(1), True), ".Odd.Unwanted")
    rig.settle()
    ada.move(junked, ".Odd.Everything")
    rig.wait(2 * DAY)
    assert rig.taught() == []


@pytest.mark.parametrize("kind_of_server", ["mdbox", "mdbox-condstore", "mdbox-bare"])
def test_the_changes_since_any_cursor_lead_to_what_is_there(mail, monkeypatch):
    monkeypatch.setattr("spamd.imap.changes.LEAST_SNAPSHOT", 4)
    chance, ada = random.Random(1), mail.client("ada", [""])
    store, known, cursor = ImapStore(Imap(**mail.entry), ["ada"]), {}, ""
    for n in range(25):
        for _ in range(chance.choice([1, 1, 3])):
            there = ada.files()
            if len(there) < 2 or chance.random() < 0.4:
                ada.append(ham(n), flags=chance.choice(["", "S"]))
            elif chance.random() < 0.4:
                chance.choice(there).unlink()
            else:
                ada.flag(chance.choice(there), chance.choice(["S", "F", "RS", "T", ["$Junk"], ["NonJunk"]]))
        with store.open("ada", ROLES) as box:
            store._account("ada").stale = True
            if (now := box.folders()["INBOX"].cursor) != cursor:
                listing, cursor = box.changes("INBOX", cursor), now
                kept = (
                    {} if listing.gone is None else {k: v for k, v in known.items() if k not in listing.gone}
                )
                known = kept | {copy.id: copy for copy in listing.copies}
            assert sorted(int(it.partition(".")[2]) for it in known) == [it.uid for it in ada.files()]
            assert box.unchanged(known.values()) == set(known.values())


@pytest.mark.parametrize("kind_of_server", ["mdbox", "crypt-idle", "mdbox-bare"])
def test_filing_reads_nothing_and_expunges_nothing_of_the_users(rig, tap, kind_of_server):
    ada = rig.client()
    rig.start().train()
    deleted, good = ada.append(ham(1), flags="T"), ada.append(ham(2))
    ada.append(spam(1))
    assert rig.taught() == []
    assert (ada.files(), contents(ada, ".Junk")) == ([deleted, good], [spam(1)])
    assert ada.select("").search("SEEN") == ada.select(".Junk").search(["OR", "SEEN", "DELETED"]) == []
    changing = re.findall(rb"(?m)^\w+ ((?:UID )?(?:MOVE|COPY|STORE|EXPUNGE|CLOSE|APPEND))", tap.sent)
    by_copy = [b"UID COPY", b"UID STORE", *[b"UID EXPUNGE"] * (kind_of_server == "crypt-idle")]
    assert changing == ([b"UID MOVE"] if kind_of_server == "mdbox" else by_copy)


@pytest.mark.parametrize(
    ("kind_of_server", "command"),
    [("mdbox", b"MOVE"), *(("crypt-idle", it) for it in (b"COPY", b"STORE", b"UID EXPUNGE"))],
)
def test_a_move_that_is_cut_short_is_finished_and_teaches_nothing(rig, tap, command):
    ada = rig.client()
    rig.start().train()
    tap.cut_at = command
    ada.append(spam(1))
    until(lambda: tap.cut_at is None)
    rig.wait(60)
    assert rig.taught() == []
    assert (contents(ada), contents(ada, ".Junk")) == ([], [spam(1)])


@pytest.mark.parametrize("step", ["statuses", "select"])
def test_a_rename_in_the_middle_of_a_scan_teaches_nothing(rig, monkeypatch, step):
    def rename_first(connection, folders, *more):
        if "Work" in folders and not renamed:
            renamed.append(other.rename(".Work", ".Junk.Work"))
            other.create(".Work")
        return real(connection, folders, *more)

    ada, real, renamed = rig.client(), getattr(Connection, step), []
    other = ImapClient(rig.mail.server.login(f"ada@{rig.mail.domain}"))
    stored = ada.append(rig.start().tagged(ham(1), False), ".Work")
    rig.settle()
    with rig.mailboxes.open("ada"):
        ada.flag(stored, "S")
        ada.select("")
        monkeypatch.setattr(Connection, step, rename_first)
    until(lambda: renamed)
    assert rig.taught() == []


def test_a_new_uidvalidity_teaches_nothing_and_files_nothing_again(rig, mail):
    ada = rig.client()
    rig.start().train()
    ada.append(spam(1))
    ada.append(spam(2))
    rig.settle()
    ada.move(ada.files(".Junk")[0], "")
    assert rig.taught() == [TO_HAM]
    for folder in ("INBOX", "Junk"):
        mail.server.doveadm("mailbox", "update", "-u", f"ada@{mail.domain}", "--uid-validity", "7", folder)
    mail._clients["ada"] = ada = ImapClient(mail.server.login(f"ada@{mail.domain}"))
    assert rig.taught() == []
    assert (contents(ada), contents(ada, ".Junk")) == ([spam(1)], [spam(2)])
    ada.move(ada.files(".Junk")[0], "")
    assert rig.taught() == [TO_HAM]


@pytest.mark.parametrize("kind_of_server", ["mdbox", "mdbox-bare"])
def test_a_restart_with_nothing_changed_fetches_no_message(rig, tap):
    ada = rig.client()
    for n in range(5):
        ada.append(ham(n), flags="S", age=DAY)
    rig.start().stop()
    assert b"BODY" in tap.sent
    tap.sent.clear()
    rig.start()
    assert b"STATUS" in tap.sent
    assert b"BODY" not in tap.sent


@pytest.mark.parametrize("kind_of_server", ["mdbox", "crypt-idle"])
def test_the_server_tells_of_a_drag_also_after_a_renewal_and_a_reconnect(rig, tap, monkeypatch):
    def pushes():
        seat = watching._seats.get("ada")
        return seat and seat.wanted and len(seat.pushes) == len(seat.wanted) and [*seat.pushes.values()]

    monkeypatch.setattr(push, "RENEW_SECONDS", 0)
    monkeypatch.setattr(monitor, "SETUP_SECONDS", 0)
    ada = rig.client()
    stored = ada.append(rig.start(watching={}).tagged(spam(1), False))
    rig.settle()
    watching = rig.mailboxes.store._monitor
    before = until(pushes)
    tap.cut()
    until(lambda: (now := pushes()) and not set(now) & set(before))
    tap.sent.clear()
    until(lambda: re.search(rb"push (NOOP|IDLE)", tap.sent))
    monkeypatch.setattr(push, "RENEW_SECONDS", 60)
    monkeypatch.setattr(watching, "_due", lambda *_: [])
    until(rig._idle)
    ada.move(stored, ".Junk")
    assert [(lesson.kind, lesson.spam) for lesson in until(lambda: rig.lessons)] == [TO_SPAM]


def test_users_beyond_the_connections_are_watched_in_turn(rig, mail, tap, monkeypatch):
    monkeypatch.setattr(monitor, "UNSEATED_SECONDS", 0)
    monkeypatch.setattr(monitor, "TURN_SECONDS", 0.05)
    mail.entry["connections"] = 3
    clients = [rig.client(user) for user in ("ada", "bo", "cy", "dan", "eve")]
    stored = [client.append(spam(n), age=DAY) for n, client in enumerate(clients)]
    rig.start(watching={})
    for client, message in zip(clients, stored, strict=True):
        client.move(message, ".Junk")
    until(lambda: len({it.user for it in rig.lessons if it.kind is Kind.CORRECTION}) == 5)
    assert tap.most_open <= 3


def test_a_stalled_server_delays_no_other_account_and_is_caught_up_later(rig, mail, tap):
    ada, bo = rig.client(), rig.client("bo")
    stored = ada.append(spam(1), age=DAY), bo.append(spam(2), age=DAY)
    logins = f"ada@{mail.domain}", f"bo@{mail.domain}"
    accounts = [mail.server.account(logins[0], url=tap.url), mail.server.account(logins[1])]
    rig.start(imap=[account | {"poll_seconds": 0.02, "timeout_seconds": 600} for account in accounts])
    tap.flowing.clear()
    ada.move(stored[0], ".Junk")
    bo.move(stored[1], ".Junk")
    assert [lesson.user for lesson in until(lambda: rig.lessons)] == [logins[1]]
    tap.flowing.set()
    until(lambda: rig.lessons[-1].user == logins[0])


def test_an_outage_is_reported_and_loses_no_drag(rig):
    with open_folder() as folder, ImapDovecot(folder) as server:
        ada = ImapClient(server.login("ada@t.test"))
        stored = ada.append(spam(1), age=DAY)
        rig.start(imap=[server.account("ada@t.test", poll_seconds=0.02)])
        with rig.mailboxes.open("ada@t.test"):
            ada.move(stored, ".Junk")
            server.kill()
        until(lambda: "ada@t.test at imap://" in str(troubles.current()))
        server.__enter__()
        assert [(lesson.kind, lesson.spam) for lesson in until(lambda: rig.lessons)] == [TO_SPAM]
        until(lambda: "imap://" not in str(troubles.current()))


@pytest.mark.parametrize("kind_of_server", ["crypt"])
def test_a_message_at_which_the_server_hangs_up_holds_up_no_other(rig, mail):
    ada = rig.client()
    ada.append(spam(1), ".Junk", age=DAY)
    (damaged,) = (mail.server.folder / "vmail" / mail.domain).glob("ada/mail/.Junk/[cn]*/*")
    damaged.write_bytes(damaged.read_bytes()[:40])
    ada.append(spam(2), ".Junk", age=DAY)
    assert rig.start().taught() == [(Kind.TRAINING, True)]
    stored = ada.append(rig.tagged(spam(3), False))
    rig.settle()
    ada.move(stored, ".Junk")
    assert rig.taught() == [TO_SPAM]


def test_of_a_large_message_only_what_is_read_is_fetched(mail, tap):
    def part(kind, body):
        return b"--edge\nContent-Type: %s\nContent-Transfer-Encoding: base64\n\n%s" % (
            kind,
            base64.encodebytes(body),
        )

    noise = random.Random(1).randbytes(2_000_000)
    raw = b"From: ada@example.org\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=edge\n\n"
    raw += part(b"image/jpeg; name=a.jpg", noise) + part(b"text/plain", b"Between the two. " * 9000)
    raw += part(b"application/pdf; name=b.pdf", noise) + part(b"image/png; name=c.html", b"<p>After")
    mail.client("ada", [""]).append(raw := raw + b"--edge--\n")
    with opened(mail) as box:
        ((received, copy),) = box.latest("INBOX", 1, None)
        fetched, whole = Message(box.fetch(copy, 1 << 26).raw), Message(raw)
    assert abs(received - time.time()) < 600
    assert tap.received < len(raw) / 8
    assert fetched.content.texts == whole.content.texts
    assert [it[:2] for it in fetched.content.attachments] == [it[:2] for it in whole.content.attachments]
    assert delivery(fetched) == delivery(whole)


def test_the_page_does_not_try_a_login_that_was_refused(rig, mail, tap, tmp_path):
    (tmp_path / "password").write_text("wrong")
    rig.start(imap=[mail.server.account("ada@t.test", url=tap.url, password_file=str(tmp_path / "password"))])
    with pytest.raises(SpamdError, match="login is refused"):
        fetch_message(rig.state, "ada@t.test", bytes(16))
    assert tap.accepted == 1
    until(lambda: "login is refused" in str(troubles.current()))
