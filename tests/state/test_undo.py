import time

import pytest
from msgspec.structs import replace
from sqlalchemy import text

from spamd.errors import SpamdError
from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.state import undo as undoing
from spamd.state.expiry import expire
from spamd.state.state import State
from spamd.state.undo import confirm, forget_messages, forget_user, preview, redo, rename, undo
from spamd.store import backup, journal, snapshots, tallies, undos, users, verdicts
from spamd.store.tallies import DAY
from tests.store.databases import new_settings, on_both_databases  # noqa: F401
from tests.store.teaching import lessons, mail, scores, teach
from tests.trained import conclude, judge

NOW = time.time()


def replayed(folder, *stretches):
    """The scores of a state that was given only these lessons."""
    with State.open(new_settings(folder / "clean")) as clean:
        for stretch in stretches:
            clean.filter.teach(*stretch)
        return scores(clean, "ada")


def test_undo_leaves_the_model_that_never_saw_the_lessons(settings, tmp_path):
    with State.open(settings) as state, State.open(settings) as other:
        before, after = lessons(state, range(20), when=NOW - 100), lessons(state, range(40, 50), "bruno")
        state.filter.teach(*before)
        teach(state, range(20, 40), wrong=True)
        state.follower.save(1)
        state.filter.teach(*after)
        other.follower.catch_up()
        poisoned = scores(state, "ada")

        assert len(undo(state, "ada", NOW - 50, dry_run=True).lessons) == 20
        assert scores(state, "ada") == poisoned
        assert len(undo(state, "ada", NOW - 50).lessons) == 20
        other.follower.catch_up()
        assert scores(state, "ada") == scores(other, "ada") == replayed(tmp_path, before, after) != poisoned
        assert teach(state, range(20, 40), wrong=True) == 0
        assert undo(state, "ada", NOW - 50).lessons == []


def test_lessons_and_another_undo_during_the_replay_are_respected(settings, tmp_path, monkeypatch):
    with State.open(settings) as state, State.open(settings) as other:
        kept, late = lessons(state, range(10)), lessons(state, range(30, 34))
        state.filter.teach(*kept)
        teach(state, range(10, 20), user="bruno", wrong=True)
        teach(state, range(20, 30), user="chiara", wrong=True)
        rebuild = undoing.rebuild

        def interrupted(*arguments):
            classifier = rebuild(*arguments)
            monkeypatch.undo()
            undo(other, "chiara", 0)
            other.filter.teach(*late)
            return classifier

        monkeypatch.setattr(undoing, "rebuild", interrupted)
        undo(state, "bruno", 0)
        assert scores(state, "ada") == replayed(tmp_path, kept, late)


def test_an_undo_that_a_restore_overtakes_leaves_other_users_lessons(tmp_path, monkeypatch):
    with State.open(new_settings(tmp_path / "a")) as state, State.open(new_settings(tmp_path / "b")) as other:
        teach(state, range(6), user="bruno")
        teach(other, range(6))
        rebuild = undoing.rebuild

        def interrupted(*arguments):
            monkeypatch.undo()
            backup.restore(state.database, other.database)
            return rebuild(*arguments)

        monkeypatch.setattr(undoing, "rebuild", interrupted)
        with pytest.raises(SpamdError, match="no longer the lessons"):
            undo(state, "bruno", 0)
        state.follower.catch_up()
        assert scores(state, "ada") == scores(other, "ada")


def test_old_lessons_expire_without_changing_a_score_and_are_too_old_to_undo(settings, tmp_path):
    with State.open(settings) as state, State.open(settings) as lagging:
        old = lessons(state, range(20), when=NOW - 40 * DAY)
        state.filter.teach(*old[:2])
        lagging.follower.catch_up()
        state.filter.teach(*old)
        teach(state, range(20, 30), when=NOW - 20 * DAY)
        expire(state, NOW)
        assert snapshots.listed(state.database) == [20]
        assert not state.database.select(text("SELECT 1 FROM lessons WHERE seq <= 20 AND terms IS NOT NULL"))
        lagging.follower.catch_up()
        assert scores(lagging, "ada") == scores(state, "ada")

        undone = undo(state, "ada", 0)
        assert (len(undone.lessons), len(undone.too_old)) == (10, 20)
        assert scores(state, "ada") == replayed(tmp_path, old)


def test_after_a_year_only_the_snapshot_is_left_whatever_a_wild_clock_said(settings):
    with State.open(settings) as state:
        teach(state, [0], when=NOW + 9000 * DAY)
        teach(state, range(1, 10))
        before = scores(state, "ada")
        expire(state, NOW + 400 * DAY)
        assert [entry.seq for entry in journal.find(state.database)] == [1]
    with State.open(settings) as state:
        assert scores(state, "ada") == before


def test_a_forgotten_user_is_in_no_table_and_no_snapshot(settings):
    name = "wilhelmina"
    with State.open(settings) as state:
        teach(state, range(4), user=name, when=NOW - 40 * DAY)
        teach(state, range(4, 8), user=name)
        teach(state, range(8, 12))
        state.scanner.observers.append(state.history.observe)
        document = state.filter.read(Message(mail(1)))
        conclude(state.scanner, document.message.raw, name, state.filter.judge(document, name), "smtp")
        state.history.flush()
        expire(state, NOW)

        undone = forget_user(state, name)
        assert (len(undone.lessons), len(undone.too_old)) == (4, 4)
        assert {entry.user for entry in journal.find(state.database)} == {"ada"}
        assert verdicts.recent(state.database, 9) == []
        assert scores(state, name, range(8)) == scores(state, "nobody", range(8))
        for seq in snapshots.listed(state.database):
            assert not any(name.encode() in b"".join(it) for it in snapshots.pieces(state.database, seq))
        assert not any(name.encode() in path.read_bytes() for path in settings.state_folder.glob("*"))


