"""The whole loop, as docs/setup-postfix.md sets it up: Postfix, the filter, Dovecot, and an IMAP client."""

import functools
import itertools
import json
import random
import re
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from spamd.milter.listener import MilterListener
from tests import mailbag
from tests.nameserver import Nameserver
from tests.running import Daemon, eventually
from tests.servers import manual
from tests.servers.client import Client, crlf, on_the_wire
from tests.servers.listening import Listening, free_port
from tests.servers.private import DOMAIN, Dovecot, Postfix, open_folder
from tests.servers.proxying import is_spam, scanner, untagged
from tests.servers.senders import BANK, STRANGER, ZONE, from_bank, from_colleague, results
from tests.servers.sink import Sink
from tests.signing import key_records, signed

STORES = {
    "plain": "",
    "fs": "userdb_mail=maildir:~/Maildir:LAYOUT=fs",
    "gz": "userdb_zlib_save=gz",
    "zstd": "userdb_zlib_save=zstd userdb_maildir_copy_with_hardlinks=no",
}
TEN = [f"u{n}" for n in range(10)]
USERS = {
    **dict.fromkeys(["a", "b", "pop", "ruled", *TEN], ""),
    "full": "userdb_quota_rule=*:bytes=1B",
    **STORES,
}
SITES = {
    "hop": ("LMTP hop", False),
    "hop with Sieve": ("LMTP hop", True),
    "after": ("After the queue", True),
    "before": ("Before the queue", False),
    "milter": ("Milter", False),
}
PLACEMENTS = ["hop", "after", "before", "milter"]
_serials = itertools.count(5000)


@contextmanager
def set_up(placement, sieve):
    with (
        open_folder() as folder,
        Sink() as world,
        Dovecot(folder / "dovecot", USERS, sieve) as dovecot,
        Nameserver(ZONE | key_records("bank.test")) as dns,
    ):
        places = {**dovecot.places, "/var/lib/spamd-3lm": folder / "state"}
        places |= {port: free_port() for port in ("10024", "10025", "10026", "10027")}
        main, master = (manual.lines("postfix", placement, file, places) for file in ("main.cf", "master.cf"))
        main = main or f"virtual_transport = lmtp:unix:{places['/run/dovecot']}/lmtp\n"
        settings = manual.settings("postfix", placement, places) | manual.settings(
            "postfix", "POP3 users", {"example.org": DOMAIN}
        )
        for n, user in enumerate(["a", "b", "pop", *STORES]):
            with dovecot.login(user) as mailbox:
                for k in range(6 * n, 6 * n + 6):
                    mailbox.imap.append("INBOX", r"(\Seen)", None, crlf(mailbag.ham(k)))
                    mailbox.imap.append("Junk", r"(\Seen)", None, crlf(mailbag.spam(k)))
        with (
            Daemon(folder / "spamd", dns={"servers": [dns.address]}, **settings) as daemon,
            Postfix(folder / "postfix", world.address[1], main, master) as postfix,
        ):
            eventually(lambda: is_spam(daemon.command("filter", input=mailbag.spam(999), text=False).stdout))
            yield SimpleNamespace(world=world, dovecot=dovecot, daemon=daemon, postfix=postfix)


@pytest.fixture(scope="module")
def sites():
    """Each site starts when it is first needed, and serves the tests that follow."""
    with ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(set_up(*SITES[name])))


@pytest.fixture
def site(sites, request):
    return sites(request.param)


def at(*names):
    return pytest.mark.parametrize("site", names, indirect=True)


def send(site, message, *users):
    with Client(site.postfix.address, source=STRANGER) as client:
        return client.send(message, *(f"{user}@{DOMAIN}" for user in users), sender="s@example.net")


def deliver(site, message, user, mailbox):
    """The folder in which the message comes to rest."""
    assert send(site, message, user) == ["250"]
    stored = eventually(lambda: mailbox.peek(message, "INBOX") or mailbox.peek(message, "Junk"))
    folder = "Junk" if is_spam(stored) else "INBOX"
    mailbox.fetch(message, folder)
    return folder


