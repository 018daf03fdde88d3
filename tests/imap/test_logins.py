"""Connecting and logging in: TLS, where passwords come from, and backing off."""

import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from spamd.imap import logins as logging_in
from spamd.imap.logins import Logins, read_secret
from spamd.imap.pool import Pool
from spamd.imap.users import ServerUsers
from spamd.settings.imap import Imap
from tests.imap.servers import MASTER_PASSWORD, PASSWORD, ImapDovecot, Tap, certificate
from tests.servers.private import open_folder

ADA = "ada@logins.test"


@pytest.fixture(scope="module")
def secure():
    with open_folder() as folder, ImapDovecot(folder, tls=True) as server:
        yield server


@pytest.fixture
def tap(secure):
    with Tap(secure) as tap:
        yield tap


@pytest.fixture
def afar(monkeypatch):
    """Our server is on loopback, where STARTTLS is not asked for."""
    monkeypatch.setattr("spamd.settings.imap._is_loopback", lambda host: False)


@pytest.fixture
def wrong(tmp_path):
    (tmp_path / "password").write_text("not-the-password\n")
    return tmp_path / "password"


def log_in(entry, user=ADA):
    with closing(Logins(Imap(**entry)).connect(user)) as connection:
        return [folder.name for folder in connection.folders()]


def refusal(logins, user=ADA):
    with pytest.raises(ConnectionError) as raised:
        logins.connect(user)
    return raised.value.strerror


def end_pauses(logins):
    for pause in logins.pauses.values():
        pause.until = 0


