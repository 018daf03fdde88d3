import json
import os
import re
import socket
import tomllib

import pytest

from spamd import troubles
from spamd.doctor import mail
from spamd.doctor.checks import examine
from spamd.doctor.relay import check_recipients
from spamd.maildir import tree
from spamd.maildir.maildir import Maildir
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from spamd.store.reports import reports
from spamd.watcher.watcher import Watcher
from tests import needs
from tests.mailbag import ham, spam
from tests.running import Daemon
from tests.servers import manual
from tests.servers.sink import Sink
from tests.watcher.rig import Rig, until


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.open(relay="local", listen="")
    yield rig.train()
    rig.stop()


def faults(rig, **settings):
    """The level and the words of each finding that is not well, by check. Each must have a cure."""
    rig.state.history.flush()
    findings = [
        f
        for f in examine(rig.open(**settings).settings)
        if f.level != "ok" and f.check not in ("daemon", "authentication")
    ]
    assert all(finding.cure for finding in findings)
    return {f.check: f"{f.level}: {f.text} {f.cure}" for f in findings}


def only(rig, check, **settings):
    found = faults(rig, **settings)
    assert list(found) == [check]
    return found[check]


def test_a_sound_site_has_no_faults(rig):
    rig.client().append(rig.tagged(spam(1), True), ".Junk")
    assert faults(rig) == {}


def test_a_missing_root(rig):
    rig.root.rmdir()
    assert only(rig, "mail").startswith(f"problem: The mail root {rig.root} cannot be read")


