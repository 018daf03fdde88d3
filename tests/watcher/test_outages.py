"""No stop, failure or lost event loses a drag, or teaches one twice."""

import errno
import os
import random
import shutil
import threading
import time

import pytest
from sqlalchemy import text
from watchdog.observers.inotify_c import InotifyFD

from spamd.lesson import Kind
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.maildir import store
from spamd.maildir.inotify import Inotify
from spamd.maildir.maildir import Maildir
from spamd.store.database import Database, StoreError
from spamd.store.mailboxes import locked, read_mailbox
from spamd.store.reports import watching
from spamd.terms.sources import read_sources
from tests.mailbag import ham, spam
from tests.store.databases import KINDS, new_settings
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM, Rig, maildir_only, until


@pytest.fixture
def ada(rig):
    """A user with one passed spam and one junked ham, both on record."""
    client = rig.client()
    rig.start()
    client.append(rig.tagged(spam(1), False))
    client.append(rig.tagged(ham(1), True), ".Junk")
    rig.settle()
    return client


def swap(client):
    (passed,), (junked,) = client.files(), client.files(".Junk")
    client.move(passed, ".Junk")
    client.move(junked, "")


def both(rig):
    return sorted(lesson for lesson in rig.taught() if lesson[0] is not Kind.PROVISIONAL) == [TO_HAM, TO_SPAM]


def report(rig):
    return (watching(rig.state.database, time.time()) or [None])[0]


def test_drags_made_while_it_was_stopped_are_learned(rig, ada):
    rig.stop()
    swap(ada)
    assert both(rig.start())


def test_mail_that_came_and_was_dragged_while_it_was_stopped_is_learned(rig, ada):
    rig.stop()
    ada.append(rig.tagged(spam(2), False), ".Junk")
    ada.append(rig.tagged(ham(2), True))
    assert both(rig.start())
    assert not any(lesson.personal for lesson in rig.lessons)


@maildir_only
def test_spam_that_we_delivered_and_the_user_rescued_while_it_was_stopped_is_learned(rig):
    ada = rig.client()
    rig.start(relay="local").stop()
    rig.deliver(ham(1), True)
    rig.stop()
    path = ada.move(ada.files(".Junk")[0], "")
    assert rig.start().taught() == [TO_HAM]
    assert path.exists()


def test_without_a_rule_spam_that_came_while_it_was_stopped_is_filed_and_no_rescue(rig):
    ada = rig.client()
    rig.start().stop()
    ada.append(rig.tagged(spam(1), True))
    assert rig.start().taught() == []
    assert len(ada.files(".Junk")) == 1


@pytest.mark.parametrize("error", [StoreError("down"), RuntimeError("a bug"), OSError(errno.EIO, "bad disk")])
@pytest.mark.parametrize(
    "place",
    [
        "spamd.filter.filter.Filter.teach",
        "spamd.store.records.Records.save",
        "spamd.watcher.reconcile.sight",
    ],
)
def test_a_failure_loses_no_drag_and_teaches_none_twice(rig, ada, monkeypatch, error, place):
    failures = []

    def fail(*_):
        failures.append(error)
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(place, fail)
        swap(ada)
        until(lambda: len(failures) > 2)
    assert both(rig)


def test_a_message_that_cannot_be_learned_holds_up_no_other_and_is_tried_again(rig, ada, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "spamd.filter.filter.read_sources",
            lambda it, *more: 1 / 0 if b"Click" in it.raw else read_sources(it, *more),
        )
        swap(ada)
        assert rig.taught() == [TO_HAM]
    rig.wait(60)
    assert rig.taught() == [TO_SPAM]


@maildir_only
def test_a_vanished_root_is_an_outage(rig, ada):
    rig.root.rename(rig.folder / "away")
    until(lambda: "cannot be watched" in report(rig).describe())
    assert not rig.mailboxes.clock.running
    rig.mailboxes.clock.catch_up(40 * DAY)
    shutil.copytree(rig.folder / "away", rig.folder / "back")
    (rig.folder / "back").rename(rig.root)
    assert rig.taught() == []
    swap(ada)
    assert both(rig)
    until(lambda: report(rig).describe().endswith(": 1 mailbox"))


