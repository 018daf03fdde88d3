"""Dragging, against the real daemon."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.mailbag import compose, ham
from tests.mailclient import Client
from tests.running import Daemon, eventually

OFFER = """Dear friend,

Our warehouse is closing and every designer handbag must go. Prices are cut by eighty percent, shipping is
free, and the first hundred buyers get a matching wallet. Order at http://bags.example.net/sale today."""


def offer(n):
    return compose(
        f"{OFFER}\nCode {n * 7919}", "Designer handbags must go", f"shop{n}@mailer{n}.example.net", serial=n
    )


def lands_in_junk(daemon, raw):
    before = len(daemon.inbox(".Junk"))
    daemon.send(raw)
    return len(daemon.inbox(".Junk")) > before


def corrections(daemon):
    return json.loads(daemon.command("status", "--json").stdout)["lessons"]["correction"]


def test_one_drag_catches_a_near_copy_and_no_ham_even_after_a_kill(tmp_path):
    with Daemon(tmp_path) as daemon:
        assert not lands_in_junk(daemon, offer(1))
        Client(daemon.maildir).move(daemon.inbox()[0], ".Junk")
        eventually(lambda: corrections(daemon)["spam"])
        for n in (2, 3):
            assert lands_in_junk(daemon, offer(n))
            assert not any(lands_in_junk(daemon, ham(10 * n + k)) for k in range(10))
            daemon.kill()
            daemon.start()


def test_a_rescue_just_after_a_kill_is_learned_and_stands(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.send(offer(1))
        daemon.drag(daemon.inbox()[0], ".Junk")
        eventually(lambda: corrections(daemon)["spam"])
        assert lands_in_junk(daemon, offer(2))
        daemon.kill()
        Client(daemon.maildir).move(daemon.inbox(".Junk")[-1], "")
        daemon.start()
        eventually(lambda: corrections(daemon) == {"ham": 1, "spam": 1})
        assert len(daemon.inbox()) == 1
        assert not lands_in_junk(daemon, offer(2))


def test_a_drag_after_the_kernels_event_queue_has_overflowed_is_learned(tmp_path):
    with Daemon(tmp_path) as daemon:
        daemon.send(offer(1))
        eventually(lambda: ": 1 mailbox\n" in daemon.command("status").stdout)
        client, (path,) = Client(daemon.maildir), daemon.inbox()
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(daemon.process.pid, os.WUNTRACED)
            for n in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 100):
                path = client.flag(path, "S" * (n % 2))
            client.move(path, ".Junk")
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        daemon.await_log("lesson=correction")
        daemon.await_log("overflowed")


def test_status_says_what_is_watched_and_resync_says_what_it_did(tmp_path):
    for user in ("ada", "bo"):
        Client(tmp_path / "mail" / user)
    with Daemon(tmp_path, maildir=tmp_path / "mail/{user}") as daemon:
        eventually(lambda: ": 2 mailboxes\n" in daemon.command("status").stdout)
        assert daemon.command("resync").stdout == "Recorded 2 mailboxes; nothing was learned.\n"
    assert "nothing" in daemon.command("status").stdout


@pytest.mark.parametrize("cure", ["mended", "mended and restarted", "restored"])
def test_mail_that_passed_untagged_is_filed_once_the_model_is_back(tmp_path, cure):
    (tmp_path / "spam").write_bytes(offer(1))
    daemon = Daemon(tmp_path)
    daemon.command("train", "--spam", tmp_path / "spam")
    daemon.command("backup", tmp_path / "backup")
    database = daemon.state / "state.db"
    database.rename(tmp_path / "intact")
    database.write_bytes(b"rubbish" * 1000)
    with daemon:
        daemon.send(offer(2))
        daemon.send(ham(1))
        assert not any(b"X-Spam-Status" in path.read_bytes() for path in daemon.inbox())
        if cure == "restored":
            daemon.command("restore", tmp_path / "backup")
        elif cure == "mended":
            (tmp_path / "intact").rename(database)
        else:
            daemon.stop()
            (tmp_path / "intact").rename(database)
            daemon.start()
        eventually(lambda: daemon.inbox(".Junk"))
        assert [b"handbag" in path.read_bytes() for path in daemon.inbox() + daemon.inbox(".Junk")] == [
            False,
            True,
        ]
