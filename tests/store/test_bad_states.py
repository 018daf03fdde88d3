"""Starting on a state that is locked, damaged, lost or read-only."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import closing

import pytest
from click.testing import CliRunner

from spamd.cli.main import spamd
from spamd.state.state import State
from spamd.store import backup, drivers, health, presence
from spamd.store.database import Database, StoreError
from tests import mailbag, needs
from tests.running import ANY_PORT, SPAMD, Daemon, eventually
from tests.store.databases import new_settings
from tests.store.fixture import FIXTURES
from tests.store.teaching import mail, teach
from tests.store.test_earlier_states import unpack
from tests.trained import judge

SPAM = mail(1)


def taught(folder):
    with State.open(new_settings(folder)) as state:
        teach(state, range(4), user="default")
        backup.write(state.database, folder.with_name("backup"), lambda _: None)
    return folder / "state.db"


def bound_by_modes():
    """A wrapper for a command, under which even root cannot write to what is read-only."""
    return [needs.program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def set_writable(folder, writable):
    for path in folder.iterdir():
        path.chmod(0o600 if writable else 0o400)
    folder.chmod(0o700 if writable else 0o500)


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


HARMS = {
    "emptied": lambda path: path.write_bytes(b""),
    "removed": lambda path: path.unlink(),
    "overwritten": lambda path: path.write_bytes(b"rubbish" * 1000),
    "cut short": lambda path: os.truncate(path, 8192),
    "without tables": lambda path: (path.unlink(), sql(path, "VACUUM")),
    "without its site": lambda path: sql(path, "DELETE FROM site"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_state_is_an_error_and_gives_no_verdict_until_it_is_restored(tmp_path, harm):
    def run(*arguments):
        return CliRunner().invoke(spamd, [*arguments, "--state", str(tmp_path / "state")], input=SPAM)

    HARMS[harm](taught(tmp_path / "state"))
    for command in (["classify", "-"], ["train", "--spam", "-"], ["status"], ["explain", "-"]):
        assert "is damaged" in str(run(*command).exception), command
    passed = run("filter")
    assert (passed.exit_code, passed.stdout_bytes) == (0, SPAM)
    assert run("restore", str(tmp_path / "backup")).exit_code == 0
    assert run("classify", "-").stdout.startswith("spam")


def test_with_all_of_its_files_moved_away_a_site_begins_anew(tmp_path):
    for path in taught(tmp_path / "state").parent.glob("state.db*"):
        path.unlink()
    with State.open(new_settings(tmp_path / "state")) as state:
        assert teach(state, range(4), user="default") == 4


def test_a_state_that_is_locked_against_readers_gives_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(drivers, "WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(taught(tmp_path / "state"))) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        passed = CliRunner().invoke(spamd, ["filter", "--state", str(tmp_path / "state")], input=SPAM)
    assert (passed.stdout_bytes, "locked" in passed.stderr) == (SPAM, True)


def test_no_way_in_and_no_worker_claims_a_verdict_without_the_model(tmp_path):
    def spamc():
        with socket.create_connection(daemon.addresses["spamc"]) as client:
            client.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(SPAM), SPAM))
            return client.makefile("rb").read()

    taught(tmp_path / "state").write_bytes(b"")
    with Daemon(tmp_path, workers=2, spamc=ANY_PORT, web=ANY_PORT) as daemon:
        daemon.await_log("meanwhile mail passes untagged", 2)
        for n in range(6):
            daemon.send(mailbag.spam(n))
            assert b"Spam:" not in spamc()
        assert [b"X-Spam" in path.read_bytes() for path in daemon.inbox()] == [False] * 6
        with pytest.raises(urllib.error.HTTPError, match="503"):
            urllib.request.urlopen(f"http://127.0.0.1:{daemon.port('web')}/health")
        assert (daemon.state / "state.db").stat().st_size == 0
        daemon.command("restore", tmp_path / "backup")
        eventually(lambda: all(b"Spam: True" in spamc() for _ in range(6)))
        eventually(lambda: any(SPAM in it.read_bytes() for it in daemon.inbox(".Junk")))


@pytest.mark.parametrize("beside", [(), ("-wal",), ("-wal", "-shm")], ids="".join)
@pytest.mark.parametrize("release", [None, "0.1.0"])
def test_an_intact_state_in_a_read_only_folder_judges(tmp_path, release, beside):
    source, folder = tmp_path / "source", tmp_path / "state"
    unpack(FIXTURES / release, source) if release else taught(source)
    if beside:  # As after a crash: the pages that hold the lessons and the model are in the log alone.
        with closing(sqlite3.connect(source / "state.db", isolation_level=None)) as writer:
            for table in ("lessons", "snapshots"):
                writer.executescript(
                    f"CREATE TEMP TABLE kept_{table} AS SELECT * FROM {table}; DELETE FROM {table}"
                )
            writer.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA wal_autocheckpoint = 0")
            for table in ("lessons", "snapshots"):
                writer.execute(f"INSERT INTO {table} SELECT * FROM kept_{table}")
            folder.mkdir()
            for suffix in ("", *beside):
                subprocess.run(["cp", f"{source}/state.db{suffix}", folder], check=True)
    else:
        shutil.copytree(source, folder)
    set_writable(folder, False)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    command = [*bound_by_modes(), *SPAMD, "filter", "--state", folder]
    done = subprocess.run(command, input=SPAM, capture_output=True)
    assert b"X-Spam-Flag: YES" in done.stdout, done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_daemon_on_a_read_only_state_judges_says_so_and_learns_once_it_can(tmp_path):
    daemon = Daemon(tmp_path, wrapper=bound_by_modes(), maildir=tmp_path / "Maildir")
    unpack(FIXTURES / "0.1.0", daemon.state)
    set_writable(daemon.state, False)
    with daemon:
        daemon.send(SPAM)
        assert len(daemon.inbox(".Junk")) == 1
        daemon.await_log("is read-only; meanwhile mail is judged")
        set_writable(daemon.state, True)
        daemon.await_log("works again")
        eventually(lambda: json.loads(daemon.command("status", "--json").stdout)["problems"] == [])


def test_beside_a_daemon_of_an_earlier_version_a_command_judges_and_changes_nothing(tmp_path):
    unpack(FIXTURES / "0.1.0", tmp_path)
    before, settings = (tmp_path / "state.db").read_bytes(), new_settings(tmp_path)
    with Database(settings) as database:
        with presence.present(tmp_path, presence.Daemon(1, 0, "0.1.0", 1, {})), State.open(settings) as state:
            assert judge(state.filter, SPAM).spam
            with pytest.raises(StoreError, match=r"version 0\.1\.0 is running on it; restart"):
                teach(state, [1])
            assert "restart" in health.problems(database, time.time())[0]
            assert (tmp_path / "state.db").read_bytes() == before
        assert health.problems(database, time.time()) == []
        with State.open(settings) as state:
            assert teach(state, [1]) == 1
