"""What mail clients and their users ordinarily do."""

import email
import re
import shutil
import time

import pytest

from spamd.lesson import Kind
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.maildir.hints import Hints
from spamd.maildir.store import MaildirStore
from tests.mailbag import ham, spam
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM, maildir_only, until
from tests.watcher.test_drags import arrive

SPAM_CONFIRMED = (Kind.CONFIRMATION, True)
TWO_PARTS = b"""\
Received: from mx.example.org by mail.example.com id 4F7Q; Tue, 3 Mar 2026 10:00:00 +0000
From: Accounts <accounts@example.org>
Subject: Your statement
Message-ID: <statement@example.org>
MIME-Version: 1.0
Content-Type: multipart/alternative; boundary="sender"

--sender
Content-Type: text/plain

Your statement for March is ready.
--sender
Content-Type: text/html; charset=utf-8
Content-Transfer-Encoding: quoted-printable

<p>Your statement for March is ready, caf=C3=A9 included.</p>
--sender--
"""


@pytest.fixture
def ada(rig):
    client = rig.client(folders=("", ".Junk", ".Trash"))
    rig.start()
    return client


def rendered(raw):
    """As a client that keeps its own form of a message stores it."""
    message = email.message_from_bytes(raw.replace(b"\r\n", b"\n"))
    message.set_boundary("----=_NextPart_000_0042")
    message["Date"], message["Thread-Index"] = "Tue, 3 Mar 2026 11:00:00 +0100", "AQH7"
    message.get_payload(1).set_payload(message.get_payload(1).get_payload(decode=True))
    message.get_payload(1).replace_header("Content-Transfer-Encoding", "8bit")
    return message.as_bytes()


@pytest.mark.parametrize("flags", ["S", "F", "PS", ["$Forwarded"]])
def test_what_is_read_or_marked_in_junk_is_not_confirmed_but_the_rest_is(rig, ada, flags):
    code, _, other = (arrive(rig, ada, make(1 + n), True) for n, make in enumerate((ham, spam, spam)))
    code = ada.flag(code, flags)
    ada.flag(other, "S")
    rig.settle()
    ada.flag(code, "")
    rig.wait(2 * DAY)
    assert rig.taught() == [SPAM_CONFIRMED]
    assert rig.lessons[-1].identity == identity(Message(spam(2)))


def test_an_answer_in_junk_is_one_correction_even_if_the_message_is_then_rescued(rig, ada):
    path = ada.flag(arrive(rig, ada, ham(1), True), "FRS")
    rig.wait(2 * DAY)
    assert rig.taught() == [TO_HAM]
    ada.move(path, "")
    assert rig.taught() == []


def test_an_answer_in_junk_while_it_was_stopped_is_a_correction(rig, ada):
    rig.stop()
    ada.append(rig.tagged(ham(1), True), ".Junk", "RS")
    assert rig.start().taught() == [TO_HAM]


def test_mail_that_was_answered_and_then_dragged_to_junk_is_spam(rig, ada):
    path = ada.flag(arrive(rig, ada, spam(1), False), "RS")
    rig.taught()
    path = ada.move(path, ".Junk")
    rig.settle()
    ada.flag(path, "FRS")
    assert rig.taught() == [TO_SPAM]


@pytest.mark.parametrize(
    ("junk", "not_junk"), [("$Junk", "$NotJunk"), ("Junk", "NonJunk"), ("JUNK", "NotJunk")]
)
def test_a_keyword_stands_for_the_move(rig, ada, junk, not_junk):
    path = ada.flag(arrive(rig, ada, spam(1), False), ["S", junk])
    rig.wait(2 * DAY)
    assert rig.taught() == [TO_SPAM]
    path = ada.flag(path, ["S", not_junk])
    assert rig.taught() == [TO_HAM]
    path = ada.flag(path, ["S", junk])
    rig.settle()
    ada.move(path, ".Junk")
    assert rig.taught() == [TO_SPAM]
    ada.flag(arrive(rig, ada, ham(1), True), ["S", not_junk])
    rig.wait(2 * DAY)
    assert rig.taught() == [TO_HAM]
    assert not any(lesson.personal for lesson in rig.lessons)


@pytest.mark.parametrize(("seconds", "personal"), [(0, True), (600, False)])
def test_a_keyword_that_is_set_on_arrival_is_a_rules_work(rig, ada, seconds, personal):
    path = arrive(rig, ada, spam(1), False)
    rig.wait(seconds)
    ada.flag(path, ["Junk"])
    assert rig.taught() == [TO_SPAM]
    assert rig.lessons[0].personal is personal


