"""When the database fails, mail flows, the log says so once, and all is caught up with no restart."""

import json
import resource
import smtplib
import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests import mailbag
from tests.running import Daemon, eventually
from tests.store.databases import Postgres

_OUTAGE = "; meanwhile mail "


def teach_by_dragging(daemon, n):
    daemon.send(mailbag.compose(f"{n:07b} " * 50, f"{n:o}" * 9, f"x@{n}.example.net", serial=n))
    daemon.drag(daemon.inbox()[-1], ".Junk")


def status(daemon):
    return json.loads(daemon.command("status", "--json").stdout)


@contextmanager
def full_disk(daemon):
    """No file may grow past a size that a message and the log stay under, and a transaction does not."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (6000, resource.RLIM_INFINITY))
    yield
    daemon.await_log(_OUTAGE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@contextmanager
def locked(daemon):
    with closing(sqlite3.connect(daemon.state / "state.db", timeout=30)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@pytest.mark.parametrize("outage", [full_disk, locked])
def test_verdicts_and_drags_wait_until_they_can_be_written(tmp_path, outage):
    with Daemon(tmp_path) as daemon:
        daemon.send(mailbag.spam(1))
        daemon.drag(daemon.inbox()[0], ".Junk")
        daemon.await_log("lesson=correction")
        with outage(daemon):
            daemon.send(mailbag.spam(1))
            assert len(daemon.inbox(".Junk")) == 2
            teach_by_dragging(daemon, 77)
        daemon.await_log("lesson=correction", 2)
        eventually(lambda: status(daemon)["judged"] == {"ham": 2, "spam": 1})
    assert daemon.log.count(" error: ") == daemon.log.count("works again") <= 1, daemon.log


def test_a_corrupt_state_is_kept_and_restoring_mends_the_running_daemon(tmp_path):
    (tmp_path / "spam").write_bytes(mailbag.spam(1))
    daemon = Daemon(tmp_path)
    for flag in ("--ham", "--spam"):
        daemon.command("train", flag, tmp_path / "spam")
    daemon.command("backup", tmp_path / "backup")
    (daemon.state / "state.db").write_bytes(b"rubbish" * 1000)
    with daemon:
        daemon.send(mailbag.spam(1))
        assert len(daemon.inbox()) == 1
        assert "is damaged" in daemon.command("status", check=False).stderr
        daemon.command("restore", tmp_path / "backup")
        daemon.await_log("works again")
        eventually(lambda: daemon.send(mailbag.spam(1)) or daemon.inbox(".Junk"))
    assert daemon.log.count(" error: ") == daemon.log.count("spamd restore") == 1, daemon.log
    assert [path.read_bytes()[:7] for path in daemon.state.glob("state.db.damaged-*[0-9]")] == [b"rubbish"]


def test_restoring_under_a_running_daemon_learns_nothing_from_what_moved_since(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.send(mailbag.spam(1))
        eventually(lambda: status(daemon)["judged"]["ham"])
        daemon.command("backup", tmp_path / "backup")
        daemon.drag(daemon.inbox()[0], ".Junk")
        daemon.await_log("lesson=correction")
        daemon.command("restore", tmp_path / "backup")
        daemon.await_log("has been loaded again")
        teach_by_dragging(daemon, 77)
        daemon.await_log("lesson=correction", 2)
    assert status(daemon)["lessons"]["correction"] == {"ham": 0, "spam": 1}


def test_it_starts_without_its_database_and_catches_up_when_that_comes(tmp_path):
    with Postgres() as postgres:
        daemon = Daemon(tmp_path, database=postgres.new_database())
        postgres.crash()
        with daemon:
            daemon.send(mailbag.ham(1))
            postgres.start()
            eventually(lambda: status(daemon)["judged"]["ham"])
            teach_by_dragging(daemon, 77)
            daemon.await_log("as=spam")
    assert daemon.log.count(_OUTAGE) == daemon.log.count("works again") == 1, daemon.log


def test_status_tells_of_a_trouble_in_the_daemon_until_that_is_killed(tmp_path):
    with Daemon(tmp_path, relay=f"lmtp://{tmp_path}/nobody-listens") as daemon:
        with pytest.raises(smtplib.SMTPException):
            daemon.send(mailbag.ham(1))
        (problem,) = eventually(lambda: status(daemon)["problems"])
        assert "nobody-listens" in problem
        daemon.kill()
        assert status(daemon)["problems"] == []
