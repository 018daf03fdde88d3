"""docs/setup-rspamd.md: the real rspamc and curl, as adapters and IMAPSieve scripts call them."""

import gzip
import http.client
import itertools
import json
import re
import subprocess
from compression import zstd
from types import SimpleNamespace

import pytest

from tests import mailbag, needs
from tests.nameserver import Nameserver
from tests.running import ANY_PORT, Daemon
from tests.servers import manual
from tests.servers.client import crlf
from tests.servers.private import DOMAIN, Dovecot, open_folder
from tests.servers.senders import BANK, STRANGER, ZONE, from_bank

GTUBE = mailbag.compose("XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X", "Test")
_serials = itertools.count(100)
PASSWORD = "as it was"
_IMAPSIEVE = {
    "2.3": """\
plugin {{
  sieve_plugins = sieve_imapsieve sieve_extprograms
  sieve_global_extensions = +vnd.dovecot.pipe +vnd.dovecot.environment
  sieve_pipe_bin_dir = {folder}
  imapsieve_mailbox1_name = Junk
  imapsieve_mailbox1_causes = COPY
  imapsieve_mailbox1_before = file:{folder}/spam.sieve
  imapsieve_mailbox2_name = *
  imapsieve_mailbox2_from = Junk
  imapsieve_mailbox2_causes = COPY
  imapsieve_mailbox2_before = file:{folder}/ham.sieve
}}
protocol imap {{
  mail_plugins = $mail_plugins imap_sieve
}}
"""
}


@pytest.fixture(scope="module")
def site():
    with open_folder() as folder, Nameserver(ZONE) as dns:
        dovecot = Dovecot(folder / "dovecot", {"plain": "", "named": ""})
        places = {**dovecot.places, "/var/lib/spamd-3lm": folder / "state", "127.0.0.1:11334": ANY_PORT}
        settings = manual.settings("rspamd", "Take its place", places) | {"dns": {"servers": [dns.address]}}
        settings["rspamd"]["password"] = PASSWORD
        with Daemon(folder / "spamd", "--service", web=ANY_PORT, **settings) as daemon:
            yield SimpleNamespace(daemon=daemon, dovecot=dovecot, host=f"127.0.0.1:{daemon.port('web')}")


def rspamc(site, message, *arguments):
    command = [needs.program("rspamc"), "-h", site.host, "-t", "60", *arguments]
    return subprocess.run(command, input=message, capture_output=True, timeout=90)


def check(site, message, *arguments):
    return json.loads(rspamc(site, message, "--json", *arguments).stdout)


def post(site, path, body, source="127.0.0.1", **headers):
    connection = http.client.HTTPConnection(site.host, timeout=60, source_address=(source, 0))
    try:
        connection.request("POST", path, body, {name.replace("_", "-"): it for name, it in headers.items()})
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read())
    finally:
        connection.close()


def test_ping(site):
    curl = [needs.program("curl"), "-sf", "--noproxy", "*", "-H", "Host: rspamd", f"http://{site.host}/ping"]
    assert subprocess.check_output(curl) == b"pong\r\n"


@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_rspamc_gets_an_action_and_symbols_that_add_up(site, flags):
    for message, action in ((GTUBE, "add header"), (mailbag.ham(1), "no action")):
        result = check(site, message, *flags)
        assert (result["action"], result["is_skipped"]) == (action, False)
        assert (result["score"] >= result["required_score"]) == (action != "no action")
        assert sum(it["score"] for it in result["symbols"].values()) == pytest.approx(result["score"])
        assert f"<{result['message-id']}>".encode() in message


def test_rspamc_as_a_delivery_filter_tags_the_message(site):
    tagged = rspamc(site, GTUBE, "--mime").stdout
    assert b"X-Spam: yes" in tagged
    assert tagged.endswith(GTUBE.partition(b"\n\n")[2])


def test_the_envelope_decides_whether_a_sender_is_proven(site):
    def told(*more):
        return check(site, from_bank(), "-F", "<news@bank.test>", "--helo", "mx.bank.test", *more)

    true, forged = told("-i", BANK, "--header", "Queue-Id=4Q7"), told("-i", STRANGER)
    assert (true["action"], forged["action"]) == ("no action", "add header")
    assert "dmarc=pass" in true["milter"]["add_headers"]["Authentication-Results"]["value"]
    assert told("-i", STRANGER, "-u", "ada")["action"] == "no action"
    site.daemon.await_log("queue_id=4Q7")


def test_adapters_are_told_which_fields_to_add_and_remove(site):
    changes = check(site, GTUBE)["milter"]
    assert changes["remove_headers"] == {"X-Spam-Status": 0, "X-Spam-Flag": 0, "X-Spam-Level": 0}
    assert changes["add_headers"]["X-Spam-Flag"] == "YES"
    assert changes["add_headers"]["X-Spam-Status"].startswith("Yes, score=")


def test_the_action_follows_the_settings(site):
    folded = GTUBE.replace(b"Subject: Test", b"Subject: =?utf-8?q?a=0D=0AB:?=\n\tmore")
    try:
        assert site.daemon.reload(tagging={"subject_tag": "[SPAM]"})
        result = check(site, folded)
        assert (result["action"], result["subject"]) == (
            "rewrite subject",
            "[SPAM] =?utf-8?q?a=0D=0AB:?= more",
        )
        assert site.daemon.reload(tagging={"refuse_above": 5.0})
        assert check(site, GTUBE)["action"] == "reject"
        assert site.daemon.reload(mode="observe")
        result = check(site, GTUBE)
        assert (result["action"], result["score"]) == ("no action", 0)
        assert list(result["milter"]["add_headers"]) == ["X-3LM-Status"]
    finally:
        site.daemon.reload(mode="filter", tagging={})


