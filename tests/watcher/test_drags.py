"""What moving mail teaches."""

import gzip
import sys
from compression import zstd
from types import SimpleNamespace

import pytest

from spamd.lesson import Kind
from spamd.maildir.maildir import Maildir
from tests.mailbag import ham, spam
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM, maildir_only, until


def by_move(rig, client, path, folder):
    return client.move(path, folder)


def by_copy_and_flag(rig, client, path, folder):
    moved = client.copy(path, folder)
    rig.settle()
    client.flag(path, "T")
    return moved


def by_delete_then_append(rig, client, path, folder):
    raw = path.read_bytes()
    path.unlink()
    rig.settle()
    return client.append(b"X-TUID: abcdefghijkl\r\n" + raw.replace(b"\n", b"\r\n"), folder, "S")


@pytest.fixture
def ada(rig):
    client = rig.client()
    rig.start()
    return client


def arrive(rig, client, raw, is_spam):
    """As a Sieve rule files it."""
    path = client.append(rig.tagged(raw, is_spam), ".Junk" if is_spam else "")
    rig.settle()
    return path


@pytest.mark.parametrize("drag", [by_move, by_copy_and_flag, by_delete_then_append])
def test_each_move_there_and_back_is_a_correction(rig, ada, drag):
    path = arrive(rig, ada, spam(1), False)
    for folder, lesson in ((".Junk", TO_SPAM), ("", TO_HAM), (".Junk", TO_SPAM)):
        path = drag(rig, ada, path, folder)
        assert rig.taught() == [lesson]
    assert not any(lesson.personal for lesson in rig.lessons)


@pytest.mark.parametrize("folder", ["", ".Archive", ".Archive.2026"])
def test_a_move_from_junk_to_the_inbox_or_archive_is_a_rescue(rig, ada, folder):
    ada.move(arrive(rig, ada, ham(1), True), folder)
    assert rig.taught() == [TO_HAM]


def test_a_move_from_junk_to_another_folder_is_a_rescue_once_settled(rig, ada):
    _, dropped = (ada.move(arrive(rig, ada, ham(n), True), ".Odds") for n in (1, 2))
    rig.wait(DAY / 2)
    dropped.unlink()
    assert rig.taught() == []
    rig.wait(DAY / 2 + 1)
    assert rig.taught() == [TO_HAM]


def test_a_rescue_may_go_by_way_of_the_trash(rig, ada):
    path = ada.move(arrive(rig, ada, ham(1), True), ".Trash")
    rig.wait(3 * DAY)
    assert rig.taught() == []
    ada.move(path, "")
    assert rig.taught() == [TO_HAM]


def test_deleting_and_emptying_teach_nothing_and_the_records_expire(rig, ada):
    ada.move(arrive(rig, ada, spam(1), True), ".Papierkorb").unlink()
    arrive(rig, ada, spam(2), True).unlink()
    arrive(rig, ada, ham(1), False).unlink()
    count = "SELECT count(*) FROM records WHERE judged_spam IS NOT NULL"
    rig.settle()
    assert rig.select(count) == [(3,)]
    rig.wait(DAY + 1)
    assert rig.taught() == []
    assert rig.select(count) == [(0,)]


def test_a_source_left_behind_by_a_copy_is_no_rescue(rig, ada):
    source = arrive(rig, ada, spam(1), False)
    junked = ada.copy(source, ".Junk")
    assert rig.taught() == [TO_SPAM]
    junked.unlink()
    source = ada.flag(source, "S")
    rig.settle()
    ada.flag(source, "ST")
    assert rig.taught() == []


def test_a_rescue_counts_when_the_source_of_the_copy_goes_at_the_same_time(rig, ada):
    source = arrive(rig, ada, ham(1), False)
    junked = ada.copy(source, ".Junk")
    assert rig.taught() == [TO_SPAM]
    rig.stop()
    source.unlink()
    ada.move(junked, "")
    assert rig.start().taught() == [TO_HAM]


def test_a_fresh_delivery_of_a_junked_message_is_no_rescue(rig, ada):
    arrive(rig, ada, spam(1), True).unlink()
    arrive(rig, ada, spam(1), False)
    assert rig.taught() == []


@pytest.mark.parametrize(("old", "new"), [(".Junk", ".Kept"), (".Work", ".Spam"), (".Work", ".Junk.Work")])
def test_renaming_a_folder_teaches_nothing(rig, ada, old, new):
    ada.append(rig.tagged(ham(1), old == ".Junk"), old, "S")
    rig.settle()
    ada.rename(old, new)
    ada.create(old)
    rig.wait(2 * DAY)
    assert rig.taught() == []
    ada.move(ada.files(new)[0], old if old == ".Junk" else "")
    assert rig.taught() == [(Kind.CORRECTION, old == ".Junk")]


def test_giving_a_folder_a_role_teaches_nothing(rig, ada):
    path = ada.append(rig.tagged(ham(1), False), ".Rubbish")
    rig.settle()
    rig.stop()
    assert rig.start(folders={"junk": ["Rubbish"]}).taught() == []
    ada.move(path, "")
    assert rig.taught() == [TO_HAM]


@maildir_only
def test_other_keywords_and_dovecots_own_files_teach_nothing(rig, ada):
    ada.flag(arrive(rig, ada, ham(1), False), ["$label1", "$NotJunk", "z"])
    (ada.maildir / ".Junk/tmp/1").write_bytes(spam(1))
    ada.append(spam(2), "..DOVECOT-TRASHED")
    assert rig.taught() == []
    assert rig.select("SELECT count(*) FROM copies WHERE folder <> :it", it=b".Drafts") == [(1,)]


