import random

import pytest

from tests import mailbag
from tests.plugged import AUTHENTICATION, extra_terms, untrained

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
