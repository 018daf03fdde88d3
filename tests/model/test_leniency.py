"""A small model that knows one kind of ham must not take every other kind for spam."""

import random

import pytest

from spamd.filter.filter import Filter
from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.model.classifier import Classifier
from spamd.model.presumption import leniency
from spamd.settings.root import Settings
from tests import mailbag
from tests.model.lookalikes import sent
from tests.trained import teach

FIRST_CONTACTS = {
    "Planned work on circuit 4471": "We will replace a line card in our eastern exchange on Sunday. "
    "The circuit may be down for ten minutes between 02:00 and 04:00. No action is needed.",
    "Der Schlüssel": "Ich habe ihn beim Nachbarn im zweiten Stock abgegeben. Er ist ab fünf zu Hause. "
    "Die Blumen sind gegossen, und die Post liegt auf dem Küchentisch.",
    "Répétition": "La chorale se réunit jeudi dans la petite salle, derrière la mairie. "
    "Apportez vos partitions et un crayon, car nous reverrons le deuxième mouvement.",
}


def from_outside(body, subject, serial, domain=None):
    return sent(body, subject, f"kim@{domain or f'firm{serial}.example'}", serial)


def spam(n):
    return from_outside(mailbag.spam(n).decode().partition("\n\n")[2], f"Offer {n}", n)


@pytest.fixture(scope="module")
def filter():
    """All of its ham is from colleagues, and all that came from outside was spam."""
    filter = Filter(Settings())
    for n in range(40):
        teach(filter, mailbag.ham(n), False, kind=Kind.TRAINING)
        teach(filter, spam(n), True, kind=Kind.TRAINING)
    return filter


def judged_at(score, filter, raw):
    """The verdict, were the model to give the message this score."""
    document, classifier = filter.read(Message(raw)), filter.classifier
    [margin] = classifier.margins([document])
    far_below = classifier.judge(document, None, margin, 100).score
    return classifier.judge(document, None, margin, 100 + far_below - score)


@pytest.mark.parametrize(("subject", "text"), FIRST_CONTACTS.items())
def test_unfamiliar_mail_passes_just_above_the_threshold_and_says_why(filter, subject, text):
    raw = from_outside(text, subject, 500)
    spared, junked = judged_at(5.3, filter, raw), judged_at(8, filter, raw)
    assert (spared.spam, [name for name, _ in spared.reasons]) == (False, ["UNFAMILIAR"])
    assert (junked.score, junked.reasons) == (pytest.approx(8), ())


@pytest.mark.parametrize(("subject", "text"), FIRST_CONTACTS.items())
def test_unfamiliar_mail_with_signs_of_spam_does_not(filter, subject, text):
    assert judged_at(5.3, filter, from_outside(f"{text} http://prize.top/", subject, 500, "prize.top")).spam


def test_nor_does_the_kind_of_spam_that_was_learned(filter):
    assert all(judged_at(5.3, filter, spam(n)).spam for n in range(100, 120))


def test_a_model_that_learned_its_spam_from_drags_is_not_lenient():
    filter = Filter(Settings())
    for n in range(40):
        teach(filter, mailbag.ham(n), False, kind=Kind.TRAINING)
        teach(filter, spam(n), True, "ann")
    assert all(judged_at(5.3, filter, from_outside(it, "Hi", 500)).spam for it in FIRST_CONTACTS.values())


def test_leniency_outlasts_a_snapshot(filter):
    loaded, raw = Filter(Settings()), from_outside(FIRST_CONTACTS["Répétition"], "Hi", 500)
    loaded.classifier = Classifier.load([bytes(piece)] for piece in filter.classifier.dump())
    assert not judged_at(5.3, loaded, raw).spam


def test_leniency_never_raises_a_score_and_shrinks_with_signs_of_spam_and_with_ham():
    chance = random.Random(0)
    for _ in range(1000):
        signals, unseen, more = chance.uniform(-6, 10), chance.random(), chance.uniform(0, 3)
        ham, spam = chance.randrange(5000), sorted(chance.sample(range(5000), 2), reverse=True)
        points, most = leniency(signals, unseen, ham, *spam), leniency(signals, 1, ham, *spam)
        assert 0 <= leniency(signals + more, unseen, ham, *spam) <= points <= most
        assert leniency(signals, unseen, ham + 100 * more, *spam) <= points