@maildir_only
@pytest.mark.parametrize("junk", ["Junk/2026", ".Courrier ind&AOk-sirable", ".&BCEEPwQwBDw-"])
def test_a_junk_folder_that_appears_on_first_use_teaches(rig, junk):
    ada = rig.client(folders=[""])
    ada.move(arrive(rig.start(), ada, spam(1), False), junk)
    assert rig.taught() == [TO_SPAM]


@maildir_only
@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_compressed_mail_is_the_same_message(rig, ada, compress):
    path = arrive(rig, ada, ham(1), True)
    ada.append(compress(path.read_bytes()))
    path.unlink()
    assert rig.taught() == [TO_HAM]


@maildir_only
def test_encrypted_mail_is_not_learned(rig, ada):
    path = ada.append(b"CRYPTED\x03\x07\x02" + bytes(range(256)))
    rig.settle()
    ada.move(path, ".Junk")
    assert rig.taught() == []


def test_messages_that_share_a_message_id_are_told_apart(rig, ada):
    arrive(rig, ada, spam(1, serial=7, sender="a@example.org"), True).unlink()
    ada.append(ham(1, serial=7, sender="a@example.org"))
    assert rig.taught() == []


def test_what_a_rule_puts_straight_into_junk_is_a_personal_correction(rig, ada):
    ada.append(rig.tagged(ham(1), False), ".Junk")
    assert rig.taught() == [TO_SPAM]
    assert rig.lessons[0].personal


@pytest.mark.parametrize(("is_spam", "lesson"), [(False, TO_SPAM), (True, TO_HAM)])
def test_a_drag_that_is_faster_than_the_watcher_is_still_a_drag(rig, ada, is_spam, lesson):
    raw = rig.tagged(ham(1), is_spam)
    with rig.mailboxes.open("ada"):
        path = ada.move(ada.append(raw, ".Junk" * is_spam), ".Junk" * (not is_spam))
    assert rig.taught() == [lesson]
    assert not rig.lessons[0].personal
    assert path.exists()


@maildir_only
def test_a_file_name_need_not_be_text(rig, ada):
    path = arrive(rig, ada, spam(1), False)
    path.rename(ada.maildir / ".Junk/cur" / "\udcff\n:2,S")
    assert rig.taught() == [TO_SPAM]


@maildir_only
@pytest.mark.parametrize(("is_spam", "lesson"), [(False, TO_SPAM), (True, TO_HAM)])
def test_a_drag_between_finding_a_file_and_reading_it_is_still_a_drag(rig, ada, monkeypatch, is_spam, lesson):
    read = Maildir.fetch

    def read_too_late(maildir, file, limit):
        monkeypatch.setattr(Maildir, "fetch", read)
        ada.move(ada.files(file.folder)[0], ".Junk" * (not is_spam))
        return read(maildir, file, limit)

    monkeypatch.setattr(Maildir, "fetch", read_too_late)
    ada.append(rig.tagged(ham(1), is_spam), ".Junk" * is_spam)
    until(lambda: Maildir.fetch is read)
    assert rig.taught() == [lesson]
    assert not rig.lessons[0].personal


@maildir_only
@pytest.mark.parametrize(("is_spam", "lesson"), [(False, TO_SPAM), (True, TO_HAM)])
def test_mail_that_is_not_where_we_delivered_it_was_dragged_though_no_event_tells(rig, is_spam, lesson):
    ada = rig.client()
    rig.start(relay="local", watching={"poll": True})
    with rig.mailboxes.open("ada"):
        rig.deliver(ham(1), is_spam)
        path = ada.move(ada.files(".Junk" * is_spam)[0], ".Junk" * (not is_spam))
    assert rig.taught() == [lesson]
    assert not rig.lessons[0].personal
    assert path.exists()


@maildir_only
def test_an_untagged_copy_of_spam_that_we_delivered_is_no_rescue(rig):
    ada = rig.client()
    rig.start(relay="local").deliver(spam(1), True)
    rig.settle()
    rig.stop()
    ada.append(spam(1))
    assert rig.start().taught() == []


def test_old_mail_that_is_migrated_into_junk_teaches_only_for_its_user(rig, ada):
    rig.stop()
    ada.append(spam(1), ".Junk", age=30 * DAY)
    assert rig.start().taught() == [TO_SPAM]
    assert rig.lessons[0].personal


@maildir_only
def test_where_there_is_no_inotify_drags_are_found_by_polling(rig, monkeypatch):
    monkeypatch.setattr("spamd.maildir.inotify.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "watchdog.observers.inotify_c", None)
    rig.start()
    ada = rig.client()
    ada.move(arrive(rig, ada, spam(1), False), ".Junk")
    assert rig.taught() == [TO_SPAM]


def test_a_forged_mark_of_our_delivery_makes_no_rescue(rig, ada):
    rig.tagged(spam(1), True, way="spamc")
    ada.append(spam(1, headers=["X-Spam-Status: Yes delivery=local"]))
    assert rig.taught() == []
    assert ada.files() == []


@maildir_only
def test_spam_that_we_could_not_deliver_to_junk_is_no_rescue(rig):
    ada = rig.client(folders=[""])
    (ada.maildir / ".Junk").symlink_to(rig.folder)
    rig.start(relay="local").deliver(spam(1), True)
    assert rig.taught() == []
    assert len(ada.files()) == 1
