import random

import msgspec
import pytest
from msgspec.structs import replace

from spamd.filter.filter import Filter
from spamd.lesson import SITE, Kind
from spamd.mail.message import Message
from spamd.model import overrides, snapshot
from spamd.model.classifier import Classifier
from spamd.settings.root import Settings
from tests import mailbag
from tests.trained import judge, teach, trained_filter

ROUTE = ["Received: from out.gazette.example ([192.0.2.7]) by mx.t.test", "List-Id: <weekly.gazette.example>"]
OTHER_ROUTE = [
    "Received: from unknown (HELO pc-77) ([203.0.113.200]) with SMTP; 3 Oct 2026 02:11:09 +0800",
    "X-Mailer: Bulk Sender Professional 11.2 build 7734",
    "Reply-To: collect-your-money@elsewhere.invalid",
    "X-Priority: 1 (Highest)",
]


def edition(n, **fields):
    body = (
        mailbag.ham(5000 + n).partition(b"\n\n")[2].decode()
        + "\nThe Gazette. To leave this list, write to us."
    )
    usual = {"subject": f"Gazette {n}", "sender": "news@gazette.example", "serial": n, "headers": ROUTE}
    return mailbag.compose(body, **usual | fields)


def near_copy(raw):
    body = raw.partition(b"\n\n")[2].decode().replace("Click", "Dear friend, visit")
    return mailbag.compose(body, Message(raw).subject + "!", "other@sender.example", serial=999)


def size(filter):
    return sum(len(piece) for piece in filter.classifier.dump())


def test_an_empty_filter_passes_everything():
    assert not any(judge(Filter(Settings()), mailbag.spam(n)).spam for n in range(10))


@pytest.mark.parametrize("n", range(5))
@pytest.mark.parametrize("recipient", ["ann", "bob", None])
def test_the_first_drag_catches_near_copies_and_nothing_else(n, recipient):
    filter = Filter(Settings())
    teach(filter, mailbag.spam(n), True, "ann")
    assert judge(filter, near_copy(mailbag.spam(n)), recipient).spam
    assert not any(judge(filter, mailbag.ham(other), recipient).spam for other in range(30))


@pytest.mark.parametrize("passed_over", [0, 1, 3, 20])
def test_spam_drags_alone_never_junk_ham(passed_over):
    filter = Filter(Settings())
    for n in range(300):
        teach(filter, mailbag.spam(n), True, "ann")
        if n < passed_over:
            teach(filter, mailbag.ham(n), False, "ann", Kind.PROVISIONAL)
    assert not any(judge(filter, mailbag.ham(n), "ann").spam for n in range(500, 550))
    if passed_over:
        assert sum(judge(filter, mailbag.spam(n), "ann").spam for n in range(500, 550)) >= 45


def test_a_correction_always_takes():
    filter = trained_filter()
    for n in range(100):
        for make, spam in ((mailbag.ham, True), (mailbag.spam, False)):
            teach(filter, make(n), spam, "ann")
            assert judge(filter, make(n, serial=7777), "ann").spam is spam


def test_a_correction_for_the_whole_site_outlasts_later_lessons():
    filter = trained_filter()
    teach(filter, mailbag.spam(1), True, "ann")
    teach(filter, mailbag.ham(1), True, SITE)
    teach(filter, mailbag.spam(2), True, "ann")
    assert judge(filter, mailbag.ham(1, serial=99), "bob").spam


def test_the_last_move_stands():
    filter = trained_filter()
    for spam in (True, False, True, False):
        teach(filter, edition(1), spam, "ann")
        assert judge(filter, edition(1, serial=9), "ann").spam is spam


def test_a_users_old_corrections_still_hold_for_exact_copies(monkeypatch):
    monkeypatch.setattr(overrides, "MOST_ROWS", 5)
    filter = trained_filter()
    for n in range(20):
        teach(filter, mailbag.ham(n), True, "ann", personal=True)
    assert judge(filter, mailbag.ham(0, serial=99), "ann").spam


def test_the_stray_drags_of_an_erratic_user_speak_only_for_exact_copies():
    filter = trained_filter()
    for n in range(12):
        sender = f"news@gazette{n % 3}.example"
        teach(filter, edition(2 * n, sender=sender), True, "ann", personal=True)
        teach(filter, edition(2 * n + 1, sender=sender), False, "ann", Kind.CONFIRMATION)
    teach(filter, edition(50), True, "ann", personal=True)
    assert judge(filter, edition(50, serial=51), "ann").spam
    assert not judge(filter, edition(50, subject="Gazette 50, again"), "ann").spam


