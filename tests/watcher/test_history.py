"""The mail that a mailbox is found with."""

import itertools
import shutil
from collections import Counter

from spamd.lesson import Kind
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.maildir.hints import Hints
from spamd.store import records
from spamd.terms.sources import read_sources
from spamd.watcher import bootstrap
from spamd.watcher.sync import resync
from tests.mailbag import ham, spam
from tests.mailclient import Client
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM, maildir_only, until


def fill(client, numbers):
    for n in numbers:
        client.append(ham(n), flags="S", age=DAY * (1000 - n))
        client.append(spam(n), ".Junk", age=DAY * (1000 - n))
    return client


def identities(messages):
    return {identity(Message(raw)) for raw in messages}


def test_junk_is_spam_and_read_mail_is_ham_and_nothing_is_moved(rig):
    ada = fill(rig.client(), range(30))
    unread = ada.append(spam(50))
    for folder, flags in ((".Trash", "S"), (".Sent", "S"), (".Drafts", "S"), ("", "ST"), (".Junk", "T")):
        ada.append(ham(51), folder, flags)
    assert rig.start().taught() == [(Kind.TRAINING, False), (Kind.TRAINING, True)] * 30
    assert not any(lesson.personal for lesson in rig.lessons)
    assert unread.exists()
    rig.stop()
    assert rig.start().taught() == []
    ada.move(ada.find(spam(29), ".Junk"), "")
    assert rig.taught() == [TO_HAM]


def test_the_most_recent_mail_is_taken_and_spread_over_the_users(rig, monkeypatch):
    monkeypatch.setattr(bootstrap, "MOST_MESSAGES", 24)
    fill(rig.client("ada"), range(100, 140))
    fill(rig.client("bo"), range(20))
    fill(rig.client("Cy"), range(50, 52))
    rig.start()
    assert Counter(lesson.user for lesson in rig.lessons) == {"ada": 10, "bo": 10, "cy": 4}
    wanted = identities(make(n) for n in range(135, 140) for make in (ham, spam))
    assert {lesson.identity for lesson in rig.lessons if lesson.user == "ada"} == wanted
    assert all(a.spam != b.spam for a, b in itertools.pairwise(rig.lessons))


@maildir_only
def test_a_user_with_much_more_junk_than_the_others_gives_no_more_than_they_do(rig, monkeypatch):
    monkeypatch.setattr(bootstrap, "_SMALL_SITE", 10)
    for start, (user, count) in enumerate({"ada": 60, "bo": 4, "cy": 4, "di": 4}.items()):
        fill(rig.client(user), range(100 * start, 100 * start + count))
    rig.start()
    assert set(Counter((lesson.user, lesson.spam) for lesson in rig.lessons).values()) == {4}


@maildir_only
def test_the_history_of_a_mailbox_found_later_is_personal(rig):
    rig.client()
    rig.start()
    fill(Client(rig.folder / "bo"), range(3)).maildir.rename(rig.root / "bo")
    assert len(rig.taught("bo")) == 6
    assert {(lesson.kind, lesson.user, lesson.personal) for lesson in rig.lessons} == {
        (Kind.TRAINING, "bo", True)
    }


@maildir_only
def test_a_new_mailboxs_first_spam_is_filed_though_another_user_has_it_too(rig):
    ada = rig.client()
    ada.append(spam(1), flags="S")
    rig.start().train()
    bo = rig.client("bo")
    bo.append(spam(1))
    rig.settle("bo")
    assert len(bo.files(".Junk")) == 1


def test_the_first_spam_of_a_new_mailbox_is_filed(rig):
    rig.start().train()
    bo = rig.client("bo")
    bo.append(spam(1))
    assert rig.taught("bo") == []
    assert len(bo.files(".Junk")) == 1


@maildir_only
def test_pointing_the_setting_at_other_mail_is_a_first_start_there(rig):
    fill(rig.client(), range(2))
    rig.start().taught()
    rig.stop()
    rig.mail.root = rig.folder / "real"
    unread = fill(rig.client(), range(10, 13)).append(spam(12))
    assert [kind for kind, _ in rig.start(maildir=f"{rig.root}/{{user}}").taught()] == [Kind.TRAINING] * 6
    assert unread.exists()


