"""Judging and filing the mail that no proxy or Sieve rule has dealt with."""

import errno
import os

import pytest

from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.maildir.maildir import Maildir
from spamd.mailstore.store import Flag
from spamd.store.mailboxes import delivery_files
from spamd.watcher import filing
from tests.mailbag import compose, ham, spam
from tests.mailclient import Client
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM, maildir_only, until


def contents(client, folder):
    return [path.read_bytes() for path in client.files(folder)]


@pytest.fixture
def ada(rig):
    client = rig.client()
    rig.start().train()
    return client


def test_new_spam_is_judged_and_filed_unchanged_and_that_teaches_nothing(rig, ada):
    ada.append(ham(1))
    ada.flag(ada.append(spam(1)), "")
    assert rig.taught() == []
    assert (contents(ada, ""), contents(ada, ".Junk")) == ([ham(1)], [spam(1)])


def test_a_message_is_filed_once_and_dragging_it_back_is_a_correction(rig, ada):
    ada.append(spam(1))
    rig.settle()
    ada.move(ada.files(".Junk")[0], "")
    assert rig.taught() == [TO_HAM]
    rig.stop()
    assert rig.start().taught() == []
    assert contents(ada, "") == [spam(1)]


@pytest.mark.parametrize("how", [{"flags": "S"}, {"flags": "F"}, {"age": 2 * DAY + 60}, {"folder": ".Lists"}])
def test_only_new_unread_mail_in_the_inbox_is_filed(rig, ada, how):
    path = ada.append(spam(1), **how)
    rig.settle()
    assert path.exists()


def test_only_our_own_stamp_is_trusted(rig, ada):
    stolen = Message(rig.tagged(ham(2), False)).first[b"x-spam-status"].decode()
    good = ham(1, headers=["X-Spam-Flag: YES", "X-Spam-Status: Yes, score=20"])
    ada.append(good)
    ada.append(spam(1, headers=[f"X-Spam-Status: {stolen}"]))
    rig.settle()
    assert contents(ada, "") == [good]


def test_the_stamp_and_then_the_history_stand_against_a_new_judgement(rig, ada):
    ada.append(rig.tagged(spam(1), False))
    rig.tagged(ham(1), True, way="spamc")
    ada.append(ham(1))
    assert rig.taught() == []
    assert contents(ada, ".Junk") == [ham(1)]


def test_tagged_spam_is_left_alone_while_delivery_is_known_to_file_it(rig, ada):
    ada.append(rig.tagged(spam(1), True), ".Junk")
    rig.settle()
    allowed = ada.append(rig.tagged(spam(2), True))
    rig.wait(8 * DAY)
    ada.append(rig.tagged(spam(3), True))
    assert rig.taught() == []
    assert ada.files() == [allowed]


@maildir_only
@pytest.mark.parametrize("with_rule", [["bo"], ["bo", "cy"]])
def test_where_delivery_files_most_users_spam_a_users_own_rule_wins_from_the_first(rig, ada, with_rule):
    for user in with_rule:
        client = rig.client(user)
        rig.settle(user)
        client.append(rig.tagged(spam(1), True, user), ".Junk")
        rig.settle(user)
    allowed = ada.append(rig.tagged(spam(2), True))
    assert rig.taught() == []
    assert allowed.exists() == delivery_files(rig.state.database) == (len(with_rule) > 1)


@pytest.mark.parametrize("settings", [{"mode": "observe"}, {"folders": {"tag_only": ["ada"]}}])
def test_observing_and_tag_only_move_nothing_but_learn(rig, settings):
    ada = rig.client()
    rig.start(**settings).train()
    paths = [ada.append(spam(1)), ada.append(rig.tagged(spam(2), True))]
    assert rig.taught() == []
    assert ada.files() == paths
    ada.move(paths[1], ".Junk")
    assert rig.taught() == [TO_SPAM]


