"""One drag must catch the spam's copies, and leave alone the good mail that resembles it."""

import pytest

from spamd.lesson import Kind
from spamd.mail.message import Message
from tests import mailbag
from tests.model import lookalikes
from tests.model.lookalikes import forgery, sent, shop
from tests.trained import judge, teach, trained_filter

TREE = {"maildir": "/srv/mail/{user}"}
PROVING = {"plugins": {"authentication": {"hosts": ["mx.t.test"]}}}


def site(**settings):
    """Two users, with some everyday mail from outside."""
    filter = trained_filter(**TREE, **settings)
    for n in range(20):
        for raw, spam in ((mailbag.ham(n), False), (mailbag.spam(n + 100), True)):
            message = Message(raw)
            body = raw[message.body_start :].decode()
            again = sent(body, message.subject, message.sender, 1000 + 2 * n + spam)
            teach(filter, again, spam, ("ann", "bob")[n % 2], Kind.CONFIRMATION, when=86400.0 * n)
    return filter


def proven(raw):
    domain = Message(raw).sender.partition("@")[2]
    return f"Authentication-Results: mx.t.test; dmarc=pass header.from={domain}\n".encode() + raw


def rules(filter, raw, user):
    return [name for name, _ in judge(filter, raw, user).reasons]


@pytest.mark.parametrize("kind", lookalikes.KINDS)
def test_a_drag_leaves_good_mail_that_shares_its_text(kind):
    filter, (spam, ham, earlier) = site(), kind()
    for raw in earlier:
        teach(filter, raw, False, "bob", Kind.CONFIRMATION)
    teach(filter, spam, True, "ann")
    assert judge(filter, spam, "ann").spam
    assert not any(judge(filter, ham, user).spam for user in ("ann", "bob", "cy"))


@pytest.mark.parametrize("kind", lookalikes.KINDS)
def test_such_mail_is_no_near_copy_even_if_the_site_has_seen_none_before(kind):
    filter, (spam, ham, _) = trained_filter(), kind()
    teach(filter, spam, True, "ann", personal=True)
    assert rules(filter, ham, "ann") == []


@pytest.mark.parametrize("kind", [lookalikes.bounce, lookalikes.invitation])
def test_a_form_is_no_near_copy_however_little_of_it_differs(kind):
    filter, ham = trained_filter(), kind().ham
    teach(filter, ham.replace(b"firm0", b"far").replace(b"partner0", b"far"), True, "ann", personal=True)
    assert rules(filter, ham, "ann") == []


def test_a_few_words_above_the_same_footer_make_no_near_copy():
    filter = trained_filter()
    advert, note = (
        sent(f"{text}\n{lookalikes.FOOTER}", text[:12], f"{name}@harrowfinch.example", len(name))
        for name, text in (
            ("events", "Book our tax seminar now, at a discount!"),
            ("sue", "The signed lease is on its way."),
        )
    )
    teach(filter, advert, True, "ann", personal=True)
    assert rules(filter, note, "ann") == []


def test_a_near_copy_from_another_sender_is_caught_after_one_drag():
    filter = site()
    teach(filter, lookalikes.quoted().spam, True, "ann", personal=True)
    text = lookalikes.SCAM.replace("colleague", "user").replace("eleven", "six").replace(".net", ".com")
    copy = sent(text, "Your mailbox is full", "admin@it-services.example.com", 9)
    assert judge(filter, copy, "ann").spam and "NEAR_COPY" in rules(filter, copy, "ann")


@pytest.mark.parametrize("read_first", [False, True])
@pytest.mark.parametrize("personal", [False, True])
def test_a_dragged_forgery_catches_the_next_and_leaves_the_real_shop(personal, read_first):
    filter = site()
    for n in range(3):
        teach(filter, shop(n), False, "ann", Kind.CONFIRMATION)
    for n in range(3, 8):
        if read_first:
            teach(filter, forgery(n), False, "ann", Kind.READING)
        teach(filter, forgery(n), True, "ann", personal=personal)
        assert judge(filter, forgery(n + 10), "ann").spam
        assert not any(judge(filter, shop(n), user).spam for user in ("ann", "bob"))
        teach(filter, shop(n), False, "ann", Kind.CONFIRMATION)


def test_a_sender_who_is_read_gets_the_benefit_only_on_their_own_route():
    filter = site()
    teach(filter, shop(1), False, "ann", Kind.READING)
    offer = mailbag.spam(1).partition(b"\n\n")[2].decode()
    real, forged = (
        sent(offer, "Act now", "orders@larchlinen.example", 9, host=it) for it in (None, "x.example")
    )
    assert rules(filter, real, "ann") == ["KNOWN_SENDER"]
    assert rules(filter, forged, "ann") == rules(filter, real, "bob") == []


