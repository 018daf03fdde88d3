import pytest

from tests import mailbag, trained
from tests.plugged import reasons, untrained

FILTER = untrained({})


@pytest.mark.parametrize(
    ("name", "subject", "disguised"),
    [
        ("Loans", "Your lоan is ready", True),
        ("L\u200bo\u200ba\u200bn\u200bs", "Ready", True),
        ("𝗟𝗼𝗮𝗻𝘀", "Ready", True),
        ("Shop", "𝗦𝗮𝗹𝗲 today", False),
        ("Иван Петров", "Отчёт по проекту Linux", False),
        ("Işık Aydın", "anti-TNFαb at 5μm", False),
        ("مریم", "می\u200cخواهم نامه\u200cها را", False),
        ("Family 👨\u200d👩\u200d👧\u200d👦", "example\u200b.org", False),
    ],
)
def test_disguised_letters_are_junked_and_other_scripts_are_not(name, subject, disguised):
    raw = mailbag.ham(1, sender=f"{name} <a@example.org>", subject=subject)
    assert (trained.judge(FILTER, raw).spam, reasons(FILTER, raw)) == (
        disguised,
        ["DISGUISED_LETTERS"] * disguised,
    )


def offer(name="Better Sleep", domain="qzv.example", link="http://{}/", headers=()):
    body = "".join(f'<a href="{link.format(domain)}{page}">Look</a>' for page in ("buy", "leave"))
    return mailbag.compose(body, sender=f"{name} <a@{domain}>", headers=["Content-Type: text/html", *headers])


def test_a_throwaway_domain_is_junked_with_nothing_learned():
    assert trained.judge(FILTER, offer()).spam
    assert not trained.judge(untrained({"evasion": {"throwaway_domain": 0}}), offer()).spam


@pytest.mark.parametrize(
    "change",
    [
        {"name": "QZV Support"},
        {"name": "Ирина"},
        {"domain": "qzv.org"},
        {"domain": "qzv.de"},
        {"link": "https://{}/"},
        {"link": "http://click.{}/"},
        {"headers": ["In-Reply-To: <1@t.test>"]},
    ],
)
def test_all_of_its_marks_are_needed(change):
    assert reasons(FILTER, offer(**change)) == []