def test_a_root_that_may_not_be_read(rig, monkeypatch):
    def closed(_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("spamd.maildir.tree.root_status", closed)
    assert "vmail" in only(rig, "mail")


def test_mail_that_the_daemon_cannot_read_though_the_doctor_can(rig, monkeypatch):
    def closed(*_):
        raise PermissionError(13, "Permission denied")

    rig.client()
    monkeypatch.setattr("spamd.maildir.store.open_mailbox", closed)
    rig.start()
    assert "1 unreadable" in until(lambda: faults(rig).get("watcher"))


def test_a_message_that_may_not_be_read(rig, monkeypatch):
    def closed(*_):
        raise PermissionError(13, "Permission denied")

    rig.client().append(ham(1))
    monkeypatch.setattr(Maildir, "fetch", closed)
    assert "(Permission denied): ada" in only(rig, "mail")


def test_a_template_that_fits_nothing_or_stops_short(rig):
    rig.client("ada/Maildir")
    assert "problem: The directory is no Maildir" in only(rig, "mail")
    assert "[[imap]]" in only(rig, "mail")
    assert "No mailbox fits" in only(rig, "mail", maildir=f"{rig.root}/{{user}}/mail")


def test_a_symlinked_mailbox(rig):
    (rig.root / "bo").symlink_to(rig.client().maildir)
    assert "symlink" in only(rig, "mail")


def test_no_folder_recognised_as_junk(rig):
    rig.client(folders=["", ".M&APw-ll"])
    assert only(rig, "junk").startswith("problem")
    assert "Müll" in only(rig, "junk")
    rig.client("bo")
    assert only(rig, "junk").startswith("note")
    assert faults(rig, folders={"junk": ["Junk", "Müll"]}) == {}


def test_too_few_inotify_watches(rig, monkeypatch):
    rig.client(folders=["", ".Junk", *(f".F{n}" for n in range(30))])
    monkeypatch.setattr(mail, "MOST_WATCHES", rig.folder / "limit")
    mail.MOST_WATCHES.write_text("60\n")
    assert "max_user_watches = 166" in only(rig, "events")


def test_nfs(rig, monkeypatch):
    device = os.stat(rig.client().maildir).st_dev
    monkeypatch.setattr(tree, "MOUNTINFO", rig.folder / "mountinfo")
    tree.MOUNTINFO.write_text(
        f"36 25 {os.major(device)}:{os.minor(device)} / /mail rw shared:1 - nfs4 s:/m rw\n"
    )
    assert "NFS4" in only(rig, "events")


def test_encrypted_mail(rig):
    rig.client().append(b"CRYPTED\x03\x07\x02\x00\x00")
    assert re.search(r"encrypted.*\[\[imap]]", only(rig, "mail"))


def test_an_unreachable_next_hop(rig):
    rig.client()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "unreachable" in only(rig, "relay", relay=f"smtp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_relay_that_is_our_own_address(rig):
    rig.client()
    path = rig.folder / "socket"
    assert "loops back" in only(rig, "relay", relay=f"lmtp://{path}", lmtp=str(path))


def test_a_loop_by_way_of_the_mail_server(rig):
    rig.client()
    for _ in range(12):
        rig.tagged(ham(1), False, way="smtp")
    assert "loops back" in only(rig, "relay", relay=f"smtp://{rig.folder}/socket")


def test_a_trouble_of_the_daemons_is_a_problem(rig, monkeypatch):
    rig.client()
    monkeypatch.setitem(troubles._current, "spool", "large mail is deferred")
    assert only(rig, "health").startswith("problem: Large mail is deferred.")


def test_smtp_into_separate_deliveries(rig):
    rig.client()
    assert only(rig, "recipients", listen="127.0.0.1:1").startswith("note")
    with Sink(lmtp=True) as dovecot:
        assert re.match("problem.* 452.*lmtp =", only(rig, "recipients", relay=dovecot.url))
        assert faults(rig, lmtp="127.0.0.1:2") == {}
    with Sink() as postfix:
        assert faults(rig, lmtp="", relay=postfix.url) == {}


@pytest.mark.parametrize(
    ("main", "option", "sound"),
    [
        ("virtual_transport = smtp:[127.0.0.1]:10024", "", False),
        ("", "-o content_filter=scan:[127.0.0.1]:10024", False),
        ("scan_destination_recipient_limit = 1", "-o content_filter=scan:[127.0.0.1]:10024", True),
        ("default_destination_recipient_limit = 1", "-o smtpd_proxy_filter=127.0.0.1:10024", False),
        ("virtual_transport = lmtp:inet:[127.0.0.1]:10026", "", True),
    ],
)
def test_a_postfix_that_would_deliver_to_one_recipient_at_each_retry(
    tmp_path, monkeypatch, main, option, sound
):
    needs.program("postconf")
    services = f"smtp inet n - n - - smtpd {option}\nscan unix - - n - - smtp\nsmtp unix - - n - - smtp\n"
    for name, text in (("main.cf", f"myhostname = mx.t.test\n{main}\n"), ("master.cf", services)):
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (0, 0))
    monkeypatch.setenv("MAIL_CONFIG", str(tmp_path))
    ways = {"smtp": "127.0.0.1:10024", "lmtp": "127.0.0.1:10026"}
    levels = {it.level for it in check_recipients(Settings(maildir="/mail/{user}"), ways)}
    assert levels - {"ok"} == (set() if sound else {"problem"})


def test_a_relay_with_no_mailbox_to_watch(rig):
    assert "teaches nothing" in faults(rig, relay=f"smtp://{rig.folder}/socket", maildir="")["mail"]


def test_a_host_that_does_not_watch_is_sound_while_another_does(rig):
    rig.client()
    front = Rig(rig.folder)
    elsewhere = {"relay": "local", "listen": "", "maildir": "/nowhere/{user}", "watching": {"enabled": False}}
    idle = Watcher(front.open(**elsewhere))
    idle.start()
    idle.stop()
    assert "teaches nothing" in only(front, "mail")
    assert not reports(front.state.database)
    rig.start()
    until(lambda: not faults(front))


def test_tagged_spam_that_stays_in_the_inbox(rig):
    rig.client().append(rig.tagged(spam(1), True))
    assert "Sieve" in only(rig, "filing")
    assert faults(rig, folders={"tag_only": ["ada"]}) == {}


def test_rescued_mail_is_not_stuck(rig):
    ada = rig.client()
    path = ada.append(rig.start().tagged(ham(1), True), ".Junk", age=60)
    rig.settle()
    ada.move(path, "")
    rig.settle()
    assert faults(rig) == {}


def test_tagged_spam_that_reaches_no_watched_mailbox(rig):
    rig.client()
    rig.start()
    for n in range(20):
        rig.tagged(spam(n), True)
    assert "none reached Junk" in only(rig, "filing")


def test_a_model_with_one_class(tmp_path):
    rig = Rig(tmp_path)
    rig.client().append(ham(1), flags="S")
    rig.open(relay="local", listen="")
    assert only(rig, "model").startswith("note")
    rig.start().stop()
    assert "one class" in only(rig, "model")


def test_a_damaged_state(rig):
    rig.client()
    rig.stop()
    (rig.folder / "state/state.db").write_bytes(b"no database" * 1000)
    assert [f.check for f in examine(rig.state.settings) if f.level == "problem"] == ["state"]


def test_the_command_greets_the_next_hop_changes_nothing_and_fails_on_a_problem(tmp_path):
    with Daemon(tmp_path / "behind") as behind:
        front = Daemon(tmp_path / "front", relay=f"smtp://127.0.0.1:{behind.port()}", maildir=behind.maildir)
        findings = json.loads(front.command("doctor", "--json").stdout)
        assert {"check": "relay", "level": "ok"}.items() <= next(
            it for it in findings if it["check"] == "relay"
        ).items()
        assert not front.state.exists()
        front.configure(maildir=tmp_path / "nowhere")
        result = front.command("doctor", check=False)
    assert (result.returncode, result.stderr) == (1, "spamd: 1 problem found\n")
    assert "mount the mail store" in result.stdout


def test_every_server_set_up_in_the_manual_verifies_senders_and_delivers_to_all_at_once():
    pages = ["several-hosts", *(f"setup-{it}" for it in ("postfix", "exim", "spamassassin", "rspamd"))]
    for page in pages:
        blocks = re.findall(r"(?s)```toml\n(.*?)```", (manual.DOCS / f"{page}.md").read_text())
        whole = [validate(tomllib.loads(block), Settings) for block in blocks if "\nmaildir" in block]
        assert whole
        for settings in whole:
            assert settings.plugins["authentication"]["verify"]
            assert list(check_recipients(settings, {"smtp": settings.listen})) == []
