"""docs/setup-desktop.md, with Dovecot as the provider."""

import subprocess
import time

import pytest

from tests import mailbag
from tests.running import Daemon, eventually
from tests.servers import manual
from tests.servers.client import crlf
from tests.servers.listening import free_port
from tests.servers.private import DOMAIN, Dovecot, open_folder, run
from tests.servers.proxying import untagged


@pytest.fixture(scope="module")
def provider():
    with open_folder() as folder, Dovecot(folder, {"sync": "", "fetch": ""}) as dovecot:
        yield dovecot


def test_with_mbsync_a_drag_on_another_device_sends_the_next_copy_to_junk_everywhere(provider, tmp_path):
    places = {"~": tmp_path}
    (tmp_path / "Mail").mkdir()
    remote = f"IMAPStore remote\nHost 127.0.0.1\nPort {provider.port}\nUser sync@{DOMAIN}\nPass secret\n"
    remote += "SSLType None\nAuthMechs LOGIN\n\n"
    (tmp_path / "rc").write_text(remote + manual.lines("desktop", "mbsync", ".mbsyncrc", places))

    def sync():
        run("mbsync", "-q", "-c", tmp_path / "rc", "mail")

    first, second = (mailbag.spam(1, serial=serial) for serial in (1, 3))
    with provider.login("sync") as phone:
        sync()
        with Daemon(tmp_path, **manual.settings("desktop", "mbsync", places)) as daemon:
            # Arrival dates are whole seconds, and mail from before the first start is not judged.
            time.sleep(1)
            phone.imap.append("INBOX", None, None, crlf(first))
            sync()
            daemon.await_log("verdict=ham")
            phone.move(first, "INBOX", "Junk", "MOVE")
            sync()
            daemon.await_log("lesson=correction")
            for message in (second, mailbag.ham(1)):
                phone.imap.append("INBOX", None, None, crlf(message))
            sync()
            eventually(lambda: len(daemon.inbox("Junk")) == 2, what=lambda: daemon.log)
            sync()
            sync()
        assert phone.fetch(second, "Junk").endswith(crlf(second).partition(b"\r\n\r\n")[2])
        assert phone.fetch(mailbag.ham(1), "INBOX")
    assert daemon.log.count("lesson=correction") == 1


def test_fetchmail_leaves_mail_with_the_provider_until_the_filter_has_it(provider, tmp_path, monkeypatch):
    places = {"~": tmp_path, "10024": free_port()}
    poll = f'poll 127.0.0.1 port {provider.port} proto imap user "fetch@{DOMAIN}" pass secret sslproto ""\n'
    (tmp_path / "rc").write_text(manual.lines("desktop", "fetchmail", ".fetchmailrc", places) + poll)
    (tmp_path / "rc").chmod(0o600)
    monkeypatch.setenv("FETCHMAILHOME", str(tmp_path))
    fetch = ("fetchmail", "-s", "--all", "-f", tmp_path / "rc", "--pidfile", tmp_path / "pid")
    message = mailbag.ham(1)
    with provider.login("fetch") as mailbox:
        mailbox.imap.append("INBOX", None, None, crlf(message))
        with pytest.raises(subprocess.CalledProcessError):
            run(*fetch)
        assert mailbox.copies(message, "INBOX")
        with Daemon(tmp_path, **manual.settings("desktop", "fetchmail", places)) as daemon:
            run(*fetch)
        assert not mailbox.copies(message, "INBOX")
    [file] = daemon.inbox()
    assert untagged(file.read_bytes()).endswith(message)