def drag_and_see(site, user, by):
    """Mail that is dragged one way and then back has its next copy filed where the user last put it."""
    # Its words are its own, so that what it teaches leaves the other tests' mail alone.
    words = random.Random(next(_serials)).randbytes(200).hex(" ", 3)
    sender = f"news@{words[:6]}.example.com"
    copies = (mailbag.compose(words, words[:20], sender, serial=serial) for serial in _serials)

    def next_copy_if_in(folder):
        """The process that judges hears of a lesson a moment after it is logged."""
        copy = next(copies)
        return deliver(site, copy, user, mailbox) == folder and copy

    with site.dovecot.login(user) as mailbox:
        message = next(copies)
        source = deliver(site, message, user, mailbox)
        for _ in range(2):
            target = "Junk" if source == "INBOX" else "INBOX"
            taught = site.daemon.log.count("lesson=correction")
            mailbox.move(message, source, target, by)
            site.daemon.await_log("lesson=correction", taught + 1)
            message, source = eventually(functools.partial(next_copy_if_in, target), 10), target


@at("after", "before", "milter")
def test_a_drag_changes_where_the_next_copy_goes(site):
    drag_and_see(site, "plain", "MOVE")


@at("hop", "hop with Sieve")
@pytest.mark.parametrize(
    ("user", "by"),
    [
        ("plain", "MOVE"),
        ("plain", "APPEND"),
        ("fs", "MOVE"),
        ("fs", "COPY"),
        ("gz", "APPEND"),
        ("zstd", "COPY"),
    ],
)
def test_every_way_of_moving_teaches_in_every_kind_of_store(site, user, by):
    drag_and_see(site, user, by)


@at(*PLACEMENTS)
def test_mail_arrives_whole_for_each_recipient_under_our_verdict_alone(site):
    body = ".\n..two\nGrüße\n" + mailbag.ham(1).decode().partition("\n\n")[2]
    message = mailbag.compose(body, serial=next(_serials))
    with Client(site.postfix.address) as client:
        envelope = ["MAIL FROM:<s@example.net> SIZE=900 BODY=8BITMIME RET=HDRS ENVID=Id"]
        envelope += [f"RCPT TO:<{user}@{DOMAIN}> NOTIFY=FAILURE" for user in ("Alias", "B+ext")]
        assert client.codes(*envelope) == ["250"] * 3
        assert client.data(on_the_wire(b"X-Spam-Flag: YES\nX-Spam-Status: Yes\n" + message)) == ["250"]
    for user in "ab":
        with site.dovecot.login(user) as mailbox:
            stored = mailbox.fetch(message, "INBOX")
        assert stored.endswith(crlf(message))
        assert not is_spam(stored)
        assert b"X-Spam-Flag" not in stored


@at(*PLACEMENTS)
def test_ten_recipients_get_their_mail_without_a_retry(site):
    message, deferred = mailbag.ham(next(_serials)), site.postfix.log.count("status=deferred")
    assert send(site, message, *TEN) == ["250"] * 10
    site.postfix.await_log("(?s)(to=<u\\d@[^\\n]*relay=[^\\n]*status=sent[^\\n]*Saved.*?){10}")
    assert site.postfix.log.count("status=deferred") == deferred


@at(*PLACEMENTS)
def test_a_sender_is_proven_and_a_forger_junked_whatever_the_forger_claims(site):
    def arrives(message, source, folder, claim=""):
        with Client(site.postfix.address, source=source) as client, site.dovecot.login("a") as mailbox:
            assert client.codes(f"MAIL FROM:<news@bank.test>{claim}", f"RCPT TO:<a@{DOMAIN}>") == ["250"] * 2
            assert client.data(on_the_wire(message)) == ["250"]
            return mailbox.fetch(message, folder)

    true = arrives(from_bank(), BANK, "INBOX")
    assert (results(true)["spf"], results(true)["dmarc"]) == ("pass", "pass")
    name = re.search(rb"Authentication-Results: ([^;]+)", true)[1]
    lie = b"Authentication-Results: %s; dmarc=pass header.from=bank.test\n" % name
    assert results(arrives(lie + from_bank(), STRANGER, "Junk", " AUTH=news@bank.test"))["dmarc"] == "fail"
    forwarded = signed(from_bank("x" * 1200), "bank.test", "simple/simple")
    assert results(arrives(forwarded, STRANGER, "INBOX"))["dkim"] == "pass"


