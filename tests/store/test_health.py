import os
import socket
import subprocess
import time

from spamd import __version__, troubles
from spamd.store import health, presence
from spamd.store.database import Database
from tests.store.databases import new_settings, on_both_databases  # noqa: F401


def report_as(monkeypatch, database, host, pid, now, lines):
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: host)
        patch.setattr(os, "getpid", lambda: pid)
        health.report(database, now, lines)


def test_troubles_of_every_worker_and_host_are_told_once_and_end_with_their_process(settings, monkeypatch):
    monkeypatch.setattr(troubles, "_current", {})
    now, here = time.time(), socket.gethostname()
    with Database(settings) as database, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        report_as(
            monkeypatch, database, here, worker.pid, now, {"relay": "the relay refuses", "imap": "no login"}
        )
        report_as(monkeypatch, database, "mx2", 1, now, {"disk": "the disk is full"})
        report_as(monkeypatch, database, "mx3", 1, now, {"x": "it is about to stop"})
        report_as(monkeypatch, database, "mx3", 1, now, None)
        troubles.report("relay", "the relay refuses")
        assert sorted(health.problems(database, now)) == [
            "no login",
            "on mx2: the disk is full",
            "the relay refuses",
        ]
        troubles.report("relay", "")
        worker.communicate()
        assert health.problems(database, now) == ["on mx2: the disk is full"]
        assert health.problems(database, now + 61) == []


def test_a_daemon_that_has_stopped_reporting_is_a_trouble(tmp_path, monkeypatch):
    monkeypatch.setattr(troubles, "_current", {})
    now = time.time()
    note = presence.Daemon(os.getpid(), now, __version__, 1, {})
    with Database(new_settings(tmp_path)) as database, presence.present(tmp_path, note):
        health.report(database, now + 50, {})
        assert health.problems(database, now + 100) == []
        assert "frozen, or cannot write" in health.problems(database, now + 120)[0]