def test_two_users_each_get_a_newsletter_where_they_want_it():
    filter = trained_filter()
    for n in range(3):
        teach(filter, edition(n), False, "reader", Kind.READING)
        teach(filter, edition(n), True, "junker")
        assert judge(filter, edition(n, serial=100), "junker").spam
        assert not judge(filter, edition(n, serial=100), "reader").spam
    for n in range(3, 40):
        assert judge(filter, edition(n), "junker").spam
        assert not judge(filter, edition(n), "reader").spam
        assert not judge(filter, edition(n), "newcomer").spam
        teach(filter, edition(n), True, "junker", Kind.CONFIRMATION)


def test_a_rescued_sender_is_not_a_pass_for_whoever_forges_it():
    filter = trained_filter()
    for n in range(3):
        teach(filter, mailbag.spam(n, sender="shop@example.com", headers=ROUTE), False, "ann", personal=True)
    assert not judge(filter, mailbag.spam(9, sender="shop@example.com", headers=ROUTE), "ann").spam
    assert judge(filter, mailbag.spam(9, sender="shop@example.com", headers=OTHER_ROUTE), "ann").spam


def test_junking_a_forgery_leaves_the_real_sender_alone():
    filter = trained_filter()
    for n in range(5):
        teach(filter, edition(n), False, "ann", Kind.CONFIRMATION)
    teach(filter, edition(4, sender="news@gazete.example", headers=OTHER_ROUTE), True, "ann", personal=True)
    assert not judge(filter, edition(4, serial=50), "ann").spam


