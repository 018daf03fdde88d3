import pytest

from spamd.mail.message import Message
from tests import mailbag
from tests.trained import judge, teach, trained_filter


@pytest.fixture(scope="module")
def filter():
    return trained_filter()


def explain(filter, raw, user=None, most=10):
    return filter.explain(filter.read(Message(raw)), user, most)


@pytest.mark.parametrize(
    "raw",
    [mailbag.ham(1), mailbag.spam(1), b"", b"x", mailbag.compose("明天开会 😀 Привет " * 400, "😀😀 é")],
    ids=len,
)
def test_clues_add_up_to_the_score_and_the_base_is_that_of_no_evidence(filter, raw):
    explanation, nothing = explain(filter, raw), filter.read(Message(b""))
    nothing.terms = nothing.terms[:0]
    assert sum(clue.points for clue in explanation.clues) == pytest.approx(judge(filter, raw).score)
    assert explanation.clues[-1].points == pytest.approx(
        filter.classifier.judge(nothing, None, 0, 0).score, abs=1e-4
    )


def test_clues_are_readable_and_point_the_right_way(filter):
    raw = mailbag.compose("casino seminar http://deals1.example.net/win", "Hi", "ada@example.org")
    points = {(clue.kind, clue.text): clue.points for clue in explain(filter, raw, most=50).clues}
    assert points["word", "casino"] > 0 > points["word", "seminar"]
    assert points["link", "deals1.example.net/win"] > 0 > points["header", "from: ada@example.org"]


def test_a_users_own_correction_is_named():
    filter = trained_filter()
    teach(filter, mailbag.ham(1), True, "ann", personal=True)
    first = explain(filter, mailbag.ham(1), "ann").clues[0]
    assert (first.kind, first.text) == ("rule", "CORRECTED_COPY")
