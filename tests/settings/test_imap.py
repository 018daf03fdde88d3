"""The `[[imap]]` tables, and the users that they name."""

import pytest

from spamd.errors import SpamdError
from spamd.mailstore.mailboxes import Mailboxes
from spamd.settings.imap import imap_server
from spamd.settings.loading import validate
from spamd.settings.root import Settings

MASTER = "{user}@{domain}*spamd"


def entry(login="Ada@example.org", **more):
    return {"url": "imaps://imap.example.org", "login": login, "password_file": "/none"} | more


def mailboxes(*logins, **values):
    return Mailboxes.of(validate({"imap": [entry(login) for login in logins]} | values, Settings))


@pytest.mark.parametrize(
    ("url", "server"),
    [
        ("IMAPS://Imap.Example.org/", ("imap.example.org", 993, "tls")),
        ("imap://imap.example.org", ("imap.example.org", 143, "starttls")),
        ("imap://127.0.0.1.example.org", ("127.0.0.1.example.org", 143, "starttls")),
        ("imap://[::1]:1143", ("::1", 1143, "none")),
    ],
)
def test_only_loopback_goes_without_tls(url, server):
    assert imap_server(url) == server


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"imap": entry(password="hush")}, "begin each with [[imap]]"),
        ({"imap": [entry(password="hush")]}, 'unknown setting "imap.password"; did you mean "imap.password_'),
        ({"imap": [entry(url="imaps://ada:hush@imap.example.org")]}, "with no login"),
        ({"imap": [entry(url="imap.example.org")]}, "imaps://HOST"),
        ({"imap": [entry(password_command="echo hush")]}, "either"),
        ({"imap": [entry(password_file="", password_command=["echo", "hush"])]}, "expected `str`"),
        ({"imap": [entry(auth="oauth")]}, 'did you mean "xoauth2"'),
        ({"imap": [entry("")]}, '"imap.login" is needed'),
        ({"imap": [entry("{name}*spamd")]}, "has {name}"),
        ({"imap": [entry(users=["bo"])]}, "needs {user}"),
        ({"imap": [entry(MASTER, users=["bo"])]}, "needs its domain"),
        ({"imap": [entry(MASTER), entry("{user}*other")]}, "only one"),
        ({"imap": [entry(), entry("ada@example.org")]}, "the same"),
        ({"imap": [entry(MASTER)], "maildir": "/mail/{user}"}, "name users alike"),
    ],
)
def test_a_fault_is_named_and_no_secret_is_shown(values, said):
    with pytest.raises(SpamdError) as raised:
        validate(values, Settings)
    assert said in str(raised.value)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("logins", "maildir", "users"),
    [
        (["Ada@example.org"], "", ["ada@example.org"] * 3),
        (["Ada@example.org", "bo"], "", ["ada@example.org", "bo", None]),
        (["Ada@example.org"], "/mail", ["ada@example.org", "default", "default"]),
        (["Ada@example.org"], "/mail/{user}", ["ada@example.org", "bo", None]),
        ([MASTER], "", ["ada@example.org", "bo@example.net", None]),
        (["{user}*spamd"], "", ["ada", "bo", None]),
    ],
)
def test_users_are_named_by_the_logins(logins, maildir, users):
    named = mailboxes(*logins, maildir=maildir)
    assert [named.user_for(it) for it in ("ADA+shop@example.org.", "bo@example.net", None)] == users
    assert named.watches_maildir == bool(maildir)


def test_a_master_login_takes_the_place_of_watching_the_maildirs():
    assert not mailboxes(MASTER, maildir="/mail/{domain}/{user}").watches_maildir


@pytest.mark.parametrize("login", ["Ada@example.org", MASTER])
def test_a_command_without_the_settings_names_users_as_the_daemon_did(login):
    (table,) = validate({"imap": [entry(login)]}, Settings).imap
    assert Mailboxes.of(Settings(), [table.name]).user_for("ada@Example.org") == "ada@example.org"