@pytest.mark.parametrize("days", [1, 100])
def test_one_user_junking_good_mail_does_not_harm_the_others(days):
    filter = trained_filter()
    users = [f"user{n}" for n in range(10)]
    for n in range(200):
        teach(filter, mailbag.ham(n), False, users[n % 10], Kind.CONFIRMATION, when=0.0)
    for n in range(500):
        raw = mailbag.ham(2000 + n, sender=f"friend{n}@example.org")
        teach(filter, raw, True, users[0], when=86400.0 * (1 + n * days // 500))
    misfiled = sum(judge(filter, mailbag.ham(3000 + n), users[1 + n % 9]).spam for n in range(500))
    assert misfiled <= 1


def test_a_message_is_confirmed_once_and_not_after_a_correction():
    filter = trained_filter()

    def probe():
        return judge(filter, edition(1)).score

    teach(filter, edition(1), False, "ann", Kind.CONFIRMATION)
    once = probe()
    teach(filter, edition(1), False, "bob", Kind.CONFIRMATION)
    assert probe() == once
    teach(filter, mailbag.spam(1), True, "ann")
    corrected = probe()
    teach(filter, mailbag.spam(1), False, "bob", Kind.CONFIRMATION)
    assert probe() == corrected


@pytest.mark.parametrize("kind", [Kind.CORRECTION, Kind.TRAINING])
def test_a_personal_lesson_leaves_the_shared_model_alone(kind):
    filter = trained_filter()
    before = judge(filter, edition(1), "bob").score
    teach(filter, edition(1), True, "ann", kind, personal=True)
    assert judge(filter, edition(1), "ann").spam
    assert judge(filter, edition(1), "bob").score == before


def test_a_users_memory_grows_with_their_corrections():
    filter = trained_filter()
    before = size(filter)
    for n in range(200):
        teach(filter, mailbag.spam(n), True, f"user{n}", personal=True)
    assert size(filter) - before < 200 * 450


def test_a_user_who_never_opens_junk_gets_more_caution():
    filter = trained_filter()
    for n in range(60):
        teach(filter, mailbag.spam(n), True, "ann")
    assert judge(filter, edition(1), "ann").score < judge(filter, edition(1), "bob").score - 0.5
    teach(filter, mailbag.spam(99), True, "ann", Kind.CONFIRMATION)
    assert judge(filter, edition(1), "ann").score == judge(filter, edition(1), "bob").score


def test_a_forgotten_user_leaves_no_trace():
    filter = trained_filter()
    teach(filter, edition(1), False, "annabel", Kind.READING)
    teach(filter, mailbag.ham(1), True, "annabel")
    filter.classifier.forget_user("annabel")
    assert b"annabel" not in next(filter.classifier.dump())
    assert not filter.reads_sender(filter.read(Message(edition(1))), "annabel")
    assert not judge(filter, mailbag.ham(1), "annabel").spam


def test_junking_what_surely_looks_good_is_shared_once_a_second_user_agrees():
    filter = trained_filter()
    before = judge(filter, edition(1)).score
    teach(filter, edition(1), True, "ann")
    assert judge(filter, edition(1)).score == before
    teach(filter, edition(1, serial=2), True, "bob")
    assert judge(filter, edition(1)).score > before + 3


def test_a_loaded_classifier_goes_on_exactly_as_the_dumped():
    chance, first, second = random.Random(0), trained_filter(), Filter(Settings())

    def teach_some(*filters):
        for n in chance.sample(range(500), 40):
            raw, spam = chance.choice([mailbag.ham, mailbag.spam])(n), chance.random() < 0.5
            user, kind = (
                chance.choice("abc"),
                chance.choice([Kind.CORRECTION, Kind.CONFIRMATION, Kind.READING]),
            )
            for filter in filters:
                teach(filter, raw, spam, user, kind, when=0.0)

    teach_some(first)
    second.classifier = Classifier.load([piece] for piece in first.classifier.dump())
    teach_some(first, second)
    assert list(map(bytes, first.classifier.dump())) == list(map(bytes, second.classifier.dump()))


@pytest.mark.parametrize("piece", [0, 1, -1])
def test_pieces_load_in_any_parts_but_only_at_their_own_size(piece):
    dumped = list(map(bytes, trained_filter().classifier.dump()))
    pieces = [[whole[:3], b"", whole[3:]] for whole in dumped]
    assert list(map(bytes, Classifier.load(pieces).dump())) == dumped
    for wrong in (dumped[piece][:-1], dumped[piece] + b"\0"):
        pieces[piece] = [wrong]
        with pytest.raises(ValueError):
            Classifier.load(pieces)


def test_a_snapshot_of_a_later_version_is_told_from_a_damaged_one():
    with pytest.raises(snapshot.NewerSnapshotError):
        Classifier.load([[msgspec.msgpack.encode({"version": snapshot.VERSION + 1})]])


def test_a_renamed_user_keeps_her_corrections_and_senders_and_her_later_word_stands():
    filter = trained_filter()
    teach(filter, edition(1), False, "ann", Kind.READING)
    for n in (1, 2):
        teach(filter, mailbag.ham(n), True, "ann", personal=True)
    teach(filter, mailbag.ham(2), False, "anna", personal=True)
    filter.classifier.rename_user("ann", "anna")
    for user, hers in (("anna", True), ("ann", False)):
        assert judge(filter, mailbag.ham(1), user).spam is hers
        assert filter.reads_sender(filter.read(Message(edition(1))), user) is hers
    assert not judge(filter, mailbag.ham(2), "anna").spam


def test_the_first_ham_counts_however_much_spam_came_before():
    filter = Filter(Settings())
    for n in range(8):
        teach(filter, mailbag.spam(n), True, "ann")
    teach(filter, mailbag.ham(1), False, "ann", Kind.PROVISIONAL)
    assert filter.classifier.model.weights.documents[0] == 1


def test_what_an_erratic_user_keeps_is_no_pass_for_its_sender():
    filter = trained_filter()
    for n in range(100, 110):
        teach(filter, mailbag.spam(n), True, kind=Kind.CONFIRMATION)
    for n in range(10):
        teach(
            filter,
            mailbag.spam(n, sender="offers@deals.example"),
            False,
            "ann",
            Kind.CONFIRMATION,
            personal=True,
        )
    assert judge(filter, mailbag.spam(99, sender="offers@deals.example"), "ann").reasons == ()


def margin_of_trained_spam(ham_count, **changes):
    """That of a spam, right after it has been trained on top of so much ham and one other spam."""
    filter = Filter(Settings())
    mail = [*((mailbag.ham(n), False) for n in range(ham_count)), (mailbag.spam(1), True), (UNLIKE, True)]
    for raw, spam in mail:
        document = filter.read(Message(raw))
        filter.teach(replace(filter.lesson(document, SITE, Kind.TRAINING, spam, b""), **changes))
    return filter.classifier.margin(document.terms)


UNLIKE = b"From: x@zorgblat.test\nSubject: Quux wibble\n\nFrobnicate zyzzyva kumquat xylophone."


def test_trained_spam_is_carried_only_a_short_way_while_little_ham_is_known():
    assert 0 < margin_of_trained_spam(5) < 2.5


def test_lessons_of_the_first_version_take_the_whole_steps_that_they_took_then():
    assert margin_of_trained_spam(5, version=1) > 5