@maildir_only
def test_drags_made_while_the_history_is_still_being_learned_count(rig, monkeypatch):
    ada, teach = fill(rig.client(), range(2)), bootstrap.bootstrap

    def slow(mailboxes, rows, users, most):
        yield from teach(mailboxes, rows, users, most)
        if users:
            with mailboxes.open("ada"):
                ada.move(ada.find(spam(0), ".Junk"), "")
                ada.move(ada.find(ham(0)), ".Junk")
                until(lambda: len(mailboxes.store._hints.get("ada", Hints()).names) == 4)
            while not rig.select("SELECT 1 FROM records"):
                yield

    monkeypatch.setattr(bootstrap, "bootstrap", slow)
    assert sorted(rig.start().taught()[4:]) == [TO_HAM, TO_SPAM]


def test_a_message_that_cannot_be_read_does_not_stop_the_first_start(rig, monkeypatch):
    fill(rig.client(), range(2))
    monkeypatch.setattr(
        "spamd.filter.filter.read_sources",
        lambda it, *more: 1 / 0 if identity(it) in identities([spam(0)]) else read_sources(it, *more),
    )
    assert len(rig.start().taught()) == 3


def test_a_forgotten_users_mail_is_not_learned_again(rig):
    ada = fill(rig.client(), range(3))
    rig.start().taught()
    with rig.state.database.transaction() as connection:
        records.forget_user(connection, "ada")
        connection.exec_driver_sql("DELETE FROM lessons")
    assert rig.taught() == []
    ada.move(ada.files()[0], ".Junk")
    assert rig.taught() == [TO_SPAM]


def test_a_forgotten_message_is_not_confirmed(rig):
    ada = rig.client()
    path = ada.append(rig.start().tagged(ham(1), False))
    rig.settle()
    with rig.state.database.transaction() as connection:
        records.forget_message(connection, identity(Message(ham(1))), None)
    ada.flag(path, "RS")
    assert rig.taught() == []


@maildir_only
def test_after_a_resync_restored_mail_teaches_nothing_and_is_not_filed(rig):
    ada = fill(rig.client(), range(2))
    rig.start().train()
    unread = ada.append(rig.tagged(spam(7), False))
    shutil.copytree(ada.maildir, rig.folder / "backup")
    rig.settle()
    ada.move(unread, ".Junk")
    ada.move(ada.find(spam(0), ".Junk"), "")
    rig.taught()
    rig.stop()
    shutil.rmtree(ada.maildir)
    shutil.copytree(rig.folder / "backup", ada.maildir)
    unknown = ada.append(spam(8))
    assert resync(rig.open()) == (1, [])
    rig.stop()
    rig.start().wait(2 * DAY)
    assert rig.taught() == []
    assert unknown.exists()
    ada.move(ada.find(ham(0)), ".Junk")
    assert rig.taught() == [TO_SPAM]


@maildir_only
def test_a_mailbox_that_resync_could_not_read_is_recorded_quietly_later(rig):
    ada = fill(rig.client(), range(2))
    rig.start().taught()
    rig.stop()
    ada.move(ada.files()[0], ".Junk")
    rig.root.rename(rig.folder / "away")
    assert resync(rig.open()) == (0, ["ada"])
    rig.stop()
    (rig.folder / "away").rename(rig.root)
    assert rig.start().taught() == []


def test_sent_mail_reaches_the_plugins_that_read_it(rig):
    ada = rig.client()
    ada.append(ham(1, to="old@example.net"), ".Sent", "S")
    assert rig.start().taught() == []
    rig.stop()
    rig.start(plugins={"correspondents": {}})
    until(lambda: rig.lessons)
    ada.append(ham(2, to="new@example.net"), ".Sent", "S")
    assert rig.taught() == [(Kind.SENT, False)] * 2
    assert {lesson.identity for lesson in rig.lessons} == identities([ham(1), ham(2)])