@maildir_only
def test_the_rows_of_a_deleted_mailbox_go_after_a_month(rig, ada):
    rig.client("bo").append(ham(2))
    rig.settle("bo")
    rows, count = rig.select, """SELECT count(*) FROM copies WHERE "user" = 'bo'"""
    (rig.root / "bo").rename(rig.folder / "deleted")
    until(lambda: read_mailbox(rig.state.database, "bo").missing)
    assert rows(count) == [(2,)]
    rig.wait(31 * DAY)
    rig.stop()
    assert rig.start().select(count) == [(0,)]


@maildir_only
def test_an_unreadable_folder_is_no_deletion(rig, ada, monkeypatch):
    directory = Maildir.directory

    def closed(self, *path):
        if path[0] == ".Junk":
            raise PermissionError(errno.EACCES, "Permission denied")
        return directory(self, *path)

    rig.stop()
    with monkeypatch.context() as patch:
        patch.setattr(Maildir, "directory", closed)
        rig.start().wait(2 * DAY)
        assert rig.taught() == []
        assert rig.select("SELECT count(*) FROM copies WHERE folder = :it", it=b".Junk") == [(1,)]
        swap(ada)
    assert both(rig)


@maildir_only
def test_a_symlinked_root_is_watched(rig):
    ada = rig.client()
    (rig.folder / "link").symlink_to(rig.root)
    path = ada.append(rig.start(maildir=f"{rig.folder}/link/{{user}}").tagged(spam(1), False))
    rig.settle()
    ada.move(path, ".Junk")
    assert rig.taught() == [TO_SPAM]
    until(lambda: report(rig).caught_up and report(rig).polled == 0)


@maildir_only
def test_when_watches_run_out_the_mailbox_is_polled(rig, ada, monkeypatch, caplog):
    def exhausted(*_):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(InotifyFD, "add_callback", exhausted)
    ada.create(".Spam")
    until(lambda: report(rig).polled == 1)
    ada.move(ada.files()[0], ".Spam")
    until(lambda: rig.lessons)
    assert rig.taught() == [TO_SPAM]
    assert caplog.text.count("watch limit") == 1


@maildir_only
def test_nfs_is_polled(rig, ada, monkeypatch):
    rig.stop()
    monkeypatch.setattr(store, "remote_devices", lambda: {os.stat(rig.root).st_dev: "nfs4"})
    monkeypatch.setattr(Inotify, "on_event", lambda *_: None)
    rig.start()
    swap(ada)
    assert both(rig)
    rig.client("bo")
    rig.settle("bo")


@maildir_only
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_the_death_of_the_event_reader_is_mended(rig, ada, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Inotify, "on_event", lambda *_: 1 / 0)
        swap(ada)
        until(lambda: len(rig.lessons) == 2)
    rig.taught()
    swap(ada)
    assert both(rig)


@maildir_only
def test_events_that_the_kernel_dropped_are_made_up_for(rig, ada, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Inotify, "on_event", lambda *_: None)
        swap(ada)
        time.sleep(0.1)
    rig.mailboxes.store._inotify.on_events_lost()
    assert both(rig)


@maildir_only
def test_the_periodic_scan_finds_what_no_event_told_of(rig, ada, monkeypatch):
    rig.stop()
    monkeypatch.setattr(Inotify, "on_event", lambda *_: None)
    rig.start(watching={"rescan_minutes": 0.002})
    swap(ada)
    assert both(rig)


@maildir_only
def test_more_drags_at_once_than_hints_are_kept_are_all_learned_once(rig, monkeypatch):
    monkeypatch.setattr(store, "MOST_HINTS", 50)
    ada = rig.client()
    paths = [ada.append(spam(n)) for n in range(600)]
    rig.start()
    for path in paths:
        ada.move(path, ".Junk")
    assert rig.taught() == [TO_SPAM] * 600


@pytest.mark.parametrize("kind", KINDS)
def test_two_watchers_of_one_mailbox_teach_and_file_once(rig, kind):
    ada, other = rig.client(), Rig(rig.folder, rig.mail)
    rig.values["database"] = other.values["database"] = new_settings(rig.folder, kind).database
    rig.start().train()
    other.lessons = rig.lessons
    try:
        other.start()
        for n in range(20):
            ada.append(spam(n))
        rig.settle()
        for path in ada.files(".Junk"):
            ada.move(path, "")
        assert rig.taught() == [TO_HAM] * 20
    finally:
        other.stop()