def test_the_flags_of_old_mail_that_is_migrated_teach_nothing(rig, ada):
    rig.stop()
    ada.flag(ada.append(spam(1), age=30 * DAY), ["S", "$Junk"])
    ada.append(ham(1), ".Junk", "RS", age=30 * DAY)
    assert rig.start().taught() == []


def test_the_first_start_heeds_answers_and_keywords(rig):
    ada = rig.client()
    ada.flag(ada.append(ham(1), ".Junk", age=DAY), "RS")
    ada.flag(ada.append(spam(1), age=DAY), ["S", "$Junk"])
    assert rig.start().taught() == []


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("append_first", [True, False])
def test_a_rescue_by_the_clients_own_rendering_is_a_correction_of_the_same_message(
    rig, ada, stamped, append_first
):
    path = ada.append(rig.tagged(TWO_PARTS, True) if stamped else TWO_PARTS, ".Junk")
    rig.taught()
    raw = rendered(path.read_bytes())
    for act in (lambda: ada.append(raw), path.unlink)[:: 1 if append_first else -1]:
        act()
        rig.settle()
    assert rig.taught() == [TO_HAM]
    assert rig.lessons[-1].identity == identity(Message(TWO_PARTS))
    assert (len(ada.files()), len(ada.files(".Junk"))) == (1, 0)


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("same_text", [True, False])
def test_a_rendering_without_the_fields_of_delivery_is_known_by_its_text(rig, ada, stamped, same_text):
    rig.train()
    raw = b"Received: from a.example.net by mx.t.test; Tue, 3 Mar 2026 10:00:00 +0000\n" + spam(1)
    ada.append(rig.tagged(raw, True) if stamped else raw)
    rig.settle()
    rig.state.history.flush()
    [path] = ada.files(".Junk")
    bare = re.sub(rb"(?m)^Received:.*\n(?:[ \t].*\n)*", b"", spam(1))
    ada.append(bare if same_text else bare.replace(b"\n\n", b"\n\nOne more offer. ", 1))
    path.unlink()
    assert rig.taught() == [TO_HAM] * same_text
    assert len(ada.files()) == same_text


def test_a_message_with_anothers_whole_header_does_not_pass_for_it(rig, ada):
    path = ada.append(TWO_PARTS, ".Junk")
    rig.taught()
    path.unlink()
    ada.append(TWO_PARTS.replace(b"for March is ready", b"is overdue"))
    assert rig.taught() == []


@pytest.mark.parametrize("render", [bytes, rendered])
@pytest.mark.parametrize("others", [0, 1])
def test_a_rescue_of_the_first_spam_while_it_was_stopped_stands_and_teaches(rig, ada, render, others):
    raws = [rig.tagged(raw, True) for raw in (TWO_PARTS, spam(1))]
    rig.stop()
    path, *_ = [ada.append(raw, ".Junk") for raw in raws[: 1 + others]]
    time.sleep(0.02)  # A tick of the file system's clock.
    if render is bytes:
        path = ada.move(path, "")
    else:
        path = (ada.append(render(path.read_bytes()), age=1), path.unlink())[0]
    assert rig.start().taught() == [TO_HAM]
    assert path.exists()


def test_what_a_provider_junked_and_the_user_rescued_while_it_was_stopped_is_not_moved_back(rig, ada):
    rig.train().stop()
    path = ada.move(ada.append(spam(1, headers=["X-Spam-Flag: YES"]), ".Junk"), "")
    rig.start().settle()
    assert path.exists()


@pytest.mark.parametrize(("marker", "delivery_files"), [("us", True), ("us", False), ("provider", False)])
def test_a_rescue_before_mbsync_has_fetched_the_message_is_not_moved_back(rig, ada, marker, delivery_files):
    rig.train()
    if delivery_files:
        arrive(rig, ada, spam(2), True)
    raw = rig.tagged(spam(1), True) if marker == "us" else spam(1, headers=["X-Spam-Flag: YES"])
    path = ada.append(b"X-TUID: abcdefghijkl\n" + raw)
    assert rig.taught() == [TO_HAM] * delivery_files
    assert path.exists()


@pytest.mark.parametrize("known", [True, False])
def test_a_drag_that_is_flagged_as_deleted_while_it_was_stopped_is_learned(rig, ada, known):
    raw = rig.tagged(spam(1), False)
    if not known:
        rig.stop()
    path = ada.append(raw)
    if known:
        rig.settle()
        rig.stop()
    ada.flag(ada.move(path, ".Junk"), "ST")
    assert rig.start().taught() == [TO_SPAM]


