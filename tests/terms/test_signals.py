import pytest
from msgspec.structs import replace

from spamd.filter.filter import Filter
from spamd.learning.tuning import STARTING_WEIGHTS
from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.model.classifier import Classifier
from spamd.settings.root import Settings
from tests import mailbag
from tests.model import lookalikes
from tests.terms.reading import sources_of
from tests.trained import judge, teach, trained_filter

HTML = "Content-Type: text/html; charset=utf-8"


def mail(sender="Ada Byron <ada@acme.me.uk>", body="Hello.", subject="A note", *headers):
    return mailbag.compose(body, subject, sender, headers=headers)


def page(body, **fields):
    return mailbag.compose(body, headers=[HTML], **{"sender": "ada@acme.me.uk"} | fields)


def link(target, text="here"):
    return f'<a href="{target}">{text}</a>'


def signals(raw):
    sources = sources_of(raw)
    return {*sources.signals, *sources.names}


CASES = {
    "the sender's domain is acme.me.uk": mail("ada@mail.acme.me.uk"),
    "the sender's host is a subdomain": mail("ada@mail.acme.me.uk"),
    "the sender is at free mail": mail("ada@yahoo.co.jp"),
    "the sender's name matches the domain": mail("Bäckerei Müller <info@backerei-muller.de>"),
    "the sender's name matches no part of the address": mail("Parcel Service <x7@acme.me.uk>"),
    "the sender's name is in another script than the address": mail("Иван Петров <ivan@acme.me.uk>"),
    "the sender's name is an address in another domain": mail('"boss@bank.example" <x@acme.me.uk>'),
    "the sender's name or the subject has disguised letters": mail(subject="Your p\u0430rcel"),
    "the sender's address has 3 or more digits before the @": mail("ada4711@acme.me.uk"),
    "the sender's domain is under a newer generic suffix": mail("ada@acme.shop"),
    "the sender's domain is under a suffix that a company lets": mail("ada@acme.za.com"),
    "Reply-To is at free mail": mail("a@acme.me.uk", "", "", "Reply-To: a@gmail.com"),
    "replies to this free mail go to another address": mail("a@gmail.com", "", "", "Reply-To: b@gmail.com"),
    "a relay has no name": mail("a@b.test", "", "", "Received: from pc (unknown [203.0.113.9]) by mx.t.test"),
    "it answers another message": mail("a@b.test", "", "Re: lunch", "In-Reply-To: <1@t.test>"),
    "the subject says Re:, but it answers no message": mail(subject="RE: lunch"),
    "all of its links are in the sender's domain": page(
        link("https://www.xn--mller-kva.de"), sender="a@müller.de"
    ),
    "none of its links are in the sender's domain": page(link("https://acme.me.uk@other.me.uk/")),
    "every link leads to a bare domain": page(link("https://other.me.uk/")),
    "no link is encrypted": mail(body="See http://www.acme.me.uk/"),
    "the first link is under no suffix": page(link("https://203.0.113.9/")),
    "the first link is under a newer generic suffix": page(link("https://www.acme.shop/")),
    "the first link is under a suffix that a company lets": page(link("https://acme.za.com/")),
    "a link shows one domain and leads to another": page(link("https://a.example", "www.bank.example")),
    "an image comes from pictures.example": page('<img src="https://cdn.pictures.example/1.png">'),
    "it has fewer than 4 links": page(link("https://www.acme.me.uk")),
    "it has 10 to 24 links": page(link("https://www.acme.me.uk") * 10),
    "it has 25 or more links": page(link("https://www.acme.me.uk") * 25),
    "it is a delivery report": lookalikes.bounce().ham,
    "it carries a calendar event": lookalikes.invitation().ham,
    "it is little more than an attached document": lookalikes.invoice().ham,
    "To names nobody": mailbag.compose("Hello", to="undisclosed-recipients:;"),
    "it hides fewer than 300 characters of text (colour)": page('Hi<p style="color:#fff">filler</p>'),
    "it hides 300 or more characters of text (tiny)": page(f'Hi<p style="font-size:0">{"filler " * 99}</p>'),
    "an image comes from cdn.pictures.example": page('<img src="https://CDN.pictures.example/1.png">'),
    "it is HTML only": page("Hello"),
    "the text has fewer than 100 characters": mail(),
    "the text has 1500 or more characters": mail(body="Many words. " * 200),
    "it hides fewer than 300 characters of text (undisplayed)": page('<p style="display:none">Preview</p>Hi'),
    "it hides 300 or more characters of text (colour)": page(f'Hi<p style="color:#fff">{"filler " * 99}</p>'),
}


