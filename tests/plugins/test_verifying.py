"""`verify = true`, against a nameserver of our own and mail signed by OpenDKIM."""

import base64
import random
import time

import dkim
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from spamd import troubles
from spamd.lesson import Kind
from spamd.mail.message import Message
from tests import mailbag, trained
from tests.nameserver import FAILING, SILENT, Nameserver, txt
from tests.plugged import TREE, deliver, names, received, untrained, verifying
from tests.running import eventually
from tests.signing import crlf, key_records, sealed, signed, signed_by_dkimpy

BANK, LIST, STRANGER = "192.0.2.10", "198.51.100.20", "203.0.113.9"
LISTED = ["List-Id: Birds <birds.lists.test>", "List-Post: <mailto:birds@lists.test>"]


@pytest.fixture(scope="module")
def shared_nameserver():
    with Nameserver() as nameserver:
        yield nameserver


@pytest.fixture
def nameserver(shared_nameserver):
    shared_nameserver.asked.clear()
    shared_nameserver.zone = {
        "bank.test": [
            txt("v=spf1 include:_spf.bank.test -all"),
            *(txt(f"token{n}=" + "x" * 200) for n in range(9)),
        ],
        "_spf.bank.test": [txt("v=spf1 mx:bank.example ip6:2001:db8::/32 -all")],
        "bank.example": ["MX 10 out.bank.example"],
        "out.bank.example": [f"A {BANK}"],
        "_dmarc.bank.test": [txt("v=DMARC1; p=reject")],
        "lists.test": [txt(f"v=spf1 ip4:{LIST} -all")],
        "evil.test": [txt(f"v=spf1 ip4:{STRANGER} -all")],
        **key_records("bank.test", "lists.test", "evil.test", "t.test", "xn--bcher-kva.test"),
    }
    return shared_nameserver


_seconds = iter(range(10_000))


def checker(nameserver, maildir="", **table):
    """Each has its own deadline, and so its own cache."""
    table.setdefault("seconds", 10 + next(_seconds) / 10_000)
    return untrained(**verifying(nameserver, **table), maildir=maildir)


def results(action):
    host, *found = dict(action.add)["Authentication-Results"].split(";\n\t")
    assert host == "mx.t.test"
    return found


def from_bank(n=1, **fields):
    return mailbag.ham(n, **{"sender": "ada@bank.test"} | fields)


def forged(filter, raw, **envelope):
    return deliver(filter, raw, **{"client": STRANGER, "mail_from": "x@evil.test"} | envelope)[0]


def test_genuine_mail_is_proven_and_its_signature_outlasts_our_fields(nameserver):
    filter, raw = checker(nameserver), signed(from_bank(), "bank.test")
    action, message = deliver(filter, raw, client=BANK, mail_from="b@bank.test")
    assert results(action) == [
        "spf=pass smtp.mailfrom=bank.test",
        "dkim=pass header.d=bank.test",
        "dmarc=pass (p=reject) header.from=bank.test",
    ]
    assert filter.plugins.proof(message).domain == "bank.test"
    record = "".join(nameserver.zone["s._domainkey.bank.test"][0].split('"')[1::2])
    assert dkim.verify(action.apply(raw), dnsfunc=lambda name, timeout: record)
    asked = len(nameserver.asked)
    deliver(filter, signed(from_bank(2), "bank.test"), client=BANK, mail_from="c@bank.test")
    assert len(nameserver.asked) == asked


@pytest.mark.parametrize("form", ["simple/simple", "relaxed/relaxed"])
def test_any_body_verifies_with_either_line_end_until_it_is_changed(nameserver, form, monkeypatch):
    monkeypatch.setattr("spamd.mail.cutting.PIECE_BYTES", 7)
    filter, chance = checker(nameserver), random.Random(1)
    for n in range(40):
        body = "".join(chance.choices([" ", "\t", "\n", "\n", "a", "é", " " * 70], k=n))
        raw = signed(mailbag.compose(body, sender="ada@bank.test"), "bank.test", form)
        for copy in (raw, raw.replace(b"\r\n", b"\n")):
            assert "dkim=pass header.d=bank.test" in results(forged(filter, copy))
    for changed in (raw + b"P.S.\r\n", raw.replace(b"A note", b"A bill"), b"From: b@bank.test\r\n" + raw):
        assert "dkim=fail header.d=bank.test" in results(forged(filter, changed))


