import pytest

from spamd import troubles
from spamd.errors import SpamdError
from tests import mailbag
from tests.nameserver import FAILING, Nameserver
from tests.plugged import deliver, untrained

LISTED = "9.113.0.203.key.hosts.test"


def judge(zone, raw=b"", client="203.0.113.9", **table):
    table = {"clients": {"key.hosts.test": {"points": 4}}, "domains": {"names.test": {}}} | table
    with Nameserver(zone) as nameserver:
        filter = untrained({"blocklists": table}, dns={"servers": [nameserver.address], "seconds": 10})
        action, message = deliver(filter, raw or mailbag.ham(1), client=client)
    return dict(action.verdict.reasons), filter.read(message).extra, [name for name, _ in nameserver.asked]


def test_a_listed_client_and_a_listed_link_get_points_and_terms():
    zone = {LISTED: ["A 127.0.0.2"], "xn--bcher-kva.me.uk.names.test": ["A 127.0.1.2"]}
    points, terms, _ = judge(zone, mailbag.compose("See http://www.bücher.me.uk/ and http://192.0.2.1/"))
    assert points == {"CLIENT_LISTED": 4, "DOMAIN_LISTED": 3}
    assert terms == ("listed:client:hosts.test", "listed:domain:names.test")


def test_an_ipv6_client_is_asked_about_by_its_nibbles():
    name = ".".join(reversed("20010db8" + "0" * 23 + "1")) + ".key.hosts.test"
    assert judge({name: ["A 127.0.0.2"]}, client="2001:db8::1")[0] == {"CLIENT_LISTED": 4}


@pytest.mark.parametrize(
    "answer", ["127.0.0.1", "127.255.255.254", "127.0.1.255", "127.0.0.255", "192.0.2.80"]
)
def test_an_error_code_is_a_trouble_and_never_a_listing(answer):
    assert judge({LISTED: [f"A {answer}"]})[:2] == ({}, ())
    [trouble] = [it for it in troubles.current().values() if "hosts.test" in it]
    assert answer in trouble
    assert "key" not in trouble
    judge({})
    assert not [it for it in troubles.current().values() if "hosts.test" in it]


def test_a_list_that_fails_lists_nobody():
    assert judge({LISTED: [FAILING]})[:2] == ({}, ())


@pytest.mark.parametrize(("answer", "listed"), [("127.0.0.5", True), ("127.0.0.10", False)])
def test_only_the_named_codes_count(answer, listed):
    clients = {"key.hosts.test": {"codes": ["127.0.0.4/30"]}}
    assert bool(judge({LISTED: [f"A {answer}"]}, clients=clients)[0]) == listed


def test_few_names_are_asked_about_and_none_of_our_own():
    links = mailbag.compose(" ".join(f"http://a{n}.test/" for n in range(99)), sender="b@t.test")
    asked = judge({}, links, client="10.0.0.1")[2]
    assert sorted(asked) == [f"a{n}.test.names.test" for n in range(10)]
    assert judge({}, links, client="127.0.0.1")[2] == []


def test_a_table_that_names_no_list_is_refused():
    with pytest.raises(SpamdError, match="name a list"):
        untrained({"blocklists": {}})
