import pytest

from tests import mailbag
from tests.plugged import AUTHENTICATION, TREE, deliver, names, proof, reasons, untrained

SITE = {"domains": ["acme.test", "northwind.example"]}
NAMES = {"impersonation": {"names": {"Zoë Byron": ["zoe@example.com"]}}}


@pytest.mark.parametrize(
    ("domain", "imitates"),
    [
        ("acrne.test", True),
        ("mail.аcme.test", True),
        ("xn--cme-5cd.test", True),
        ("ac-me.test", True),
        ("northwlnd.example", True),
        ("acme.test", False),
        ("mail.acme.test", False),
        ("acne.test", False),
        ("acme.example", False),
        ("southwind.example", False),
    ],
)
def test_a_look_alike_of_our_domains_is_junked_with_no_table(domain, imitates):
    action, _ = deliver(untrained({}, site=SITE), mailbag.ham(1, sender=f"ceo@{domain}"))
    assert (action.junk, names(action)) == (imitates, ["FROM_LOOK_ALIKE"] * imitates)


@pytest.mark.parametrize("domain", ["nortwhind.example", "northwinds.example", "northwand.example"])
def test_a_neighbour_one_letter_away_gets_points_but_is_not_junked_for_that(domain):
    action, _ = deliver(untrained({}, site=SITE), mailbag.ham(1, sender=f"ada@{domain}"))
    assert (action.junk, names(action)) == (False, ["FROM_ONE_LETTER_OFF"])


def test_our_domains_are_known_from_the_tree_the_user_or_the_delivery(tmp_path):
    raw = mailbag.ham(1, sender="ceo@acrne.test")
    (tmp_path / "acme.test").mkdir()
    assert reasons(untrained({}, maildir=f"{tmp_path}/{{domain}}/{{user}}"), raw) == ["FROM_LOOK_ALIKE"]
    assert reasons(untrained({}, maildir=TREE), raw, "ada@acme.test") == ["FROM_LOOK_ALIKE"]
    assert deliver(untrained({}), raw, recipients=("ada@acme.test",))[0].junk
    assert reasons(untrained({}), b"Delivered-To: ada@acme.test\n" + raw) == ["FROM_LOOK_ALIKE"]
    assert reasons(untrained({}), raw) == []


@pytest.mark.parametrize("site", [SITE, {}])
def test_a_domain_that_the_links_plugin_protects_counts_once(site):
    filter = untrained({"links": {"protected": ["acme.test"]}}, site=site)
    assert reasons(filter, mailbag.ham(1, sender="ceo@acrne.test")) == ["FROM_LOOK_ALIKE"]


@pytest.mark.parametrize(
    ("sender", "reason"),
    [
        ("Zoe Byron <x@example.net>", "PROTECTED_NAME"),
        ('"BYRON, Zoë (CEO)" <x@example.net>', "PROTECTED_NAME"),
        ("=?utf-8?q?Z=D0=BE=E2=80=8Be_Byron?= <x@example.net>", "PROTECTED_NAME"),
        ('"ceo@acme.test" <x@example.net>', "OWN_ADDRESS_AS_NAME"),
        ("Zoë Byron <zoe@example.com>", None),
        ("Zoë Byron <zoe@acme.test>", None),
        ("Zoë Marsh <x@example.net>", None),
    ],
)
def test_our_names_on_outside_addresses_get_points(sender, reason):
    assert reasons(untrained(NAMES, site=SITE), mailbag.ham(1, sender=sender)) == [reason] * bool(reason)


def test_a_persons_outside_address_must_be_proven_where_senders_can_be():
    filter, sender = untrained(NAMES | AUTHENTICATION, site=SITE), "Zoë Byron <zoe@example.com>"
    assert reasons(filter, mailbag.ham(1, sender=sender)) == ["PROTECTED_NAME"]
    assert reasons(filter, mailbag.ham(1, sender=sender, headers=proof("example.com"))) == []