def test_a_signature_that_anyone_could_add_to_proves_nothing_and_junks_nothing(nameserver):
    filter = checker(nameserver)
    partial = signed_by_dkimpy(from_bank(), "bank.test", length=True)
    assert "dkim=pass header.d=bank.test" in results(forged(filter, partial))
    action = forged(filter, partial + b"Pay!\r\n")
    assert results(action)[1:] == ["dkim=policy header.d=bank.test"]
    assert not action.junk


def test_a_unicode_domain_is_proven_by_its_ascii_form(nameserver):
    filter = checker(nameserver)
    raw = signed_by_dkimpy(mailbag.ham(1, sender="ada@Bücher.test"), "xn--bcher-kva.test")
    assert filter.plugins.proof(deliver(filter, raw)[1]).domain == "xn--bcher-kva.test"


@pytest.mark.parametrize(
    ("record", "sender", "junked"),
    [
        ("v=DMARC1; p=reject", "ada@bank.test", True),
        ("v=DMARC1;P = Quarantine ;", "ada@mail.bank.test", True),
        ("v=DMARC1; p=reject; pct=20", "ada@bank.test", True),
        ("v=DMARC1; p=reject", "x@evil.test\nFrom: ada@bank.test", True),
        ("v=DMARC1; p=reject", "ada@bank.test, x@evil.test", True),
        ("v=DMARC1; p=reject", '"ada@bank.test" <x@evil.test>', False),
        ("v=DMARC1; p=reject; sp=none", "ada@mail.bank.test", False),
        ("v=DMARC1; p=quarantine; pct=20", "ada@bank.test", False),
        ("v=DMARC1; p=none", "ada@bank.test", False),
        ("p=reject", "ada@bank.test", False),
    ],
)
def test_a_forgery_is_junked_where_the_domain_enforces_dmarc(nameserver, record, sender, junked):
    nameserver.zone["_dmarc.bank.test"] = [txt(record)]
    action = forged(checker(nameserver), signed_by_dkimpy(from_bank(sender=sender), "evil.test"))
    assert (action.junk, "DMARC_FAIL" in names(action)) == (junked, junked)


def test_strict_alignment_takes_no_subdomain(nameserver):
    nameserver.zone["bounce.bank.test"] = [txt("v=spf1 +all")]
    assert not forged(checker(nameserver), from_bank(), mail_from="b@bounce.bank.test").junk
    nameserver.zone["_dmarc.bank.test"] = [txt("v=DMARC1; p=reject; aspf=s")]
    assert forged(checker(nameserver), from_bank(), mail_from="b@bounce.bank.test").junk


def test_a_bounce_is_checked_by_its_greeting(nameserver):
    action = forged(checker(nameserver), from_bank(), client="2001:db8::1", mail_from="", helo="bank.test")
    assert results(action)[0] == "spf=pass smtp.mailfrom=bank.test"


@pytest.mark.parametrize("way", ["lmtp", "spamc", "filter", "maildir"])
def test_with_no_client_in_the_envelope_it_is_found_behind_the_relays(nameserver, way):
    filter = checker(nameserver, site={"relays": ["192.0.2.25"]})
    for client, junk in ((BANK, False), (STRANGER, True)):
        chain = ["Return-Path: <b@bank.test>", received("192.0.2.25"), received(client), received(BANK)]
        assert deliver(filter, from_bank(headers=chain), way)[0].junk == junk


def test_a_second_host_is_a_relay_only_if_the_dns_confirms_its_address(nameserver):
    nameserver.zone["edge.t.test"] = ["A 192.0.2.25"]
    filter = checker(nameserver, hosts=["mx.t.test", "edge.t.test"])
    for client, junk in (("192.0.2.25", False), (STRANGER, True)):
        chain = [received(client, "edge.t.test"), received(BANK, by="edge.t.test")]
        assert deliver(filter, from_bank(headers=chain), "lmtp", mail_from="b@bank.test")[0].junk == junk


@pytest.mark.parametrize("client", ["", "172.17.0.1"])
def test_nothing_fails_where_the_real_client_is_unknown(nameserver, client):
    filter = checker(nameserver)
    for sender in ("ada@bank.test", "ceo@t.test"):
        assert not forged(filter, from_bank(sender=sender), client=client).junk