@maildir_only
def test_with_read_only_access_it_only_learns(rig, ada, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    filing._warn_once.cache_clear()
    monkeypatch.setattr("spamd.maildir.maildir.Maildir.move", refuse)
    for n in (1, 2):
        path = ada.append(spam(n))
        rig.settle()
    ada.move(path, ".Junk")
    assert rig.taught() == [TO_SPAM]
    assert caplog.text.count("Read-only") == 1


def test_in_a_tree_no_junk_folder_is_made(rig):
    ada = rig.client(folders=[""])
    rig.start().train()
    path = ada.append(spam(1))
    rig.settle()
    assert path.exists()
    assert not ada.has(".Junk")


@maildir_only
def test_mbsyncs_mail_is_filed_without_its_uid(rig):
    desktop = Client(rig.root, ["INBOX"])
    rig.start(maildir=str(rig.root)).train()
    (rig.root / "INBOX/tmp/1").write_bytes(spam(1))
    (rig.root / "INBOX/tmp/1").rename(rig.root / "INBOX/new/1.host,U=7:2,")
    until(lambda: not desktop.files("INBOX"))
    assert [path.name for path in desktop.files("Junk")] == ["1.host:2,"]


@maildir_only
def test_a_file_written_straight_into_new_is_judged_when_it_has_content(rig, ada):
    (ada.maildir / "new/1").touch()
    rig.settle()
    (ada.maildir / "new/1").write_bytes(spam(1))
    until(lambda: ada.files(".Junk"))


@maildir_only
def test_a_symlink_or_a_fifo_brings_in_nobody_elses_mail(rig, ada):
    bo = rig.client("bo", ["", ".Junk", ".Private"])
    private = bo.append(spam(1), ".Private")
    rig.settle("bo")
    for folder in ("new", ".Junk/new"):
        (ada.maildir / folder / "link").symlink_to(private)
        os.mkfifo(ada.maildir / folder / "fifo")
    (ada.maildir / ".Spam").symlink_to(private.parent.parent)
    (rig.root / "cy").symlink_to(private.parent.parent)
    assert rig.taught() == []
    assert private.exists()
    assert rig.select('SELECT "user" FROM copies WHERE folder <> :it', it=b".Drafts") == [("bo",)]


def test_a_crash_after_our_own_move_does_not_make_it_a_drag(rig, ada, monkeypatch):
    def crash(box, sources):
        box.mail.move(sources[0][0].copy, box.mail.junk(False), Flag.NONE)
        raise RuntimeError("cut short")

    monkeypatch.setattr("spamd.watcher.sync.file_spam", crash)
    ada.append(spam(1))
    assert rig.taught() == []
    assert contents(ada, ".Junk") == [spam(1)]


def campaign(n):
    text = (
        "Your parcel is held at customs. Pay the release fee of 2.99 today at http://parcel.example.net/pay. "
    )
    return compose(
        text * 3 + f"Reference {n}", "Parcel held at customs", f"desk{n}@parcel.example.net", serial=n
    )


def test_a_sweep_moves_unread_mail_of_the_campaign_and_teaches_nothing(rig):
    ada = rig.client()
    rig.start(campaigns={"sweep": True}).train()
    good, read = ada.append(rig.tagged(ham(1), False)), ada.append(rig.tagged(campaign(9), False), flags="S")
    dragged, *_ = [ada.append(rig.tagged(campaign(n), False)) for n in range(3)]
    rig.settle()
    ada.move(dragged, ".Junk")
    assert [lesson for lesson in rig.taught() if lesson[0] is not Kind.PROVISIONAL] == [TO_SPAM]
    assert set(ada.files()) == {good, read}
    ada.move(ada.find(b"Reference 1", ".Junk"), "")
    rig.wait(2 * DAY)
    taught = rig.taught()
    assert TO_HAM in taught
    assert not any(is_spam for _, is_spam in taught)


@maildir_only
def test_a_rescue_in_the_very_moment_of_filing_stands_and_is_a_correction(rig, ada, monkeypatch):
    move = Maildir.move

    def move_and_be_undone(maildir, *given):
        monkeypatch.setattr(Maildir, "move", move)
        moved = move(maildir, *given)
        ada.move(ada.files(".Junk")[0], "")
        return moved

    monkeypatch.setattr(Maildir, "move", move_and_be_undone)
    ada.append(spam(1))
    rig.settle()
    assert rig.taught() == [TO_HAM]
    assert contents(ada, "") == [spam(1)]