@at("hop")
@pytest.mark.parametrize(("login", "folder"), [("LOGIN=b", "INBOX"), ("", "Junk")])
def test_a_colleague_who_logged_in_from_home_is_no_forger(site, login, folder):
    message = from_colleague()
    with Client(site.postfix.submission) as client, site.dovecot.login("a") as mailbox:
        assert client.codes(f"XCLIENT ADDR=203.0.113.9 {login}".strip()) == ["220"]
        client.hello()
        assert client.send(message, f"a@{DOMAIN}", sender=f"b@{DOMAIN}") == ["250"]
        assert mailbox.fetch(message, folder)


@at("hop")
def test_mail_from_a_program_on_the_server_is_no_forgery(site):
    site.postfix.sendmail(message := from_colleague(), f"a@{DOMAIN}")
    with site.dovecot.login("a") as mailbox:
        assert mailbox.fetch(message, "INBOX")


def await_watcher(site, user, mailbox):
    """It takes changes in order, so once it has judged a later message it has seen the earlier ones."""
    line = f"user={user}@{DOMAIN} way=maildir"
    judged = site.daemon.log.count(line)
    mailbox.imap.append("INBOX", None, None, crlf(mailbag.ham(next(_serials))))
    site.daemon.await_log(line, judged + 1)


@at("hop with Sieve")
def test_neither_sieve_nor_the_watcher_overrides_a_users_own_rule(site):
    kept = mailbag.spam(next(_serials))
    with site.dovecot.login("ruled") as mailbox:
        for user in "ab":
            with site.dovecot.login(user) as other:
                assert deliver(site, mailbag.spam(next(_serials)), user, other) == "Junk"
                await_watcher(site, user, other)
        home = site.dovecot.folder / "vmail" / DOMAIN / "ruled"
        (home / ".dovecot.sieve").write_text('require "fileinto"; fileinto "INBOX";')
        assert send(site, kept, "ruled") == ["250"]
        assert is_spam(eventually(lambda: mailbox.peek(kept, "INBOX") or mailbox.peek(kept, "Junk")))
        await_watcher(site, "ruled", mailbox)
        assert mailbox.peek(kept, "INBOX")


@at(*PLACEMENTS)
def test_a_message_scores_alike_on_the_way_in_and_in_the_mailbox(site):
    message = mailbag.ham(next(_serials))
    with site.dovecot.login("a") as mailbox:
        stored = mailbox.fetch(message, deliver(site, message, "a", mailbox))
    later = json.loads(
        site.daemon.command("classify", "--json", "--user", f"a@{DOMAIN}", "-", input=stored.decode()).stdout
    )
    assert later["score"] == pytest.approx(float(re.search(rb"score=(\S+)", stored)[1]), abs=1)


@at(*PLACEMENTS)
def test_mail_that_users_send_bypasses_the_filter(site):
    message = mailbag.spam(next(_serials))
    with Client(site.postfix.submission) as client:
        assert client.send(message, "friend@example.net") == ["250"]
    [sent] = eventually(lambda: [mail for mail in site.world.mail if mail.message.endswith(crlf(message))])
    assert b"X-Spam" not in sent.message


