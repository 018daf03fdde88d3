import pytest

from spamd.errors import SpamdError
from tests import mailbag, trained
from tests.plugged import AUTHENTICATION, TREE, proof, untrained


def lists(**table):
    return trained.trained_filter(maildir=TREE, plugins={"lists": table, **AUTHENTICATION})


@pytest.mark.parametrize(
    ("entry", "sender", "blocked"),
    [
        ("Ada@Example.ORG ", "Ada <ADA@example.org>", True),
        ("ada@example.org", "bruno@example.org", False),
        ("example.org", "ada@mail.example.org", True),
        ("*@example.org", "ada@example.org.", True),
        ("example.org", "ada@badexample.org", False),
        ("example.org", '"ada@example.org" <ada@example.com>', False),
        ("bücher.example", "ada@xn--bcher-kva.example", True),
        ("example.org", "ada@" + "a." * 100 + "example.org", True),
    ],
)
def test_an_entry_covers_an_address_or_a_domain_and_those_below(entry, sender, blocked):
    assert (
        trained.judge(untrained({"lists": {"block": [entry]}}), mailbag.ham(1, sender=sender)).spam == blocked
    )


@pytest.mark.parametrize(
    ("headers", "spam"), [(proof("example.org"), False), ((), True), (proof("example.net"), True)]
)
def test_only_a_proven_sender_is_allowed(headers, spam):
    raw = mailbag.spam(1, sender="stranger@example.org", headers=headers)
    assert trained.judge(lists(allow=["example.org"]), raw).spam == spam


def test_a_users_lists_come_first_and_then_the_most_exact_entry():
    filter = lists(
        block=["example.org"], allow=["ada@example.org"], users={"Bruno+x@T.test": {"block": ["org"]}}
    )

    def spam(sender, user):
        return trained.judge(filter, mailbag.ham(1, sender=sender, headers=proof("example.org")), user).spam

    assert not spam("ada@example.org", "chiara@t.test")
    assert spam("hiro@example.org", "chiara@t.test")
    assert spam("ada@example.org", "bruno@t.test")


@pytest.mark.parametrize(
    ("plugins", "complaint"),
    [
        ({"lists": {"allow": ["example.org"]}}, "needs .plugins.authentication."),
        ({"lists": {"users": {"ada": {"block": ["example.org"]}}}}, '"ada" is no user'),
        ({"lists": {"block": ["*"]}}, "neither an address nor a domain"),
        ({"lists": {"block": ["a.test, b.test"]}}, "neither an address nor a domain"),
        ({"lists": {"allow": ["a.test"], "block": ["A.test"]}, **AUTHENTICATION}, "both allowed and blocked"),
    ],
)
def test_a_list_that_could_not_work_is_refused(plugins, complaint):
    with pytest.raises(SpamdError, match=complaint):
        untrained(plugins)