@pytest.mark.parametrize("signal", CASES)
def test_a_signal_is_given_where_it_holds_and_not_for_plain_mail(signal):
    assert signal in signals(CASES[signal])
    assert signal not in signals(mailbag.ham(1))


@pytest.mark.parametrize(
    ("hop", "route"),
    [
        ("from hi.test (out.acme.me.uk [203.0.113.9]) by mx.t.test (Postfix) with ESMTP", "acme.me.uk"),
        ("from out.acme.me.uk ([203.0.113.9])\n\tby mx.t.test with esmtp (Exim 4.96)", "acme.me.uk"),
        (
            "from out.acme.me.uk ([203.0.113.9]:4711 helo=hi.test) by mx.t.test with esmtps (TLS1.3)\n\t"
            "tls TLS_AES_256_GCM_SHA384\n\t(Exim 4.98)\n\t(envelope-from <ada@acme.me.uk>)",
            "acme.me.uk",
        ),
        ("from [203.0.113.9] (helo=out.acme.me.uk) by mx.t.test with esmtp (Exim 4.96)", "203.0"),
        ("from out.acme.me.uk (unknown [203.0.113.9]) by mx.t.test (Postfix) with ESMTP", "203.0"),
        ('from out.acme.me.uk ([203.0.113.9]) by mx.t.test (8.17) for <"(Exim 4"@t.test>', "203.0"),
    ],
)
def test_a_relay_is_known_by_the_name_that_the_server_verified_and_never_by_its_greeting(hop, route):
    assert sources_of(mail("a@b.test", "", "", f"Received: {hop}")).route == [route]


def test_every_starting_weight_belongs_to_a_signal():
    assert set(STARTING_WEIGHTS) <= set(CASES)


def test_an_empty_model_junks_only_mail_with_many_signs_of_spam():
    filter = Filter(Settings())
    assert judge(filter, page(link("http://prizes.shop/1"), sender="Your Bank <a8812@prizes.shop>")).spam
    good = [
        *(kind().ham for kind in lookalikes.KINDS),
        lookalikes.shop(1),
        page("Photos: " + link("http://photos.example/1"), sender="Mum <jean1954@gmail.com>"),
        page("Agreed. " + link("http://firm.example"), sender="Jo Smith <sales@firm.example>"),
        page(link("https://tool.app/verify", "Confirm your address"), sender="Tool <hello@tool.app>"),
    ]
    assert not any(judge(filter, raw).spam for raw in good)


def test_the_sites_own_mail_outweighs_the_starting_weights():
    filter = trained_filter()
    odd = [
        page(link(f"http://club.shop/{n}"), sender="Secretary <a881@club.shop>", serial=n) for n in range(3)
    ]
    for raw in odd[:2]:
        teach(filter, raw, False, "ann")
    assert not judge(filter, odd[2], "bob").spam


def test_an_explanation_gives_signals_in_words():
    filter = trained_filter()
    explanation = filter.explain(filter.read(Message(mail(subject="Your p\u0430rcel"))))
    assert ("signal", "the sender's name or the subject has disguised letters") in [
        (clue.kind, clue.text) for clue in explanation.clues
    ]


AWKWARD = [
    mail("Praxis Dr. Weber <noreply@termine.online>", "Ihr Termin ist am Montag. http://www.praxis.example"),
    mail("École Pasteur <ce.0751234x@academie.example>", "La sortie est reportée à jeudi."),
    mail("Jane Holt <form@host.cloud>", "Could you quote for a kitchen?", "Enquiry", "Reply-To: j@yahoo.com"),
]
"""Good mail with several signs of spam."""


@pytest.mark.parametrize(("ham", "spam"), [(1, 0), (1, 1), (3, 3), (20, 5)])
def test_a_young_model_junks_no_first_contact_on_the_starting_weights(ham, spam):
    filter = Filter(Settings())
    for n in range(ham):
        teach(filter, mailbag.ham(n), False, kind=Kind.TRAINING)
        if n < spam:
            teach(filter, mailbag.spam(n), True, kind=Kind.TRAINING)
    assert not any(judge(filter, raw).spam for raw in AWKWARD)


def test_a_model_that_the_first_release_began_gets_no_starting_weights():
    filter = Filter(Settings())
    lesson = filter.lesson(filter.read(Message(mailbag.ham(1))), "", Kind.READING, False, b"")
    filter.teach(replace(lesson, version=1))
    filter.classifier = Classifier.load([piece] for piece in filter.classifier.dump())
    assert len({judge(filter, raw).score for raw in CASES.values()}) == 1