def test_a_drag_that_goes_on_to_the_trash_at_once_is_learned(rig, ada):
    path = arrive(rig, ada, spam(1), False)
    with rig.mailboxes.open("ada"):
        ada.move(ada.move(path, ".Junk"), ".Trash")
        time.sleep(0.05)
    assert rig.taught() == [TO_SPAM]
    ada.move(arrive(rig, ada, ham(1), False), ".Trash")
    assert rig.taught() == []


@maildir_only
def test_a_drag_of_old_mail_that_is_deleted_before_the_watcher_gets_to_it_is_learned(rig, ada):
    path = arrive(rig, ada, spam(1), False)
    rig.stop()
    rig.start().settle()
    with rig.mailboxes.open("ada"):
        path = ada.move(path, ".Junk")
        until(lambda: rig.mailboxes.store._held.get(str(ada.maildir), (".Junk", path.name)))
        path.unlink()
    assert rig.taught() == [TO_SPAM]


@maildir_only
@pytest.mark.parametrize("renamed", [True, False])
def test_a_drag_of_recent_mail_is_learned_however_soon_it_is_deleted(rig, ada, monkeypatch, renamed):
    monkeypatch.setattr(MaildirStore, "_hold", lambda *_: None)
    kept, path = arrive(rig, ada, ham(1), False), arrive(rig, ada, spam(1), False)
    with rig.mailboxes.open("ada"):
        (path.rename(ada.maildir / ".Junk/cur" / path.name) if renamed else ada.move(path, ".Junk")).unlink()
        until(lambda: len(rig.mailboxes.store._hints.get("ada", Hints()).names) == 3)
    assert rig.taught() == [TO_SPAM, (Kind.PROVISIONAL, False)]
    kept.unlink()
    assert rig.taught() == []


@pytest.mark.parametrize("keeps", [False, True])
def test_a_rescue_into_a_shared_mailbox_is_the_rescuers_lesson(rig, keeps):
    ada, team = rig.client(), rig.client("bo", ["", ".Junk", ".Orders"])
    path = arrive(rig.start(), ada, ham(1), True)
    team.append(path.read_bytes(), ".Orders")
    if not keeps:
        path.unlink()
    rig.settle("bo")
    rig.wait(DAY + 1)
    assert rig.taught() == [TO_HAM] * (not keeps)
    assert {lesson.user for lesson in rig.lessons} <= {"ada"}


def junk_three(rig, ada):
    for n in range(3):
        ada.move(arrive(rig, ada, ham(n), False), ".Junk")
    ada.move(arrive(rig, ada, spam(9), True), "")
    rig.taught()


@maildir_only
@pytest.mark.parametrize("running", [True, False])
def test_a_renamed_mailbox_teaches_and_files_nothing_again(rig, ada, running):
    junk_three(rig, ada)
    if not running:
        rig.stop()
    ada.maildir.rename(rig.root / "eve")
    eve = rig.client("eve")
    assert (rig if running else rig.start()).taught("eve") == []
    assert len(eve.files()) == 1
    eve.move(eve.files(".Junk")[0], "")
    assert rig.taught("eve") == [TO_HAM]


@maildir_only
def test_mail_that_is_moved_to_another_root_teaches_nothing_again(rig, ada):
    junk_three(rig, ada)
    rig.stop()
    rig.mail.root = shutil.copytree(rig.root, rig.folder / "moved")
    assert rig.start(maildir=f"{rig.root}/{{user}}").taught() == []


@maildir_only
def test_a_mailbox_that_is_restored_without_a_resync_teaches_nothing(rig, ada):
    paths = [arrive(rig, ada, spam(n), False) for n in range(3)]
    forgotten = ada.move(arrive(rig, ada, ham(5), False), ".Junk")
    rig.settle()
    shutil.copytree(ada.maildir, rig.folder / "backup")
    forgotten.unlink()
    for path in paths:
        ada.move(path, ".Junk")
    rig.wait(2 * DAY)
    rig.taught()
    rig.stop()
    ada.maildir.rename(rig.folder / "lost")
    shutil.copytree(rig.folder / "backup", ada.maildir)
    assert rig.start().taught() == []
    ada.move(ada.files(".Junk")[0], "")
    assert rig.taught() == [TO_HAM]