@maildir_only
def test_a_mailbox_that_hangs_stalls_no_other(rig, ada, monkeypatch):
    bo, fetch, hanging, released = rig.client("bo"), Maildir.read, threading.Event(), threading.Event()
    rig.settle("bo")

    def hang(maildir, *given):
        if maildir.path.endswith("bo") and threading.current_thread().name == "watcher":
            hanging.set()
            released.wait()
        return fetch(maildir, *given)

    monkeypatch.setattr(Maildir, "read", hang)
    try:
        bo.append(ham(2))
        assert hanging.wait(60)
        swap(ada)
        until(lambda: len(rig.lessons) >= 2)
    finally:
        released.set()
    assert both(rig)


@maildir_only
@pytest.mark.parametrize("kind", KINDS)
def test_the_lock_on_a_user_is_theirs_alone_and_is_held_by_no_transaction(tmp_path, kind):
    def lock(user):
        with locked(database, user):
            taken.append(user)

    taken = []
    with Database(new_settings(tmp_path, kind)) as database:
        database.open(create=True)
        with locked(database, "ada"):
            threads = [threading.Thread(target=lock, args=(user,)) for user in ("ada", "bo")]
            for thread in threads:
                thread.start()
            threads[1].join(60)
            if kind == "postgresql":  # It ends a transaction that is idle for a minute.
                holders = "SELECT state FROM pg_locks JOIN pg_stat_activity USING (pid)"
                query = f"{holders} WHERE locktype = 'advisory' AND datname = current_database()"
                assert database.select(text(query)) == [("idle",)]
            assert taken == ["bo"]
        threads[0].join(60)
    assert taken == ["bo", "ada"]


def test_mail_that_comes_while_there_is_no_model_is_filed_once_there_is(rig, ada):
    rig.train().state.filter.has_model = False
    path = ada.append(spam(2))
    until(lambda: report(rig).unreadable)
    assert path.exists()
    rig.state.filter.has_model = True
    until(lambda: not path.exists())
    assert rig.taught() == []


def test_while_the_state_cannot_be_written_nothing_is_filed_and_then_it_is_filed_once(rig, ada, monkeypatch):
    def refuse(*_):
        failures.append(True)
        raise StoreError("read-only")

    failures = []
    rig.train()
    with monkeypatch.context() as patch:
        patch.setattr(Database, "transaction", refuse)
        path = ada.append(spam(2))
        until(lambda: len(failures) > 5)
        assert path.exists()
    until(lambda: not path.exists())
    rig.settle()
    ada.move(ada.find(spam(2), ".Junk"), "")
    assert rig.taught()[0] == TO_HAM
    assert len(ada.files()) == 2


@pytest.mark.parametrize("seed", range(3))
def test_whatever_the_moves_and_stops_the_last_move_stands(rig, seed):
    chance, ada = random.Random(seed), rig.client(folders=["", ".Junk", ".Archive"])
    rig.start()
    paths = {ham(n): ada.append(rig.tagged(ham(n), False)) for n in range(6)}
    rig.settle()
    junked = dict.fromkeys(paths, False)
    for _ in range(60):
        raw = chance.choice(list(paths))
        paths[raw] = ada.move(paths[raw], folder := chance.choice(["", ".Junk", ".Archive"]))
        junked[raw] = folder == ".Junk"
        if chance.random() < 0.05:
            rig.stop() if rig.watcher else rig.start()
        time.sleep(chance.choice([0, 0, 0.004, 0.01]))
    (rig if rig.watcher else rig.start()).settle()
    for raw in paths:
        said = [
            x.spam for x in rig.lessons if x.kind is Kind.CORRECTION and x.identity == identity(Message(raw))
        ]
        assert said == [n % 2 == 0 for n in range(len(said))]
        assert len(said) % 2 == junked[raw]


def test_a_mailbox_is_not_called_watched_again_while_its_store_is_down(rig, ada, monkeypatch, caplog):
    caplog.set_level("INFO")
    checks = []

    def fail(*_):
        checks.append(None)
        raise OSError(errno.EIO, "the disk is gone")

    with monkeypatch.context() as patch:
        patch.setattr("spamd.watcher.reconcile.Step.take", fail)
        swap(ada)
        until(lambda: "the mailbox of ada cannot be watched" in caplog.text)
        patch.setattr("spamd.maildir.store.MaildirStore.check", fail)
        until(lambda: caplog.text.count("cannot be watched") == 2)
        ada.append(ham(900))
        seen = len(checks)
        until(lambda: len(checks) > seen + 3)
        assert "is watched again" not in caplog.text
    assert both(rig)
    assert "the mailbox of ada is watched again" in caplog.text
