import random

import pytest

from tests import mailbag, trained
from tests.plugged import extra_terms, untrained

FILTER = untrained({"links": {"protected": ["MyBank.example"]}})


def linking(target, text="here"):
    return mailbag.compose(
        f'<a href="{target}">{text}</a>', headers=["Content-Type: text/html; charset=utf-8"]
    )


@pytest.mark.parametrize(
    ("target", "text", "signs"),
    [
        ("https://www.example.org/a", "example.org", ""),
        ("https://login.mybank.example", "https://mybank.example/login", ""),
        ("https://example.org", "Read more at example.com", ""),
        ("https://example.org", "version 2.10", ""),
        ("mailto:ada@example.org", "example.com", ""),
        ("https://xn--bcher-kva.example", "bücher.example", ""),
        ("https://пример.рф", "here", ""),
        ("https://пример.com", "here", ""),
        ("https://例えtest.jp", "here", ""),
        ("https://example.net", "www.example.org", "mismatch"),
        ("https://example.org.example.net", "example.org", "mismatch"),
        ("https://example.org@example.net", "example.org", "mismatch"),
        ("https://example.net\\@example.org", "example.org", "mismatch"),
        ("https://one.co.uk", "other.co.uk", "mismatch"),
        ("https://examp1e.org", "example.org", "mismatch look-alike"),
        ("HTTP://www.rnybank.example.", "here", "look-alike"),
        ("https://mybänk.example", "here", "look-alike"),
        ("https://exаmple.org", "here", "look-alike"),
        ("https://" + "соре.com".encode("idna").decode(), "here", "look-alike"),
        ("http://192.0.2.1:8080/x", "here", "raw-address"),
        ("http://3221225985/", "here", "raw-address"),
        ("http://0xC0000201", "here", "raw-address"),
        ("http://%31%39%32.0.2.%31", "here", "raw-address"),
        ("http://[2001:db8::1]/", "here", "raw-address"),
    ],
)
def test_each_sign_becomes_a_term(target, text, signs):
    assert extra_terms(FILTER, linking(target, text)) == {f"link:{sign}" for sign in signs.split()}


def test_links_in_plain_text_count():
    assert extra_terms(FILTER, mailbag.compose("See (http://192.0.2.1).")) == {"link:raw-address"}


def test_by_default_only_a_look_alike_adds_points():
    assert ("LINK_LOOK_ALIKE", 3) in trained.judge(
        FILTER, linking("http://examp1e.org", "example.org")
    ).reasons
    assert "LINK" not in str(trained.judge(FILTER, linking("http://192.0.2.1", "example.org")).reasons)


def test_no_target_raises(caplog):
    chance = random.Random(1)
    pieces = [*"./@:[]%\\-аé9", "xn--", "%ff", "co", "zzzz", "\u202e"]
    for _ in range(500):
        jumble = "".join(chance.choices(pieces, k=chance.randrange(12)))
        extra_terms(FILTER, linking("http://" + jumble, jumble + ".org"))
    assert not caplog.messages
