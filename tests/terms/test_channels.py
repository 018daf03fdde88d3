import base64
import hashlib
import random

import numpy as np
import pytest

from spamd.terms import channels
from spamd.terms.likeness import likeness, signature
from spamd.terms.text import plain
from tests import mailbag
from tests.model import lookalikes
from tests.terms.reading import sources_of, terms_of


def test_slots_keep_the_meaning_that_they_had_in_the_first_release():
    html = mailbag.compose(
        '<p>Grüße, 会议 <a href="https://example.org/a">here</a>', headers=["Content-Type: text/html"]
    )
    terms = np.concatenate([terms_of(raw) for raw in (mailbag.ham(1), mailbag.spam(1), html)])
    assert hashlib.sha256(terms[terms < 1 << 20].astype("<u4")).hexdigest()[:16] == "2d61f37615c375c1"


def test_terms_that_the_first_release_packed_are_read():
    packed = np.array([2, *[0] * 14, 1, 5, 9, 7], "<u2").tobytes()
    assert channels.unpack(packed).tolist() == [5, 9, 0xF0007]


@pytest.mark.parametrize("count", [0, 1, 10, 20_000])
@pytest.mark.parametrize("edges", [[], [0, 65_535, 65_536, channels.DIMENSIONS - 1]])
def test_packing_loses_nothing(count, edges):
    terms = np.unique(
        [*np.random.default_rng(count).integers(channels.DIMENSIONS, size=count), *edges]
    ).astype(int)
    assert np.array_equal(channels.unpack(channels.pack(terms)), terms)


def test_what_delivery_and_other_filters_add_changes_no_term():
    sent = mailbag.ham(
        1, headers=["Received: from out.example.org ([192.0.2.1])\n\tby mx.t.test with ESMTPS"]
    )
    added = (
        b"From ada@example.org Mon Jan  4 10:00:00 2027\nReturn-Path: <ada@example.org>\n"
        b"Delivered-To: a@t.test\nReceived: from mx.t.test ([192.0.2.9])\n\tby store.t.test with LMTP id 1\n"
        b"Received: from localhost (localhost [127.0.0.1])\n\tby mx.t.test (Postfix) with ESMTP id 2\n"
        b"X-Spam-Flag: YES\nX-Rspamd-Score: 12\nX-Virus-Scanned: yes\nStatus: RO\nX-UID: 7\n"
    )
    assert np.array_equal(terms_of(sent.replace(b"\n", b"\r\n")), terms_of(added + sent))


def test_todays_mail_still_shows_its_sender_subject_text_and_links():
    noise = base64.b64encode(random.Random(0).randbytes(1500)).decode()
    signatures = [
        "ARC-Seal",
        "ARC-Message-Signature",
        "DKIM-Signature",
        *(f"X-Provider-{n}" for n in range(40)),
    ]
    body = (
        "<style>" + ".a { margin: 0 }\n" * 2000 + "</style>"
        '<div style="display:none">' + "unrelated filler " * 1000 + "</div>"
        "<div>" + "&zwnj;&nbsp;&#847; " * 3000 + "</div>"
        '<p>Your parcel is waiting. <a href="https://track.example.net/p">Track it</a></p>'
    )
    headers = [f"{name}: {noise}" for name in signatures] + ["Content-Type: text/html"]
    sources = sources_of(mailbag.compose(body, "Delivery", "post@example.net", headers=headers))
    assert b"from:post@example.net" in sources.header
    assert sources.text == "delivery your parcel is waiting. track it"
    assert sources.links == b"track.example.net/p"


@pytest.mark.parametrize(
    "disguised",
    ["fr\u200bee mo\u00adney", "frее mоnеy", "ｆｒｅｅ\u00a0ｍｏｎｅｙ", "𝐅𝐑𝐄𝐄 𝐦𝐨𝐧𝐞𝐲", "FRΕΕ MΟNEY"],
)
def test_disguises_are_seen_through(disguised):
    assert plain(disguised) == "free money"


def test_other_scripts_are_left_in_their_own():
    assert plain("Скоро оплата PayPal, cкидкa") == "скоро оплата paypal, скидка"


def test_filler_on_top_does_not_hide_the_end():
    assert plain("lorem " * 50_000 + "buy pills").endswith("buy pills")


@pytest.mark.parametrize(
    "alphabet", ["abcdefghijklmnop ", "абвгдежзиклмноп ", "".join(map(chr, range(0x4E00, 0x5000)))]
)
def test_likeness_follows_the_share_of_text_in_common_in_any_script(alphabet):
    chance = random.Random(0)
    first, second, third = ("".join(chance.choices(alphabet, k=600)) for _ in range(3))
    one, *others = (
        signature(terms_of(mailbag.compose(text)))
        for text in (first + second, first + second, first + third, third)
    )
    assert likeness(one, np.array(others))[:, 0] == pytest.approx([1, 1 / 3, 0], abs=0.17)


@pytest.mark.parametrize("name", ["X-Pad", "X-Pad-{n}", "Comments", "X-{letters}"])
@pytest.mark.parametrize("on_top", [False, True])
def test_padding_fields_change_no_term(name, on_top):
    chance = random.Random(0)
    names = (name.format(n=n, letters="".join(chance.choices("abcdefgh", k=9))) for n in range(500))
    padding, hop = [f"{it}: lorem ipsum" for it in names], ["Received: from pc ([203.0.113.9]) by mx.t.test"]
    padded = mailbag.spam(1, headers=padding + hop if on_top else hop + padding)
    assert np.array_equal(terms_of(padded), terms_of(mailbag.spam(1, headers=hop)))


@pytest.mark.parametrize(
    "kind", [lookalikes.quoted, lookalikes.forwarded, lookalikes.quoted_in_html, lookalikes.attached]
)
def test_only_the_start_of_a_quotation_is_read(kind):
    text = sources_of(kind().ham).text
    assert "please delete it" in text and "dear colleague" in text
    assert "current password" not in text


def test_a_message_that_is_all_quotation_is_read_whole():
    quoted = "".join(f"> {line}\n" for line in lookalikes.SCAM.splitlines())
    assert "current password" in sources_of(mailbag.compose(quoted)).text
