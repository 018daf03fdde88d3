import random

import pytest

from tests import mailbag
from tests.plugged import AUTHENTICATION, deliver, extra_terms, received, untrained

FILTER = untrained(AUTHENTICATION)


def terms(*values, sender="ada@example.org"):
    headers = [f"Authentication-Results: {value}" for value in values]
    return extra_terms(FILTER, mailbag.ham(1, sender=sender, headers=headers))


def test_results_become_terms():
    assert terms(
        'MX.t.test 1;\r\n\tdkim=pass (2048-bit key; unprotected) header.d=example.org header.b="a/b+c=";'
        "\r\n\tspf=softfail smtp.mailfrom=x@example.net",
        "mx.t.test; dmarc=none (p=none dis=none) header.from=example.org",
    ) == {"dkim:aligned", "dkim:pass", "dkim:pass:example.org", "spf:softfail", "dmarc:none", "sender:proven"}


@pytest.mark.parametrize(
    "host", ["mx.example.net", "mx.t.test.example.net", "(mx.t.test) x", "x mx.t.test", ""]
)
def test_other_hosts_results_are_ignored(host):
    assert terms(f"{host}; dmarc=pass header.from=example.org") == set()


@pytest.mark.parametrize(
    "result",
    [
        "dmarc=pass header.from=example.org",
        'spf=pass smtp.mailfrom="bounce@example.org"',
        "dkim=fail header.d=example.net; dkim=pass header.i=@example.org",
    ],
)
def test_a_pass_for_the_from_domain_proves_the_sender(result):
    assert "sender:proven" in terms(f"mx.t.test; {result}")


@pytest.mark.parametrize(
    "result",
    [
        "dkim=pass header.d=example.net",
        "dkim=pass header.d=ample.org",
        "dkim=pass header.d=tenant.example.org",
        "dkim=pass header.d=org",
        "dkim=pass header.d=example.net header.i=@example.org",
        "spf=pass smtp.helo=example.org",
        "spf=pass smtp.mailfrom=example.org@example.net",
        "spf=pass smtp.mailfrom=x@example.org; dmarc=fail header.from=example.org",
        'spf=pass smtp.mailfrom="x; dmarc=pass header.from=example.org "@example.net',
        'spf=pass smtp.mailfrom="x@example.org "@example.net',
        r'spf=pass smtp.mailfrom="\"; dmarc=pass header.from=example.org "@example.net',
        "spf=none (a (b); dmarc=pass header.from=example.org ) smtp.mailfrom=example.net",
        "spf=none smtp.mailfrom==?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dexample.org_?=@example.net",
        "spf=pass smtp.mailfrom=x@example.org".rjust(2048 - len("mx.t.test; ")) + ".example.net",
    ],
)
def test_nothing_that_a_sender_can_write_proves_them(result):
    assert "sender:proven" not in terms(f"mx.t.test; {result}")


def test_a_field_below_our_own_cannot_overrule_it():
    found = terms("mx.t.test; dkim=none", "mx.t.test; dkim=pass header.d=example.org")
    assert found == {"dkim:none", "sender:unproven"}


def test_two_from_fields_prove_nothing():
    sender = "ada@example.org\nFrom: bruno@example.net"
    assert "sender:unproven" in terms("mx.t.test; dmarc=pass header.from=example.org", sender=sender)


def test_no_jumble_without_a_pass_proves_a_sender_or_raises(caplog):
    chance = random.Random(1)
    pieces = [*'()";\\= @é', "dkim", "dmarc=fail", "spf=none", "header.d=example.org", "\n\t"]
    for _ in range(500):
        assert "sender:proven" not in terms("mx.t.test;" + "".join(chance.choices(pieces, k=20)))
    assert not caplog.messages


PASS = "Authentication-Results: mx.t.test; dmarc=pass header.from=example.org"
BORDER = received("203.0.113.9")


@pytest.mark.parametrize(
    ("headers", "believed"),
    [
        ([PASS, BORDER], True),
        ([received("127.0.0.1"), PASS, BORDER], True),
        ([PASS.replace("mx.t.test", "(by us) MX.t.test/4Xy12 1"), BORDER], True),
        ([BORDER, PASS.replace("mx.t.test", "mx.t.test/4Xy12")], True),
        ([BORDER, "DKIM-Filter: OpenDKIM Filter v2.11.0 mx.t.test 4Xy12", PASS], True),
        ([BORDER, PASS], False),
        ([BORDER, PASS.replace("mx.t.test", "mx.t.test/Guess")], False),
        ([BORDER, "DKIM-Filter: OpenDKIM Filter v2.11.0 mx.t.test Guess", PASS], False),
        ([BORDER, PASS, received("192.0.2.1")], False),
        ([BORDER, *["X-Pad: " + "x" * 900] * 90, PASS], False),
        (["Authentication-Results: mx.t.test; dkim=none", BORDER, PASS], False),
    ],
)
def test_a_field_that_a_sender_can_have_written_is_removed_and_not_believed(headers, believed):
    raw = mailbag.ham(1, sender="ada@example.org", headers=headers)
    action, message = deliver(FILTER, raw, "lmtp")
    assert (b"dmarc=pass" in action.apply(raw), bool(FILTER.plugins.proof(message).domain)) == (
        believed,
        believed,
    )
    assert ("sender:proven" in extra_terms(FILTER, raw)) == believed


@pytest.mark.parametrize("way", ["milter", "rspamd", "smtp"])
def test_fields_on_top_of_what_an_outside_client_sent_count_only_from_a_host_that_strips(way):
    raw = mailbag.ham(1, sender="ada@example.org", headers=[PASS])
    stripping = untrained({"authentication": {"hosts": ["mx.t.test"], "stripping_hosts": ["mx.t.test"]}})
    for filter, believed in ((FILTER, False), (stripping, True)):
        action, message = deliver(filter, raw, way, client="203.0.113.9")
        assert (not action.drop, bool(filter.plugins.proof(message).domain)) == (believed, believed)


def test_opendkims_results_without_semicolons_are_all_read():
    found = terms("mx.t.test;\n\tdkim=pass header.d=example.net\n\tdkim=pass header.d=example.org")
    assert {"dkim:pass:example.net", "sender:proven"} <= found


@pytest.mark.parametrize(
    ("result", "junked"),
    [
        ("dmarc=fail (p=reject dis=none) header.from=example.org", True),
        ("dmarc=fail (p=QUARANTINE sp=NONE dis=QUARANTINE) header.from=example.org", True),
        ('dmarc=fail reason="No valid SPF" header.from=example.org (policy=reject)', True),
        ("dmarc=fail policy.published-domain-policy=reject header.from=example.org", True),
        ("dmarc=fail action=oreject header.from=example.org", True),
        ("dmarc=fail (p=REJECT sp=NONE dis=NONE) header.from=news.example.org", False),
        ("dmarc=fail (p=none sp=reject dis=none) header.from=example.org", False),
        ("dmarc=fail header.from=example.org", False),
        ("dmarc=temperror (p=reject) header.from=example.org", False),
    ],
)
def test_a_dmarc_failure_that_our_host_reports_is_junked_if_the_policy_enforces(result, junked):
    raw = mailbag.ham(1, sender="ada@example.org", headers=[f"Authentication-Results: mx.t.test; {result}"])
    assert deliver(FILTER, raw, "lmtp")[0].junk == junked