@at(*SITES)
def test_a_pop3_user_finds_their_spam_in_the_inbox(site):
    first, second = mailbag.spam(next(_serials)), mailbag.spam(next(_serials))
    with site.dovecot.login("pop") as pop, site.dovecot.login("b") as other:
        assert send(site, first, "pop") == ["250"]
        assert is_spam(pop.fetch(first, "INBOX"))
        assert deliver(site, second, "b", other) == "Junk"
        assert pop.fetch(first, "INBOX")


@at("hop")
def test_a_recipient_over_quota_and_an_unknown_one_bounce_alone(site):
    message = mailbag.ham(next(_serials))
    assert send(site, message, "a", "full", "nobody", "b") == ["250"] * 4
    for user, status in {"full": "bounced .* 552", "nobody": "bounced .* 550"}.items():
        site.postfix.await_log(f"to=<{user}@.*status={status}")
    for user in "ab":
        with site.dovecot.login(user) as mailbox:
            assert mailbox.fetch(message, "INBOX")


@at(*PLACEMENTS)
def test_mail_waits_while_the_filter_is_down(site):
    message, deferred = mailbag.ham(next(_serials)), site.postfix.log.count("status=deferred")
    site.daemon.stop()
    try:
        [code] = send(site, message, "a")
        if code == "250":
            eventually(lambda: site.postfix.log.count("status=deferred") > deferred)
    finally:
        site.daemon.start()
    if code == "250":
        site.postfix.flush()
    else:
        assert (code[0], send(site, message, "a")) == ("4", ["250"])
    with site.dovecot.login("a") as mailbox:
        assert not is_spam(mailbox.fetch(message, "INBOX"))


@at("after", "before")
def test_postfix_still_logs_the_true_client(site):
    assert send(site, mailbag.ham(next(_serials)), "a") == ["250"]
    site.postfix.await_log(r"orig_client=\S*\[127\.0\.0\.2\]")


@at("before", "milter")
def test_before_the_queue_spam_can_be_refused_or_have_its_subject_tagged(site):
    message = mailbag.spam(next(_serials), subject="Claim your\n\tcash prize")
    try:
        assert site.daemon.reload(tagging={"refuse_above": 5.0})
        assert send(site, message, "b") == ["550"]
        assert site.daemon.reload(tagging={"subject_tag": "[SPAM]"})
        with site.dovecot.login("b") as mailbox:
            stored = mailbox.fetch(message, deliver(site, message, "b", mailbox))
        assert stored.endswith(crlf(message).replace(b"Subject: ", b"Subject: [SPAM] "))
    finally:
        site.daemon.reload(tagging={})


@at("hop")
def test_parameters_that_dovecot_refuses_do_not_reach_it(site):
    envelope = ["MAIL FROM:<s@example.net> SIZE=900 SMTPUTF8 RET=HDRS", f"RCPT TO:<a@{DOMAIN}> NOTIFY=NEVER"]
    with Client(site.dovecot.folder / "run/lmtp", "LHLO") as client:
        assert client.codes(envelope[0]) == ["555"]
    with Client(site.daemon.addresses["lmtp"], "LHLO") as client:
        assert client.codes(*envelope) + client.data(on_the_wire(mailbag.ham(next(_serials)))) == ["250"] * 3


@pytest.mark.parametrize("recipients", [["x@example.net"], ["x@example.net", "y@example.net"]])
def test_the_milter_judges_the_very_message_that_postfix_passes_on(recipients):
    judged = []
    with open_folder() as folder, Sink() as world, Listening(MilterListener(scanner())) as milter:
        milter.scanner.observers.append(judged.append)
        master = manual.lines("postfix", "Milter", "master.cf", {"10027": milter.port})
        with Postfix(folder, world.address[1], "", master) as postfix, Client(postfix.address) as client:
            client.send(mailbag.ham(1), *recipients)
            eventually(lambda: world.mail)
    seen, passed = crlf(judged[0].document.message.raw), untagged(world.mail[0].message)
    clock = re.compile(rb"\d\d:\d\d:\d\d")
    assert clock.sub(b"", seen, 1).split() == clock.sub(b"", passed, 1).split()
