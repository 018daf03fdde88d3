import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from sqlalchemy import delete, update

from spamd.filter.filter import Filter
from spamd.state.expiry import expire
from spamd.state.state import State
from spamd.store import journal, snapshots, tallies
from spamd.store.database import StoreError
from spamd.store.tallies import DAY
from tests.store.databases import on_both_databases  # noqa: F401
from tests.store.teaching import lessons, mail, scores, teach
from tests.trained import judge


def test_a_commit_is_learned_at_once_and_a_key_counts_once(settings):
    with State.open(settings) as state:
        assert teach(state, [1, 1, 2]) == 2
        assert judge(state.filter, mail(1), "ada").spam
        before = scores(state)
        assert teach(state, [2, 1]) == 0
        assert scores(state) == before
        assert tallies.totals(state.database) == {"correction.ham": 1, "correction.spam": 1}


def test_the_journal_teaches_just_as_lessons_in_memory_do(settings):
    with State.open(settings) as state:
        plain = State(settings)
        plain.filter = Filter(settings)
        for each in (state, plain):
            each.filter.teach(*lessons(state, range(30), when=1e9))
        assert scores(state, "ada") == scores(plain, "ada")


def test_a_snapshot_and_its_tail_give_identical_scores(settings):
    with State.open(settings) as state:
        teach(state, range(20))
        state.follower.save(20)
        teach(state, range(20, 30))
        state.follower.save(11)
        assert snapshots.listed(state.database) == [20]
        with State.open(settings) as again:
            assert scores(again, "ada") == scores(state, "ada")
            assert again.scanner.key == state.scanner.key


def test_a_follower_misses_none_of_many_concurrent_commits(settings):
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        states = [stack.enter_context(State.open(settings)) for _ in range(4)]

        def commit(state):
            numbers = random.Random(states.index(state)).sample(range(40), 40)
            return sum(teach(state, [n]) for n in numbers)

        commits = [pool.submit(commit, state) for state in states[1:]]
        while not all(future.done() for future in commits):
            states[0].follower.catch_up()
        assert sum(future.result() for future in commits) == 40
        for state in states:
            state.follower.catch_up()
            assert scores(state) == scores(states[0])
        assert [entry.seq for entry in journal.find(states[0].database)] == list(range(1, 41))


def test_a_damaged_snapshot_is_passed_over_and_then_replaced(settings, caplog):
    with State.open(settings) as state:
        teach(state, range(20))
        state.follower.save(1)
        with state.database.transaction() as connection:
            connection.execute(
                update(snapshots.snapshots).where(snapshots.snapshots.c.part == 1).values(data=b"rot")
            )
        with State.open(settings) as again:
            assert scores(again) == scores(state)
            assert "snapshot after lesson 20 is damaged" in caplog.text
            teach(again, [20])
            again.follower.save(1)
            assert snapshots.listed(state.database) == [21]


def test_a_damaged_lesson_is_named_and_does_not_stop_the_rest(settings, caplog):
    with State.open(settings) as state:
        teach(state, [0, 1, 3])
        with state.database.transaction() as connection:
            connection.execute(update(journal.lessons).where(journal.lessons.c.seq == 2).values(body=b"rot"))
    with State.open(settings) as state:
        assert judge(state.filter, mail(3), "ada").spam
    assert "lesson 2 is damaged" in caplog.text


def test_a_damaged_oldest_snapshot_is_an_outage_and_not_an_empty_model(settings):
    with State.open(settings) as state:
        teach(state, range(6), when=time.time() - 50 * DAY)
        expire(state, time.time())
        with state.database.transaction() as connection:
            connection.execute(delete(snapshots.snapshots).where(snapshots.snapshots.c.part > 2))
    with pytest.raises(StoreError, match="no snapshot can be read"), State.open(settings):
        pass