@pytest.mark.parametrize(("way", "junk"), [("imap", False), ("lmtp", True)])
def test_a_hop_within_a_provider_is_not_taken_for_the_sender(nameserver, way, junk):
    hop = f"Received: from in.provider.test ([{STRANGER}]) by store.provider.test with ESMTP id 7; 1 Jan 2026"
    assert (
        deliver(checker(nameserver), from_bank(headers=[hop]), way, mail_from="b@bank.test")[0].junk == junk
    )


def test_a_forgery_of_our_own_domain_is_junked_with_no_policy_at_all(nameserver):
    filter, raw = checker(nameserver, site={"networks": ["192.168.1.0/24"]}), from_bank(sender="ceo@t.test")
    assert names(forged(filter, raw)) == ["FORGED_OWN_DOMAIN"]
    assert not forged(filter, signed(raw, "t.test")).junk
    for envelope in ({"login": "ceo"}, {"client": "192.168.1.7"}, {"client": "127.0.0.1"}):
        action, message = deliver(filter, raw, **{"client": STRANGER, "mail_from": "ceo@t.test"} | envelope)
        assert (action.junk, filter.plugins.proof(message).domain) == (False, "t.test")


def test_a_login_proves_no_domain_but_ours(nameserver):
    filter = checker(nameserver)
    action, message = deliver(filter, from_bank(), client=STRANGER, login="a@t.test", mail_from="a@t.test")
    assert (action.junk, filter.plugins.proof(message).domain) == (False, "")


def through_list(filter, raw, user="a@t.test"):
    return deliver(filter, raw, user=user, client=LIST, mail_from="bounces@lists.test")[0]


@pytest.mark.parametrize("kind", [Kind.TRAINING, Kind.READING, Kind.CORRECTION])
def test_a_list_that_the_user_reads_may_break_dmarc_but_nobody_can_pose_as_it(nameserver, kind):
    filter, post = checker(nameserver, TREE), from_bank(headers=LISTED)
    assert through_list(filter, post).junk
    trained.teach(filter, mailbag.ham(2, headers=LISTED), False, "a@t.test", kind)
    assert "KNOWN_FORWARDER" in names(through_list(filter, post))
    assert not through_list(filter, post).junk
    assert through_list(filter, post, "b@t.test").junk
    assert forged(filter, post, user="a@t.test").junk


def test_a_forwarder_is_known_from_mail_that_the_user_read(nameserver):
    filter = checker(nameserver, TREE)
    envelope = {"user": "a@t.test", "client": LIST, "mail_from": "b@bank.test"}
    assert deliver(filter, from_bank(), **envelope)[0].junk
    _, message = deliver(filter, signed(from_bank(2), "bank.test"), **envelope)
    filter.teach(filter.lesson(filter.read(message), "a@t.test", Kind.READING, False, b"key"))
    assert not deliver(filter, from_bank(), **envelope)[0].junk


@pytest.mark.parametrize("forwarder", ["lists.test", "198.51.100.0/24"])
def test_the_site_can_trust_a_forwarder(nameserver, forwarder):
    filter = checker(nameserver, forwarders=[forwarder])
    assert not through_list(filter, from_bank()).junk
    assert forged(filter, from_bank(), mail_from="bounces@lists.test").junk


def test_an_arc_seal_names_a_forwarder_unless_it_is_broken_or_saw_the_forgery(nameserver):
    filter = checker(nameserver, forwarders=["lists.test"])
    good = sealed(from_bank(), "lists.test", "dmarc=pass header.from=bank.test")
    assert "arc=pass header.d=lists.test" in results(forged(filter, good))
    assert not forged(filter, good).junk
    assert "arc=fail" in results(forged(filter, good + b"More\r\n"))
    assert forged(filter, good + b"More\r\n").junk
    assert forged(filter, sealed(from_bank(), "evil.test", "dmarc=pass header.from=bank.test")).junk
    assert forged(filter, sealed(from_bank(), "lists.test", "dmarc=fail header.from=bank.test")).junk


@pytest.mark.parametrize(
    "host", ["mx.t.test", "MX.t.test./1", '(a) "mx.t.test" 1', "(" + "a" * 3000 + ") mx.t.test"]
)
def test_results_that_arrive_under_our_name_are_removed_and_never_believed(nameserver, host):
    filter = checker(nameserver)
    others = "Authentication-Results: other.test; none"
    claim = f"Authentication-Results: {host}; dmarc=pass header.from=bank.test"
    raw = from_bank(headers=[claim, others, *["X-Pad: 1"] * 600, claim])
    action = forged(filter, raw)
    assert action.junk
    assert b"dmarc=pass" not in action.apply(raw)
    assert others.encode() in action.apply(raw)