def test_a_lesson_is_that_users_counts_once_and_can_be_reversed(site):
    message, user = mailbag.spam(1), ["-d", f"Ada+x@{DOMAIN}"]
    assert b"success = true" in rspamc(site, message, *user, "learn_spam").stdout
    again = rspamc(site, message, *user, "learn_spam")
    assert (again.returncode, b"has been already learned as spam" in again.stdout) == (0, True)
    assert check(site, message, "-r", f"<ada@{DOMAIN}>")["action"] == "add header"
    assert b"success = true" in rspamc(site, message, *user, "learn_ham").stdout
    assert check(site, message, *user)["action"] == "no action"
    site.daemon.await_log(f"user=ada@{DOMAIN}", 4)
    assert site.daemon.log.count(f"lesson=correction as=spam user=ada@{DOMAIN}") == 1


def test_who_needs_a_password(site):
    def status(path, source=STRANGER, **headers):
        return post(site, path, mailbag.ham(2), source, **headers)[0]

    token = re.search(r"#token=(\w+)", site.daemon.command("status").stdout)[1]
    assert [status("/learnham"), status("/learnham", Password="wrong"), status("/learnham", Password="")] == [
        403
    ] * 3
    assert [status("/learnham", Password=PASSWORD), status("/learnham", Password=token)] == [200, 208]
    assert [status("/learnham?password=as+it+was"), status("/learnham", "127.0.0.1", Host="rspamd")] == [
        208
    ] * 2
    assert b"already" in rspamc(site, mailbag.ham(2), "-P", PASSWORD, "learn_ham").stdout
    assert status("/checkv2") == 200
    for path in ("/checkv2", "/learnham"):
        assert status(path, "127.0.0.1", X_Forwarded_For="192.0.2.1") == 403
        assert status(path, "127.0.0.1", Origin=f"http://{site.host}") == 403
    try:
        assert site.daemon.reload(rspamd={})
        assert status("/learnham", "127.0.0.1") == status("/learnham", Password="") == 403
    finally:
        site.daemon.reload(rspamd={"secure_ip": ["127.0.0.1"], "password": PASSWORD})
    assert PASSWORD not in site.daemon.log


def test_bodies_as_clients_send_them(site, tmp_path):
    packed = zstd.compress(GTUBE)
    for body, headers in (
        (iter([GTUBE[:50], GTUBE[50:]]), {}),
        (packed, {"Compression": "zstd", "Content_Encoding": "zstd"}),
        (gzip.compress(GTUBE), {"Content_Encoding": "gzip"}),
        (GTUBE + b"More of it.\n" * 200_000, {"Content_Type": "application/x-www-form-urlencoded"}),
    ):
        assert post(site, "/checkv2", body, **headers)[1]["action"] == "add header"
    (tmp_path / "mail").write_bytes(GTUBE)
    assert post(site, "/checkv2", b"", File=str(tmp_path / "mail"))[0] == 400
    assert post(site, "/checkv2", GTUBE, Compression="zstd")[0] == 400
    assert post(site, "/checkv2", GTUBE, Content_Encoding="br")[0] == 415


@pytest.fixture(scope="module")
def dovecot(site):
    """With scripts like those of Dovecot's manual. Only the user "named" is passed on to rspamc."""
    dovecot = site.dovecot
    needs.need(dovecot.version in _IMAPSIEVE, "this test has IMAPSieve's settings for Dovecot 2.3 only")
    for label in ("spam", "ham"):
        (dovecot.folder / f"{label}.sieve").write_text(
            'require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];\n'
            f'if environment :matches "imap.user" "*" {{ pipe :copy "{label}.sh" ["${{1}}"]; }}\n'
        )
        script = dovecot.folder / f"{label}.sh"
        script.write_text(
            '#!/bin/sh\ncase $1 in named@*) set -- -d "$1";; *) set --;; esac\n'
            f'{needs.program("rspamc")} -h {site.host} -t 60 "$@" learn_{label} '
            f">> {dovecot.folder}/vmail/said\n"
        )
        script.chmod(0o755)
    with dovecot.config.open("a") as config:
        config.write(_IMAPSIEVE[dovecot.version].format(folder=dovecot.folder))
    with dovecot:
        yield dovecot


@pytest.mark.parametrize("user", ["named", "plain"])
def test_a_drag_that_both_a_script_and_the_watcher_see_counts_once(site, dovecot, user):
    def lessons():
        return [site.daemon.log.count(f"lesson=correction as={label}") for label in ("spam", "ham")]

    def await_watcher():
        """It takes changes in order, so once it has judged a later message it has seen the drag."""
        judged = site.daemon.log.count("way=maildir")
        mailbox.imap.append("INBOX", None, None, crlf(mailbag.ham(next(_serials))))
        site.daemon.await_log("way=maildir", judged + 1)

    message, said = mailbag.ham(next(_serials)), dovecot.folder / "vmail/said"
    with dovecot.login(user) as mailbox:
        mailbox.imap.append("INBOX", r"(\Seen)", None, crlf(message))
        await_watcher()
        spam, ham = lessons()
        for source, target, expected in (
            ("INBOX", "Junk", [spam + 1, ham]),
            ("Junk", "INBOX", [spam + 1, ham + 1]),
        ):
            said.unlink(missing_ok=True)
            mailbox.move(message, source, target, "MOVE")
            assert re.search("success = true|already learned", said.read_text())
            await_watcher()
            assert lessons() == expected, site.daemon.log[-2000:]
