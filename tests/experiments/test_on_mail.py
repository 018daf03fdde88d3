import random

import pytest

from spamd.errors import SpamdError
from spamd.experiments.folds import cross_validate, split
from spamd.experiments.models import make
from spamd.filter.filter import Filter
from spamd.mail.message import Message
from spamd.settings.root import Settings
from tests import mailbag

FILTER = Filter(Settings())
COMPARED = ["3lm-paper", "centroid", "artc", "knn"]
MAIL = [(write(n), write is mailbag.spam) for n in range(60) for write in (mailbag.ham, mailbag.spam)]


def read(raw):
    return FILTER.read(Message(raw))


@pytest.mark.parametrize("name", COMPARED)
def test_a_model_passes_mail_at_first_and_learns_from_a_stream(name):
    model, right = make(name), []
    assert model.judge(read(mailbag.spam(0))) <= 0
    model.learn(read(b""), True)
    for raw, spam in MAIL:
        right.append((model.judge(read(raw)) > 0) == spam)
        model.learn(read(raw), spam)
    assert sum(right[-60:]) >= 54


@pytest.mark.parametrize("name, lessons", [("knn", 2000), ("artc", 4000)])
def test_neighbours_are_only_the_latest_lessons(name, lessons):
    model, document = make(name), read(mailbag.compose("barley oats rye"))
    for _ in range(30):
        model.learn(document, True)
    other = read(mailbag.compose("wheat", subject="millet"))
    for _ in range(lessons - 30):
        model.learn(other, False)
    assert model.judge(document) > 0
    for _ in range(30):
        model.learn(other, False)
    assert model.judge(document) < 0


@pytest.mark.parametrize("name", ["3lm", *COMPARED])
def test_cross_validation_tells_the_classes_apart(name):
    figures = cross_validate(name, MAIL, 3, seed=0)
    assert figures["errors"] <= 6
    assert min(figures["precision"], figures["recall"], figures["f1"]) > 0.94


@pytest.mark.parametrize("name", ["3lm", *COMPARED])
def test_no_model_is_tested_on_what_it_was_trained_on(name):
    chance = random.Random(0)
    assert cross_validate(name, [(raw, chance.random() < 0.5) for raw, _ in MAIL], 3, seed=0)["errors"] > 40


@pytest.mark.parametrize("name", ["3lm", *COMPARED])
def test_mail_of_one_class_and_with_no_words_can_be_cross_validated(name):
    assert cross_validate(name, [(b"", False)] * 4, 2, seed=0)["errors"] == 0


def test_each_message_is_tested_once_and_trained_on_otherwise():
    folds = split(11, 3, seed=0)
    assert sorted(n for _, testing in folds for n in testing) == list(range(11))
    assert all(sorted([*training, *testing]) == list(range(11)) for training, testing in folds)


def test_more_folds_than_messages_are_refused():
    with pytest.raises(SpamdError, match="3 messages cannot be split into 5 folds"):
        cross_validate("knn", MAIL[:3], 5, seed=0)
