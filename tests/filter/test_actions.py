import asyncio

import pytest

from spamd.envelope import Envelope
from spamd.filter.actions import action_for, shown
from spamd.filter.stamp import read_stamp
from spamd.mail.message import Message
from spamd.settings.root import Settings
from spamd.verdict import Verdict
from tests import mailbag
from tests.trained import judge, trained_scanner

FORGED = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=99\n"


def tagged(scanner, raw):
    [action] = asyncio.run(scanner.scan(raw, Envelope("smtp"), [None]))
    return Message(action.apply(raw))


def test_headers_are_spamassassins():
    message = Message(action_for(Verdict(7.34), Settings(), "stamp=s.1.2").apply(mailbag.spam(1)))
    assert message.header("x-spam-status") == "Yes, score=7.3 required=5.0 id=2 stamp=s.1.2"
    assert (message.header("x-spam-flag"), message.header("x-spam-level")) == ("YES", "*******")


def test_ham_is_never_shown_at_the_threshold():
    assert dict(action_for(Verdict(4.99), Settings()).add)["X-Spam-Status"].startswith("No, score=4.9 ")


def test_our_verdict_alone_stands():
    message = tagged(trained_scanner(), FORGED + mailbag.ham(1))
    assert [status[:3] for status in message.headers("x-spam-status")] == ["No,"]
    assert not message.headers("x-spam-flag")


def test_observing_adds_one_field_and_removes_none():
    raw = FORGED + mailbag.spam(1)
    message = tagged(trained_scanner(mode="observe", tagging={"subject_tag": "[SPAM]"}), raw)
    assert message.raw.startswith(b"X-3LM-Status: Yes,")
    assert message.raw.endswith(raw)


def test_a_failure_passes_the_message_untagged(monkeypatch, caplog):
    scanner = trained_scanner()
    monkeypatch.setattr(scanner.filter, "read_all", lambda messages: 1 / 0)
    assert tagged(scanner, FORGED + mailbag.spam(1)).raw == mailbag.spam(1)
    assert "ZeroDivisionError" in caplog.text


def test_mail_that_comes_together_is_ruled_as_it_is_alone_and_fails_alone(monkeypatch):
    scanner, announced = trained_scanner(), []
    mail = [mailbag.spam(1), mailbag.ham(1), mailbag.spam(2), mailbag.ham(2)]
    alone = [judge(scanner.filter, raw) for raw in mail]
    monkeypatch.setattr(scanner.filter.plugins, "terms", lambda it: 1 / 0 if it.raw == mail[1] else ())
    scanner.observers.append(lambda it: announced.append((it.document.message.raw, it.user)))

    async def together():
        return await asyncio.gather(
            *(scanner.scan(raw, Envelope("smtp"), [str(n)]) for n, raw in enumerate(mail))
        )

    assert [action.verdict for [action] in asyncio.run(together())] == [alone[0], None, *alone[2:]]
    assert announced == [(mail[0], "0"), (mail[2], "2"), (mail[3], "3")]


def test_copies_that_come_together_each_have_their_own_time_and_stamp():
    scanner, announced = trained_scanner(), []
    scanner.observers.append(announced.append)

    async def together():
        return await asyncio.gather(
            *(scanner.scan(mailbag.ham(1), Envelope("smtp"), [None]) for _ in range(16))
        )

    assert len({action.add for [action] in asyncio.run(together())}) == 16
    assert len({judged.time for judged in announced}) == 16


def test_a_score_is_shown_rounded_down_to_a_tenth():
    scores = [-12.31, -1.0, -0.01, 0.0, 0.09, 4.99, 105.5]
    assert list(map(shown, scores)) == ["-12.4", "-1.0", "-0.1", "0.0", "0.0", "4.9", "105.5"]


def test_a_stamp_holds_only_for_its_site_body_and_verdict():
    scanner = trained_scanner(tagging={"subject_tag": "[SPAM]"})
    raw = tagged(scanner, mailbag.spam(1)).raw
    assert read_stamp(scanner.key, Message(b"Received: by mx\r\n" + raw.replace(b"\n", b"\r\n"))).spam
    assert read_stamp(b"another site", Message(raw)) is None
    assert read_stamp(scanner.key, Message(raw + b"more")) is None
    assert read_stamp(scanner.key, Message(raw.replace(b"stamp=s", b"stamp=h"))) is None


def test_our_subject_tag_does_not_change_the_score():
    scanner = trained_scanner(tagging={"subject_tag": "[SPAM]"})
    message = tagged(scanner, mailbag.spam(1))
    assert message.subject.startswith("[SPAM] ")
    assert judge(scanner.filter, message.raw) == judge(scanner.filter, mailbag.spam(1))


def test_caution_lowers_every_score():
    usual, cautious = (trained_scanner(tagging={"caution": points}).filter for points in (0, 2))
    assert judge(cautious, mailbag.ham(1)).score == pytest.approx(judge(usual, mailbag.ham(1)).score - 2)
