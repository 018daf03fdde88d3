import base64

import pytest
from spamd_plugins.rules import GTUBE

from spamd.errors import SpamdError
from tests import mailbag, trained
from tests.plugged import TREE, deliver, names, received, untrained


def with_rule(**rule):
    return untrained({"rules": {"match": {"my rule": rule}}}, maildir=TREE)


@pytest.mark.parametrize(
    "raw",
    [
        mailbag.compose(f"A test.\n{GTUBE}\n"),
        mailbag.compose(f"<p>{GTUBE}</p>", headers=["Content-Type: text/html"]),
        mailbag.compose(
            base64.encodebytes(GTUBE.encode()).decode(), headers=["Content-Transfer-Encoding: base64"]
        ),
        mailbag.ham(1) + GTUBE.encode(),
    ],
)
def test_gtube_is_spam_with_no_table_and_nothing_learned(raw):
    action, _ = deliver(untrained({}, tagging={"refuse_above": 50}), raw)
    assert (action.junk, action.refuse, names(action)) == (True, True, ["GTUBE"])


def test_a_word_about_gtube_is_no_test():
    assert not trained.judge(untrained({}), mailbag.compose("Did you send the GTUBE string?")).spam


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ({"headers": {"Subject": "^grüße"}}, True),
        ({"headers": {"x-tag:": "two"}}, True),
        ({"headers": {"X-Tag": ""}}, True),
        ({"headers": {"X-Other": ""}}, False),
        ({"headers": {"X-Tag": "one", "Subject": "invoice"}}, False),
        ({"client": ["203.0.113.0/24"]}, True),
        ({"client": ["198.51.100.1"]}, False),
        ({"helo": r"\.example\.org$"}, True),
        ({"mail_from": "^$"}, True),
        ({"mail_from": "@"}, False),
        ({"recipient": "^a@"}, True),
        ({"recipient": "^b@"}, False),
        ({"login": "."}, False),
    ],
)
def test_a_rule_applies_when_all_its_conditions_hold(condition, holds):
    headers = [received("203.0.113.9"), received("198.51.100.1"), "X-Tag: one", "X-Tag: two"]
    raw = mailbag.ham(1, subject="=?utf-8?q?Gr=C3=BC=C3=9Fe?=", headers=headers)
    envelope = {"mail_from": "", "recipients": ("a@t.test", "b@t.test")}
    action, _ = deliver(with_rule(**condition, points=2.5), raw, "lmtp", "a@t.test", **envelope)
    assert action.verdict.reasons == ((("MY_RULE", 2.5),) if holds else ())


@pytest.mark.parametrize(("verdict", "raw"), [("spam", mailbag.ham(1)), ("ham", mailbag.spam(1))])
def test_a_rule_can_settle_the_verdict(verdict, raw):
    rule = {"headers": {"To": "a@"}, "verdict": verdict}
    assert (
        trained.judge(trained.trained_filter(plugins={"rules": {"match": {"r": rule}}}), raw).label == verdict
    )


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"points": 1}, "no condition"),
        ({"helo": "a"}, 'either "points" or "verdict"'),
        ({"helo": "(", "points": 1}, "no regular expression"),
        ({"client": ["mx.test"], "points": 1}, "mx.test"),
        ({"headers": {"a b": "c"}, "points": 1}, "not the name of a header field"),
    ],
)
def test_a_rule_that_could_not_work_is_refused_by_name(rule, complaint):
    with pytest.raises(SpamdError, match=f'rule "my rule": .*{complaint}'):
        with_rule(**rule)
