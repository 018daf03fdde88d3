"""The watcher beside the other ways of teaching and moving mail, and beside another filter."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from spamd.errors import SpamdError
from spamd.lesson import SITE, Kind
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Flag
from spamd.state import corrections
from spamd.state.messages import fetch_message, move_message
from spamd.store import records
from tests.mailbag import ham, spam
from tests.watcher.rig import DAY, TO_HAM, TO_SPAM


def tell(rig, raw, is_spam, user="ada"):
    filter = rig.state.filter
    lesson = filter.lesson(filter.read(Message(raw)), user, Kind.CORRECTION, is_spam, b"")
    return corrections.teach(rig.state, [lesson])


@pytest.mark.parametrize("user", ["ada", SITE])
@pytest.mark.parametrize("script_first", [True, False])
def test_a_drag_that_a_script_reports_too_counts_once(rig, user, script_first):
    ada = rig.client()
    path = ada.append(rig.start().tagged(spam(1), False))
    for folder, lesson in ((".Junk", TO_SPAM), ("", TO_HAM), (".Junk", TO_SPAM)):
        rig.settle()
        if script_first:
            tell(rig, spam(1), bool(folder), user)
        path = ada.move(path, folder)
        rig.settle()
        assert not tell(rig, spam(1), bool(folder), user)
        assert rig.taught() == [lesson]


def test_two_ways_that_race_count_once(rig):
    rig.open()
    with ThreadPoolExecutor(2) as pool:
        for n in range(20):
            assert sum(pool.map(partial(tell, rig, spam(n), True), ["ada", SITE])) == 1


@pytest.mark.parametrize("daemon", ["running", "stopped", "stopped before it came"])
@pytest.mark.parametrize("junk", [True, False])
def test_a_message_that_is_mended_by_a_command_is_taught_once_and_stays_where_it_was_put(rig, daemon, junk):
    ada, wanted = rig.client(), identity(Message(ham(1)))
    raw = rig.start().tagged(ham(1), not junk)
    if daemon == "stopped before it came":
        rig.stop()
    path = ada.append(raw, ".Junk" * (not junk))
    if daemon == "stopped":
        rig.settle()
        rig.stop()
        ada.flag(path, "")
    tell(rig, ham(1), junk)
    assert move_message(rig.state, "ada", wanted, junk)
    assert not move_message(rig.state, "ada", wanted, junk)
    assert identity(Message(fetch_message(rig.state, "ada", wanted))) == wanted
    assert (rig if rig.watcher else rig.start()).taught() == [(Kind.CORRECTION, junk)]
    assert (len(ada.files(".Junk")), len(ada.files())) == (junk, not junk)


def test_what_cannot_be_moved_is_an_error_that_says_why(rig):
    ada = rig.client(folders=[""])
    path, wanted = ada.append(rig.start().tagged(ham(1), False)), identity(Message(ham(1)))
    with pytest.raises(SpamdError, match="no Junk folder"):
        move_message(rig.state, "ada", wanted, True)
    path.unlink()
    with pytest.raises(SpamdError, match="no longer"):
        move_message(rig.state, "ada", wanted, True)
    assert fetch_message(rig.state, "ada", wanted) is None


def test_the_records_say_where_a_message_is_and_what_was_done_with_it(rig):
    def place():
        rig.settle()
        (found,) = records.places(rig.state.database, [identity(Message(ham(1)))])
        return found[1:]

    ada = rig.client()
    path = ada.append(rig.start().tagged(ham(1), True), ".Junk")
    assert place() == ("ada", True, "Junk", Role.JUNK, Flag.NONE)
    path = ada.flag(ada.move(path, ".Archive"), "RS")
    assert place() == ("ada", False, "Archive", Role.ARCHIVE, Flag.SEEN | Flag.ANSWERED)
    path.unlink()
    assert place()[:4] == ("ada", False, "", None)


def test_in_observe_mode_the_other_filters_filing_is_no_correction_and_both_are_judged_by_the_user(rig):
    def arrive(n, ours, theirs, header=True):
        raw = ham(n, headers=[f"X-Spam-Flag: {'YES' if theirs else 'NO'}"] * header)
        path = ada.append(rig.tagged(raw, ours), ".Junk" * theirs)
        rig.settle()
        return path

    ada = rig.client()
    rig.start(mode="observe")
    wrongly_junked, _ = arrive(1, False, True), arrive(2, False, True, header=False)
    only_ours, read = arrive(3, True, False), arrive(4, False, False)
    assert rig.taught() == []
    ada.flag(only_ours, "S").unlink()
    ada.flag(read, "S")
    rig.wait(2 * DAY)
    ada.move(wrongly_junked, "")
    assert rig.taught()[0] == TO_HAM
    rows = {row[0]: row[1:] for row in rig.select("SELECT identity, ours, theirs, said FROM trials")}
    assert [rows[identity(Message(ham(n)))] for n in (1, 2, 3, 4)] == [
        (False, True, False),
        (False, True, True),
        (True, False, None),
        (False, False, False),
    ]