@contextmanager
def scripted(greeting, answer):
    """A server that gives each command the answer that a function makes of it."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.sendall(greeting)
            for line in client.makefile("rb"):
                tag, _, command = line.partition(b" ")
                capabilities = b"* CAPABILITY IMAP4rev1\r\n%s OK done\r\n" % tag
                client.sendall(capabilities if command.startswith(b"CAPA") else answer(tag, command))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"imap://127.0.0.1:{listener.getsockname()[1]}"


def test_tls_needs_a_trusted_certificate_for_the_very_host(secure, tmp_path):
    entry = secure.account(ADA, url=f"imaps://127.0.0.1:{secure.tls_port}")
    trusting = entry | {"ca_file": str(secure.certificate)}
    assert log_in(trusting) == ["INBOX"]
    other = entry | {"ca_file": str(certificate(tmp_path, "127.0.0.1")[0])}
    for bad in (entry, other, trusting | {"url": f"imaps://localhost:{secure.tls_port}"}):
        assert "certificate is not trusted" in refusal(Logins(Imap(**bad)))
    assert "cannot be read" in refusal(Logins(Imap(**entry, ca_file=str(tmp_path / "none"))))


def test_starttls_comes_before_the_password_and_is_verified(secure, tap, afar):
    entry = secure.account(ADA, url=tap.url)
    assert "certificate is not trusted" in refusal(Logins(Imap(**entry)))
    assert log_in(entry | {"ca_file": str(secure.certificate)}) == ["INBOX"]
    assert b"STARTTLS" in tap.sent
    assert b"AUTHENTICATE" not in tap.sent


def test_without_starttls_no_password_is_sent(servers, afar):
    with Tap(server := servers("mdbox")) as tap:
        assert "offers no STARTTLS" in refusal(Logins(Imap(**server.account(ADA, url=tap.url))))
        assert b"AUTHENTICATE" not in tap.sent
        assert b"LOGIN" not in tap.sent


def test_a_commands_token_serves_for_xoauth2(secure, tap):
    entry = {"url": tap.url, "login": ADA, "auth": "xoauth2"}
    assert log_in(entry | {"password_command": f"echo {PASSWORD} | cat"}) == ["INBOX"]
    assert b"AUTHENTICATE XOAUTH2" in tap.sent
    assert "login is refused" in refusal(Logins(Imap(**entry, password_command="echo expired")))


def test_a_master_logs_in_by_the_separator_or_as_an_administrator(secure):
    assert log_in(secure.master()) == ["INBOX"]
    assert log_in(secure.master(login="{user}@{domain}", admin="spamd")) == ["INBOX"]


@pytest.mark.parametrize("saved", [b" p w", b" p w\n", b"\xef\xbb\xbf p w\r\n\r\n", b"\n p w\nlogin: ada\n"])
def test_a_password_file_may_be_saved_in_any_way(tmp_path, saved):
    (tmp_path / "file").write_bytes(saved)
    assert read_secret(Imap("imaps://h", ADA, str(tmp_path / "file"))) == " p w"


@pytest.mark.parametrize(
    ("command", "reason"),
    [("echo hush; echo hush >&2; exit 3", "status 3"), ("true", "no line"), ("sleep 60; : hush", "in time")],
)
def test_a_failing_password_command_is_named_but_not_quoted(command, reason):
    entry = Imap(
        "imaps://h", ADA, password_command=command, timeout_seconds=0.2 if "sleep" in command else 60
    )
    said = refusal(Logins(entry))
    assert reason in said
    assert "hush" not in said


@pytest.mark.parametrize("form", [b"%s NO bad login: %s", b"%s BAD %s", b"* BYE %s %s", b"nonsense %s %s"])
def test_a_server_that_quotes_the_password_does_not_get_it_into_the_log(secure, caplog, form):
    caplog.set_level(logging.DEBUG)
    with scripted(b"* OK\r\n", lambda tag, command: form % (tag, command)) as url:
        said = refusal(Logins(Imap(**secure.account(ADA, url=url, timeout_seconds=5))))
    assert PASSWORD not in said + caplog.text


def test_a_refused_login_is_tried_ever_more_rarely_until_the_file_is_corrected(secure, tap, wrong):
    logins, pauses = Logins(Imap(tap.url, ADA, str(wrong))), []
    for attempts in range(1, 6):
        assert {refusal(logins) for _ in range(20)} == {logins.pauses[ADA].reason}
        assert tap.accepted == attempts
        pauses.append(logins.pauses[ADA].seconds)
        if attempts < 5:
            end_pauses(logins)
    assert pauses == [60, 240, 960, 3600, 3600]
    wrong.write_text(PASSWORD)
    logins.connect(ADA).close()
    assert not logins.pauses


def test_a_wrong_master_password_is_not_tried_for_every_user(secure, tap, wrong):
    logins = Logins(Imap(**secure.master(url=tap.url, password_file=str(wrong))))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: refusal(logins, f"ada@{n}.test"), range(100)))
    assert tap.accepted == logging_in.MASTER_REFUSALS
    wrong.write_text(MASTER_PASSWORD)
    logins.connect("ada@1.test").close()


def test_made_up_recipients_become_no_users_and_stop_no_real_one(secure, tap, monkeypatch):
    monkeypatch.setattr("spamd.imap.users.STRANGER_SECONDS", 0)
    with closing(Pool(Logins(Imap(**secure.master(url=tap.url))))) as pool:
        users = ServerUsers(pool, [], [])
        users.note({ADA: 9, "bo@logins.test": 1, "bo*x@logins.test": 5})
        users.note({f"nobody{n}@logins.test": 2 for n in range(5)})
        while users.are_due:
            users.check_server()
            found = users.find()
    assert found == [ADA, "bo@logins.test"]
    assert not any("*" in (user or "") for user in pool.logins.pauses)


def test_a_silent_server_fails_at_the_deadline(secure):
    with scripted(b"", None) as url:
        assert "in time" in refusal(Logins(Imap(**secure.account(ADA, url=url, timeout_seconds=0.05))))


def test_the_pool_keeps_to_its_limit_and_replaces_a_connection_that_was_cut(secure, tap):
    def use(n):
        connection = pool.take(user := f"ada@{n % 7}.test")
        connection.folders()
        pool.give_back(user, connection)

    with closing(Pool(Logins(Imap(**secure.master(url=tap.url, connections=3))))) as pool:
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(use, range(20)))
        use(0)
        accepted = tap.accepted
        use(0)
        assert (tap.most_open, tap.accepted) == (3, accepted)
        tap.cut()
        use(0)