def test_stored_mail_gives_the_same_terms_with_no_query(nameserver):
    raw = signed(from_bank(), "bank.test")
    filter = checker(nameserver, hosts=[])
    action, message = deliver(filter, raw, client=BANK, mail_from="b@bank.test")
    stored = action.apply(crlf(received(BANK).encode() + b"\n") + raw)
    nameserver.asked.clear()
    later = checker(nameserver, hosts=[])
    assert later.read(Message(stored)).extra == filter.read(message).extra != ()
    field = "Authentication-Results: " + dict(action.add)["Authentication-Results"]
    assert later.read(Message(from_bank(headers=[field]))).extra == ()
    assert not nameserver.asked


def test_without_verify_no_query_is_made(nameserver):
    forged(checker(nameserver, verify=False), signed(from_bank(), "bank.test"))
    assert not nameserver.asked


@pytest.mark.parametrize("fault", [SILENT, FAILING])
def test_a_dead_resolver_is_a_trouble_and_no_failure_of_the_sender(nameserver, fault, monkeypatch):
    monkeypatch.setattr("spamd_plugins.resolver._PROBE_SECONDS", 0.05)
    nameserver.zone["*"] = [fault]
    filter = checker(nameserver, seconds=0.3 + len(fault) / 1000)
    for sender in ("bank.test", "t.test"):
        raw = signed(from_bank(sender=f"ada@{sender}"), sender)
        action, message = deliver(filter, raw, client=BANK, mail_from=f"b@{sender}")
        assert [it.split()[0] for it in results(action)] == [
            "spf=temperror",
            "dkim=temperror",
            "dmarc=temperror",
        ]
        assert (action.junk, filter.read(message).extra) == (False, ())
    eventually(lambda: nameserver.address in troubles.current().get("dns", ""))
    del nameserver.zone["*"]
    eventually(lambda: "dns" not in troubles.current())


def test_a_forger_gains_nothing_by_breaking_their_own_dns(nameserver):
    nameserver.zone["evil.test"] = nameserver.zone["s._domainkey.evil.test"] = [FAILING]
    assert forged(checker(nameserver), signed(from_bank(), "evil.test")).junk
    eventually(lambda: ("@", "NS") in nameserver.asked or (".", "NS") in nameserver.asked)
    assert "dns" not in troubles.current()


def test_the_authors_signature_is_checked_among_a_crowd_of_others(nameserver):
    crowd = b"".join(
        b"DKIM-Signature: v=1; a=rsa-sha256; d=%d.test; s=s; h=from; bh=AAAA; b=AAAA\r\n" % n
        for n in range(99)
    )
    assert not forged(checker(nameserver), crowd + signed(from_bank(), "bank.test")).junk
    assert len(nameserver.asked) < 10


def test_hostile_mail_costs_little_and_is_still_judged(nameserver, caplog):
    nameserver.zone["evil.test"] = [txt("v=spf1 " + "ip4:10.0.0.1 " * 500 + "include:x.evil.test")]
    nameserver.zone["x.evil.test"] = [
        txt("v=spf1 " + "ip4:10.0.0.1 " * 500 + "a:%{l}.x.test include:evil.test")
    ]
    filter = checker(nameserver)
    good = signed_by_dkimpy(from_bank(), "evil.test", canonicalize=(b"relaxed", b"relaxed"))
    seal = sealed(from_bank(), "evil.test", "none").partition(b"\r\nFrom:")[0] + b"\r\n"
    began = time.process_time()
    for raw in (
        good + b" " * 3_000_000 + b"x",
        good + b"\r\n" * 1_000_000,
        good.replace(b" b=", b" b=" + b"\r\n " * 1000, 1),
        good.replace(b" h=", b" h=" + b"a:" * 1500, 1).replace(b"\r\nTo:", b"\r\na:" * 20_000 + b"\r\nTo:"),
        good.replace(b"Subject: ", b"Subject: " + b"\r\n " * 60_000),
        seal * 100 + good,
    ):
        assert forged(filter, raw).junk
    assert time.process_time() - began < 5
    assert not caplog.messages