def test_a_rescue_speaks_for_the_proven_domain_but_not_for_a_forger_or_all_of_free_mail():
    filter = site(**PROVING)
    for sender in ("news@shop.example", "friend@gmail.com"):
        for n in range(3):
            teach(filter, proven(mailbag.spam(n, sender=sender)), False, "ann", personal=True)
    assert not judge(filter, proven(mailbag.spam(9, sender="orders@mail.shop.example")), "ann").spam
    assert not judge(filter, proven(mailbag.spam(9, sender="friend@gmail.com")), "ann").spam
    assert judge(filter, mailbag.spam(9, sender="news@shop.example"), "ann").spam
    assert judge(filter, proven(mailbag.spam(9, sender="stranger@gmail.com")), "ann").spam


@pytest.mark.parametrize(("names", "follows"), [("abc", True), ("aaa", False)])
def test_junking_follows_a_proven_domain_that_changes_its_addresses(names, follows):
    filter = site(**PROVING)
    for n, name in enumerate(names):
        teach(filter, proven(mailbag.ham(50 + n, sender=f"{name}@shop.example")), True, "ann", personal=True)
    assert judge(filter, proven(mailbag.ham(60, sender="z@shop.example")), "ann").spam is follows


def test_other_text_behind_the_same_long_style_sheet_is_no_copy():
    filter, style = site(), "<style>" + ".column { margin: 0 auto }\n" * 2000 + "</style>"
    first, second = (sent(style + text, "News", "a@b.example", 1, "text/html") for text in ("Buy", "Lunch?"))
    teach(filter, first, True, "ann", personal=True)
    assert "CORRECTED_COPY" in rules(filter, first, "ann")
    assert "CORRECTED_COPY" not in rules(filter, second, "ann")


def test_a_correction_of_a_long_message_by_the_first_release_still_applies():
    filter = site()
    raw = mailbag.compose("The choir rehearses in the small hall this week.\n" * 1000)
    document = filter.read(Message(raw))
    assert document.former_content.hex() == "54a168b553a46835d04ce75230683324"
    document.content, document.origin = document.former_content, b""
    filter.teach(filter.lesson(document, "ann", Kind.CORRECTION, True, b"", personal=True))
    assert rules(filter, raw, "ann") == ["CORRECTED_COPY"]


def test_whom_a_message_is_for_does_not_change_its_shared_score():
    def to(name, raw):
        address = f"{name.lower()}@t.test"
        raw = raw.replace(b"To: a@t.test", f"To: {name} Quill <{address}>".encode())
        hop = f"Received: from a.example by mx.t.test with ESMTP\n\tfor <{address}>; today\n"
        return hop.encode() + raw + f"Dear {name}, this was sent to {address}.\n".encode()

    filter = site()
    for n in range(150):
        teach(
            filter, to("Wolfgang", mailbag.spam(n) if n % 5 else forgery(n)), True, "wolfgang", Kind.TRAINING
        )
        teach(filter, to("Beatrix", mailbag.ham(n)), False, "beatrix", Kind.TRAINING)
    for raw in (shop(1), mailbag.ham(900), lookalikes.invoice().ham):
        scores = [judge(filter, to(name, raw)).score for name in ("Wolfgang", "Beatrix", "Newcomer")]
        assert max(scores) - min(scores) < 0.1


@pytest.mark.parametrize("kind", [Kind.CORRECTION, Kind.TRAINING])
def test_a_newsletter_that_a_colleague_reads_is_junked_for_one_user_alone(kind):
    filter = site()
    teach(filter, shop(0), False, "bob", Kind.CONFIRMATION)
    before = judge(filter, shop(9), "cy").score
    for n in (1, 2, 3):
        teach(filter, shop(n), True, "ann", kind)
    assert judge(filter, shop(9), "ann").spam
    assert judge(filter, shop(9), "cy").score == before


def test_junking_some_offers_of_shops_that_one_reads_does_not_weaken_a_rescue():
    filter = site()
    for n in range(4):
        sender = f"news@shop{n}.example"
        teach(filter, mailbag.spam(n, sender=sender), True, "ann")
        teach(filter, mailbag.ham(n, sender=sender), False, "ann", Kind.CONFIRMATION)
    teach(filter, mailbag.spam(7, sender="club@club.example"), False, "ann", personal=True)
    assert "CORRECTED_SENDER" in rules(filter, mailbag.spam(8, sender="club@club.example"), "ann")


@pytest.mark.parametrize("kind", [Kind.CORRECTION, Kind.TRAINING])
def test_an_established_senders_mail_that_nobody_has_read_is_junked_for_one_user_alone(kind):
    filter = site()
    issues = [
        shop(n, link="https://www.larchlinen.example", sender="Larch & Linen <news@larchlinen.example>")
        for n in range(4)
    ]
    before = judge(filter, issues[3], "bob").score
    for raw in issues[:3]:
        teach(filter, raw, True, "ann", kind)
    assert judge(filter, issues[3], "ann").spam
    assert judge(filter, issues[3], "bob").score == before
