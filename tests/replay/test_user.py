from pathlib import Path

import pytest

from spamd.lesson import Kind
from spamd.replay.corpus import parse_index
from spamd.replay.run import replay
from spamd.replay.user import Behaviour, User


class Name(str):
    """Stands for a document."""

    source = ""


class Recorder:
    """Calls a message spam if its name ends in an exclamation mark."""

    def __init__(self):
        self.judged, self.lessons = 0, []

    def judge(self, name):
        self.judged += 1
        return name.endswith("!"), 0.0

    def teach(self, name, teaching, when):
        if teaching.kind in (Kind.CORRECTION, Kind.CONFIRMATION):
            self.lessons.append((self.judged, name, teaching.kind.value, teaching.spam))


def lessons(index, **behaviour):
    recorder = Recorder()
    entries = parse_index(index.replace(",", "\n").encode(), Path("index"))
    names = (Name(entry.name) for entry in entries if entry.judge)
    outcomes = list(replay(entries, names, User(recorder, Behaviour(**behaviour))))
    assert len(outcomes) == recorder.judged
    return recorder.lessons


STREAM = "spam a, ham b, spam c!, ham d!, Ham e, Ham f"


def test_drags_correct_at_once_and_confirm_later():
    assert lessons(STREAM, confirmation_delay=3) == [
        (1, "a", "correction", True),
        (4, "d!", "correction", False),
        (5, "b", "confirmation", False),
        (6, "c!", "confirmation", True),
    ]


@pytest.mark.parametrize("delay", [7, 13, 29, 57, 101])
def test_any_delay_settles_on_time(delay):
    assert len(lessons(",".join(f"spam {n}!" for n in range(300)), confirmation_delay=delay)) == 300 - delay


def test_full_feedback_gives_every_label_at_once():
    assert [(at, name) for at, name, *_ in lessons(STREAM, feedback="full")] == list(
        enumerate(["a", "b", "c!", "d!"], 1)
    )


def test_mistakes_give_only_corrections_after_their_delay():
    assert [told[:2] for told in lessons(STREAM, feedback="mistakes", correction_delay=2)] == [
        (3, "a"),
        (6, "d!"),
    ]


def test_a_user_who_stops_opening_junk_neither_rescues_nor_confirms_there():
    assert [told[1] for told in lessons(STREAM, confirmation_delay=1, junk_until=2)] == ["a", "b"]


def test_delayed_feedback_comes_where_the_index_puts_it():
    assert lessons("Spam a, Ham b, Ham c, SPAM a", feedback="full") == [(3, "a", "correction", True)]


def test_chance_is_seeded_and_has_the_stated_shares():
    stream = ",".join(f"spam {n}" for n in range(1000))
    half = lessons(stream, feedback="mistakes", reported=0.5)
    assert 450 < len(half) < 550
    assert half == lessons(stream, feedback="mistakes", reported=0.5)
    assert half != lessons(stream, feedback="mistakes", reported=0.5, seed=1)
    assert 30 < sum(not spam for *_, spam in lessons(stream, feedback="full", wrong=0.05)) < 70