def test_no_damage_to_a_signature_raises_or_makes_another_domain_pass(nameserver, caplog):
    filter, chance = checker(nameserver), random.Random(1)
    good = sealed(signed(from_bank(), "evil.test"), "evil.test", "none")
    end = good.index(b"\r\nFrom:")
    for _ in range(150):
        at = chance.randrange(end)
        piece = chance.choice(
            [b"", b";", b"=", b"\xff", b" l=;", b" i=;", b"\0", b" c=x;", b".", b"(", b" x=1;"]
        )
        action = forged(filter, good[:at] + piece + good[at + chance.randrange(4) :])
        assert not any("pass" in it and "bank" in it for it in results(action))
    assert not caplog.messages


def test_an_ed25519_signature_passes(nameserver):
    key = Ed25519PrivateKey.generate()
    public = base64.b64encode(key.public_key().public_bytes_raw()).decode()
    nameserver.zone["s._domainkey.bank.test"] = [txt(f"v=DKIM1; k=ed25519; p={public}")]
    raw = signed(
        from_bank(), "bank.test", key=key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    filter = checker(nameserver)
    assert "dkim=pass header.d=bank.test" in results(forged(filter, raw))
    assert "dkim=fail header.d=bank.test" in results(forged(filter, raw.replace(b"To: a@", b"To: b@")))


@pytest.mark.parametrize("record", ["v=DKIM1; p=", "v=DKIM1; p=AAAA", "v=DKIM1; k=ed25519; p=AAAA", "p;;="])
def test_a_revoked_or_broken_key_proves_nothing(nameserver, record):
    nameserver.zone["s._domainkey.bank.test"] = [txt(record)]
    action = forged(checker(nameserver), signed(from_bank(), "bank.test"))
    assert "dkim=permerror header.d=bank.test" in results(action)


def test_a_sender_that_our_own_server_rewrote_is_checked_as_it_was(nameserver):
    filter, rewritten = checker(nameserver), "SRS0=Ab1c=XY=bank.test=b@t.test"
    assert not forged(filter, from_bank(), client=BANK, mail_from=rewritten).junk
    assert forged(filter, from_bank(), mail_from=rewritten).junk


def test_our_domain_is_known_from_our_hosts_name_but_not_from_a_providers_mailbox(nameserver):
    filter, chain = checker(nameserver), ["Return-Path: <x@evil.test>", received(STRANGER)]
    assert deliver(filter, from_bank(sender="ceo@t.test", headers=chain), "filter", recipients=())[0].junk
    fetched = ["Received: from imap.t.test [192.0.2.99] by pc with IMAP (fetchmail-6.4)", *chain]
    assert not deliver(filter, from_bank(sender="ceo@t.test", headers=fetched), "smtp")[0].junk


def test_a_resolver_that_answers_only_from_its_cache_is_a_trouble(nameserver, monkeypatch):
    monkeypatch.setattr("spamd_plugins.resolver._PROBE_SECONDS", 0.05)
    filter = checker(nameserver)

    def reported():
        n = len(nameserver.asked)
        nameserver.zone[f"_dmarc.{n}.test"] = [FAILING]
        deliver(filter, from_bank(sender=f"a@{n}.test"))
        return "fails for every domain" in troubles.current().get("dns", "")

    eventually(reported)
    deliver(filter, from_bank())
    eventually(lambda: "dns" not in troubles.current())


def test_the_cache_is_bounded_and_keeps_no_answer_past_its_time(monkeypatch):
    monkeypatch.setattr("spamd_plugins.resolver._CACHE_BYTES", 2000)
    with Nameserver({"_dmarc.bank.test": [txt("v=DMARC1; p=none")]}, ttl=0) as nameserver:
        filter = checker(nameserver)
        for domain in ("bank", "bank", "a", "a", "b", "c", "d", "e", "f", "a"):
            deliver(filter, from_bank(sender=f"a@{domain}.test"))
    assert [nameserver.asked.count((f"_dmarc.{it}.test", "TXT")) for it in ("bank", "a")] == [2, 2]


def test_a_free_mail_domain_is_not_ours_because_we_deliver_to_it(nameserver):
    assert not forged(checker(nameserver), from_bank(sender="a@gmail.com"), recipients=("b@gmail.com",)).junk