def test_a_forgotten_message_loses_one_users_lesson_or_everyones(settings):
    with State.open(settings) as state:
        untaught = judge(state.filter, mail(1), "ada")
        for user in ("ada", "bruno"):
            teach(state, [1], user=user)
        identity = lessons(state, [1])[0].identity
        assert [entry.user for entry in forget_messages(state, [identity], "bruno").lessons] == ["bruno"]
        assert judge(state.filter, mail(1), "ada").spam
        assert [entry.user for entry in forget_messages(state, [identity], None).lessons] == ["ada"]
        assert judge(state.filter, mail(1), "ada") == untaught
        assert teach(state, [1]) == 0


def figures(state):
    """Ada's corrections as the tiles, the chart and the table of users count them."""
    names = ("correction.ham", "correction.spam")
    hours = tallies.by_hour(state.database, 0).values()
    return {
        tuple(tallies.totals(state.database)[name] for name in names),
        tuple(sum(hour[name] for hour in hours) for name in names),
        journal.corrections_by_user(state.database, 0).get("ada", (0, 0)),
    }


def test_an_undo_takes_back_what_its_preview_showed_and_can_be_taken_back(settings, tmp_path):
    with State.open(settings) as state, State.open(settings) as other:
        shown, later = lessons(state, range(10), wrong=True), lessons(state, range(10, 16))
        state.filter.teach(*shown)
        seen = preview(state.database, "ada", 0)
        assert [row.subject for row in seen.lessons] == [Message(mail(n)).subject for n in range(10)]
        state.filter.teach(*later)
        before = scores(state, "ada", range(20))
        with pytest.raises(SpamdError, match="no longer"):
            confirm(state, "bruno", seen.token)

        undone = confirm(state, "ada", seen.token)
        assert undone.lessons == seen.lessons
        assert (scores(state, "ada"), figures(state)) == (replayed(tmp_path, later), {(3, 3)})

        assert redo(other, undone.id) == seen.lessons
        state.follower.catch_up()
        assert (scores(state, "ada", range(20)), figures(state)) == (before, {(8, 8)})
    with State.open(settings) as state:
        assert scores(state, "ada", range(20)) == before


def test_what_is_forgotten_or_has_expired_is_not_put_back(settings):
    with State.open(settings) as state:
        teach(state, range(2), when=NOW - 40 * DAY)
        teach(state, range(2, 5))
        undone = undo(state, "ada", 0)
        forget_messages(state, [undone.lessons[2].identity], None)
        expire(state, NOW)
        assert [it.lessons for it in undos.listed(state.database)] == [2]
        assert [row.seq for row in redo(state, undone.id)] == [4, 5]
        assert figures(state) == {(1, 1)}


def test_subjects_expire_with_those_of_the_verdicts(settings):
    with State.open(settings) as state:
        teach(state, [0], when=NOW - 8 * DAY)
        teach(state, [1])
        expire(state, NOW)
        assert [bool(row.subject) for row in preview(state.database, "ada", 0).lessons] == [False, True]


def test_a_rename_carries_old_and_new_corrections_through_an_undo_a_restart_and_to_other_hosts(settings):
    def junked(state, user):
        return [n for n in range(0, 10, 2) if judge(state.filter, mail(n), user).spam]

    with State.open(settings) as state, State.open(settings) as other:
        teach(state, range(100, 160), user="", kind=Kind.TRAINING, when=NOW - 50 * DAY)
        for n, user, days in ((0, "ada", 40), (2, "ada", 1), (4, "lovelace", 1), (6, "ada", 0)):
            lesson = lessons(state, [n], user, wrong=True, when=NOW - days * DAY)[0]
            state.filter.teach(replace(lesson, personal=True))
        expire(state, NOW)
        undone = undo(state, "ada", NOW - 60)
        assert (junked(state, "ada"), junked(state, "lovelace")) == ([0, 2], [4])

        rename(state, "ada", "lovelace")
        other.follower.catch_up()
        assert (junked(other, "ada"), junked(other, "lovelace")) == ([], [0, 2, 4])
        assert not users.has_user(state.database, "ada")
        redo(state, undone.id)
        assert junked(state, "lovelace") == [0, 2, 4, 6]
        assert len(undo(state, "lovelace", NOW - 2 * DAY).lessons) == 3
    with State.open(settings) as state:
        assert (junked(state, "ada"), junked(state, "lovelace")) == ([], [0])


def test_lists_are_renamed_and_forgotten_with_their_user(settings):
    with State.open(settings) as state:
        for user, entry in (
            ("ada", "a.example"),
            ("ada", "b.example"),
            ("lovelace", "b.example"),
            (None, "c.example"),
        ):
            state.lists.add(entry, allow=user == "lovelace", user=user)
        rename(state, "ada", "lovelace")
        kept = [(it.user, it.entry, it.allow) for it in state.lists.entries()]
        assert kept == [
            (None, "c.example", False),
            ("lovelace", "a.example", False),
            ("lovelace", "b.example", True),
        ]
        forget_user(state, "lovelace")
        assert [it.entry for it in state.lists.entries()] == ["c.example"]
