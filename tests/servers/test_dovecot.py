"""The manual's lines for Dovecot, and doctor's cures, on the version that is installed: 2.3 or 2.4."""

import pytest

from spamd.doctor import snippets
from spamd.maildir.delivery import Delivery
from spamd.mailstore.mailboxes import Mailboxes
from spamd.settings.folders import Folders
from tests import mailbag
from tests.servers import manual
from tests.servers.client import Client, crlf
from tests.servers.private import DOMAIN, Dovecot, open_folder, run

TAGGED = b"X-Spam-Flag: YES\n" + mailbag.spam(1)
MAKE_JUNK = snippets.MAKE_JUNK.format(junk="Junk")
USERS = dict.fromkeys(["new", "ruled", "local", "old"], "") | {"counted": "userdb_quota_rule=*:bytes=100k"}


@pytest.fixture(scope="module")
def dovecot():
    with open_folder() as folder, Dovecot(folder, USERS, sieve=True) as dovecot:
        yield dovecot


def deliver(dovecot, user, message=TAGGED):
    with Client(dovecot.folder / "run/lmtp", "LHLO") as client:
        assert client.send(message, f"{user}@{DOMAIN}") == ["250"]


def home(dovecot, user):
    return dovecot.folder / "vmail" / DOMAIN / user


def deliver_ourselves(dovecot, user, junk):
    mailboxes = Mailboxes(f"{dovecot.folder}/vmail/{{domain}}/{{user}}/Maildir")
    Delivery(mailboxes, Folders()).deliver(f"{user}@{DOMAIN}", [TAGGED], junk)


@pytest.mark.parametrize("version", ["2.3", "2.4"])
def test_doctor_and_setup_print_the_manuals_lines(version):
    def block(heading, file):
        return manual.lines("postfix", heading, file, {})

    folder = f"Dovecot {version}: /etc/dovecot/conf.d"
    assert block("Filing by Sieve", f"{folder}/99-junk.conf") == snippets.sieve_config(version)
    assert block("System users", f"{folder}/99-users.conf") == snippets.username_format(version)
    assert block("Filing by Sieve", "junk.sieve") == snippets.JUNK_SIEVE
    assert block("The Junk folder", "99-mailboxes.conf") == snippets.junk_mailbox()
    assert block("LMTP hop", "main.cf").splitlines()[1:] == [
        " = ".join(it) for it in snippets.LMTP_HOP.items()
    ]
    assert MAKE_JUNK in (manual.DOCS / "setup-postfix.md").read_text()


def test_the_junk_folder_that_the_sieve_rule_makes_is_visible(dovecot):
    deliver(dovecot, "new")
    with dovecot.login("new", make_junk=False) as mailbox:
        assert "Junk" in mailbox.subscribed
        assert mailbox.fetch(TAGGED, "Junk")


def test_a_users_own_rule_wins(dovecot):
    with dovecot.login("ruled") as mailbox:
        mailbox.imap.select()
        rule = 'require "fileinto"; if exists "X-Mine" { fileinto "INBOX"; }'
        (home(dovecot, "ruled") / ".dovecot.sieve").write_text(rule)
        wanted = b"X-Spam-Flag: YES\nX-Mine: yes\n" + mailbag.spam(2)
        for message, folder in ((wanted, "INBOX"), (TAGGED, "Junk")):
            deliver(dovecot, "ruled", message)
            assert mailbox.fetch(message, folder)


@pytest.mark.parametrize(("user", "before"), [("local", []), ("old", ["Work"])])
def test_the_junk_folder_that_we_make_is_visible(dovecot, user, before):
    with dovecot.login(user, make_junk=False) as mailbox:
        mailbox.imap.select()
        for folder in before:
            mailbox.imap.create(folder)
            mailbox.imap.subscribe(folder)
    deliver_ourselves(dovecot, user, junk=True)
    with dovecot.login(user, make_junk=False) as mailbox:
        assert sorted(mailbox.subscribed) == ["Junk", *before]
        assert mailbox.fetch(TAGGED, "Junk") == crlf(TAGGED)


def test_dovecots_quota_counts_what_we_deliver(dovecot):
    def messages():
        return run("doveadm", "-c", dovecot.config, "-f", "tab", "quota", "get", "-u", f"counted@{DOMAIN}")

    deliver(dovecot, "counted", mailbag.ham(1))
    assert "MESSAGE\t1\t" in messages()
    deliver_ourselves(dovecot, "counted", junk=False)
    assert "MESSAGE\t2\t" in messages()


@pytest.mark.parametrize("sections", [[], [("The Junk folder", "99-mailboxes.conf")]], ids=["alone", "auto"])
def test_doctors_cure_makes_a_junk_folder_that_is_on_disk_and_visible(sections):
    with open_folder() as folder, Dovecot(folder, {"a": ""}, sections=sections) as dovecot:
        deliver(dovecot, "a")
        assert not (home(dovecot, "a") / "Maildir/.Junk").exists()
        program, *arguments = MAKE_JUNK.replace("USER", f"a@{DOMAIN}").split()
        run(program, "-c", dovecot.config, *arguments)
        assert (home(dovecot, "a") / "Maildir/.Junk/new").is_dir()
        with dovecot.login("a", make_junk=False) as mailbox:
            assert "Junk" in mailbox.subscribed


def test_a_system_user_gets_mail_whatever_its_domain_and_letter_case():
    with open_folder() as folder:
        dovecot = Dovecot(folder, {}, sections=[("System users", "99-users.conf")])
        (folder / "users").write_text(f"ada:::::{folder}/vmail/ada::\n")
        with dovecot:
            deliver(dovecot, "Ada")
            assert len(list(folder.glob("vmail/**/ada/Maildir/new/*"))) == 1
