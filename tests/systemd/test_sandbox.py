"""The daemon under the system call filters of its unit."""

import os
import subprocess
import sys

import psutil
import pytest

from tests import mailbag, needs
from tests.running import Daemon
from tests.systemd import sandbox

CONFINED = [sys.executable, sandbox.__file__]
GROUP = 5001
HTML = b"Content-Type: text/html\n\n<p>This is read by a child process.</p>\n"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    needs.program("systemd-analyze")
    needs.root()
    folder = tmp_path_factory.mktemp("confined")
    (folder / "mail").mkdir()
    with Daemon(
        folder, "--service", wrapper=CONFINED, workers=2, relay="local", maildir=folder / "mail/{user}"
    ) as daemon:
        yield daemon


def mailbox(daemon, user, mode=0o700):
    path = daemon.folder / "mail" / user
    path.mkdir()
    os.chown(path, -1, GROUP)
    path.chmod(mode)
    return path


@pytest.mark.parametrize("call", ["os.setuid(os.getuid())", "os.chmod(sys.argv[1], 0o2770)"])
def test_the_filters_refuse_what_systemds_would(tmp_path, call):
    needs.program("systemd-analyze")
    command = [*CONFINED, sys.executable, "-c", f"import os, sys; {call}", tmp_path]
    assert "PermissionError" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_worker_is_serving_by_the_time_that_the_daemon_is_ready(daemon):
    box, main = mailbox(daemon, "ada"), psutil.Process(daemon.process.pid)
    main.suspend()
    try:
        for message in (mailbag.ham(1), mailbag.ham(2) + b"More of it.\n" * 200_000, HTML):
            daemon.send(message, "ada@t.test")
    finally:
        main.resume()
    assert [b"X-Spam-Status: No" in file.read_bytes() for file in daemon.inbox("", box)] == [True] * 3
    assert "ERROR" not in daemon.log.upper()


def test_a_mailbox_that_a_group_shares_gets_mail_that_the_group_can_read(daemon):
    box = mailbox(daemon, "bo", 0o2770)
    daemon.send(mailbag.ham(1), "bo@t.test")
    [file] = daemon.inbox("", box)
    assert [(it.stat().st_gid, it.stat().st_mode & 0o777) for it in (file.parent, file)] == [
        (GROUP, 0o770),
        (GROUP, 0o660),
    ]
