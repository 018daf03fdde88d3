import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from spamd.feedback.policy import DAY, decide, filed, pass_over, recorded
from spamd.feedback.record import Habits, Record
from spamd.feedback.whereabouts import Whereabouts
from spamd.lesson import Kind
from spamd.settings.tables import Learning

INBOX = Whereabouts(good=True, home=True)
READ = Whereabouts(good=True, home=True, read=True)
ANSWERED = Whereabouts(good=True, home=True, read=True, marked=True)
ANOTHER_IN_INBOX = Whereabouts(good=True, home=True, arrived=True)
OTHER_FOLDER = Whereabouts(good=True)
JUNK = Whereabouts(junk=True)
BOTH = Whereabouts(junk=True, good=True, home=True)
GONE = Whereabouts()
SETTLED = "a day passes"

TO_SPAM, TO_HAM = (Kind.CORRECTION, True), (Kind.CORRECTION, False)
NOTED = (Kind.READING, False)
ATTENTIVE = Habits(corrected=0.0)


def moved(before, where):
    return replace(where, arrived=where.arrived or (where.good and not before.good))


def lessons(record, steps, habits=None, rules=None):
    habits, now, where, taught = habits or Habits(), 10.0, GONE, []
    for step in steps:
        now, where = (
            (now + DAY, replace(where, arrived=False)) if step is SETTLED else (now + 1, moved(where, step))
        )
        record, habits, teaching = decide(record, where, habits, now, rules or Learning())
        taught += [teaching[:2]] if teaching else []
    return taught


@pytest.mark.parametrize(
    ("judged_spam", "steps", "expected"),
    [
        (False, [INBOX, JUNK], [TO_SPAM]),
        (False, [INBOX, BOTH, JUNK], [TO_SPAM]),
        (False, [INBOX, GONE, JUNK], [TO_SPAM]),
        (True, [INBOX, JUNK], [TO_SPAM]),
        (False, [JUNK], [TO_SPAM]),
        (True, [JUNK, INBOX], [TO_HAM]),
        (True, [JUNK, BOTH], []),
        (True, [JUNK, BOTH, INBOX], [TO_HAM]),
        (True, [JUNK, GONE, INBOX], [TO_HAM]),
        (True, [JUNK, OTHER_FOLDER], []),
        (True, [JUNK, OTHER_FOLDER, SETTLED], [TO_HAM]),
        (True, [JUNK, OTHER_FOLDER, GONE, SETTLED], []),
        (False, [INBOX, JUNK, INBOX, JUNK], [TO_SPAM, TO_HAM, TO_SPAM]),
        (False, [INBOX, BOTH, INBOX, SETTLED], [TO_SPAM]),
        (False, [INBOX, BOTH, ANOTHER_IN_INBOX], [TO_SPAM, TO_HAM]),
        (False, [INBOX, GONE, BOTH, INBOX], [TO_SPAM, TO_HAM]),
        (False, [INBOX, GONE, BOTH, JUNK, GONE], [TO_SPAM]),
        (True, [JUNK, GONE, SETTLED], []),
        (False, [INBOX, GONE, SETTLED], []),
        (False, [INBOX, SETTLED], []),
        (False, [ANSWERED, SETTLED], [(Kind.CONFIRMATION, False)]),
        (False, [READ, SETTLED], [NOTED]),
        (True, [READ, SETTLED], []),
        (True, [JUNK, SETTLED], []),
    ],
)
def test_what_moves_teach(judged_spam, steps, expected):
    assert lessons(Record(judged_spam), steps) == expected


def test_reading_confirms_once_settled_for_a_user_who_corrects():
    assert lessons(Record(False), [READ], ATTENTIVE) == [NOTED]
    assert lessons(Record(False), [READ, SETTLED, SETTLED], ATTENTIVE) == [NOTED, (Kind.CONFIRMATION, False)]
    assert lessons(Record(False), [READ, SETTLED], Habits(corrected=-90 * DAY)) == [NOTED]
    assert lessons(Record(False), [ANSWERED, SETTLED], ATTENTIVE, Learning(confirmations=False)) == [NOTED]


def test_spam_is_confirmed_only_by_a_later_visit_to_junk():
    assert lessons(Record(True), [JUNK, SETTLED], Habits(visited_junk=5.0)) == []
    assert lessons(Record(True), [JUNK, SETTLED], Habits(visited_junk=100.0)) == [(Kind.CONFIRMATION, True)]


def test_mail_passed_over_by_a_drag_is_provisional_ham():
    waiting = Record(False, junked=False, since=5.0)
    where = Whereabouts(good=True, home=True, inbox=True)
    record, habits, teaching = pass_over(waiting, where, Habits(corrected=6.0))
    assert teaching[:2] == (Kind.PROVISIONAL, False)
    assert not pass_over(record, where, habits).teaching
    assert not pass_over(waiting, where, Habits(corrected=4.0)).teaching
    assert not pass_over(waiting, where, Habits(corrected=2 * DAY)).teaching


@pytest.mark.parametrize(("judged_spam", "where"), [(False, INBOX), (True, JUNK), (True, INBOX)])
def test_a_mailbox_that_nobody_opens_for_months_teaches_nothing(judged_spam, where):
    once_attentive = Habits(corrected=0.0, visited_junk=0.0)
    assert lessons(Record(judged_spam), [where, *[SETTLED] * 200], once_attentive) == []


def test_our_own_move_teaches_nothing_and_can_be_undone():
    assert lessons(filed(Record(True), 0.0), [JUNK, JUNK, INBOX]) == [TO_HAM]


@pytest.mark.parametrize(("where", "other", "lesson"), [(JUNK, INBOX, TO_HAM), (ANSWERED, JUNK, TO_SPAM)])
def test_restored_mail_teaches_nothing_until_it_is_dragged(where, other, lesson):
    record = recorded(Record(where.junk, junked=not where.junk), where, 0.0, restored=True)
    assert lessons(record, [where, SETTLED, other], Habits(0.0, 100.0)) == [lesson]


@pytest.mark.parametrize("watched", [True, False])
def test_first_seen_in_junk_is_personal_only_while_watching(watched):
    assert decide(Record(False), JUNK, Habits(), 0.0, Learning(), watched).teaching.personal is watched


@pytest.mark.parametrize("seed", range(50))
def test_repeated_events_teach_nothing_and_corrections_alternate(seed):
    chance = random.Random(seed)
    record, habits, now, corrections = Record(chance.choice([True, False, None])), Habits(), 0.0, []
    where = GONE
    for _ in range(40):
        now += chance.choice([1, 3600, DAY])
        where = moved(where, chance.choice([INBOX, READ, ANSWERED, OTHER_FOLDER, JUNK, BOTH, GONE]))
        record, habits, teaching = decide(record, where, habits, now, Learning())
        assert decide(record, replace(where, arrived=False), habits, now, Learning()) == (
            record,
            habits,
            None,
        )
        if teaching and teaching.kind is Kind.CORRECTION:
            assert where.junk == teaching.spam
            corrections.append(teaching.spam)
    assert all(one != next_one for one, next_one in pairwise(corrections))


def test_spam_that_is_first_seen_halfway_through_a_rescue_by_copy_is_learned_as_ham():
    both = Whereabouts(junk=True, good=True, home=True, arrived=True)
    record, habits, teaching = decide(Record(True), both, Habits(), 0, Learning())
    assert teaching is None
    teaching = decide(record, Whereabouts(good=True, home=True), habits, 1, Learning()).teaching
    assert (teaching.kind, teaching.spam) == (Kind.CORRECTION, False)
