"""Writes this version's state as a fixture: `python -m tests.store.fixture`. Run it once for each release.

The fixtures of released versions are never changed, and every later version must open them.
"""

import json
import tempfile
from pathlib import Path

import zstandard

from spamd import __version__
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import journal
from tests import mailbag
from tests.mailclient import Client
from tests.running import Daemon
from tests.store.teaching import mail
from tests.trained import judge

FIXTURES = Path(__file__).with_name("states")
USER = "default"


def write(target):
    """A real daemon makes it, with trained mail, a snapshot, a verdict and a drag."""
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        daemon, settings = Daemon(folder, maildir="Maildir"), Settings(state=str(folder / "state"))
        for n in range(12):
            (folder / ("spam" if n % 2 else "ham")).mkdir(exist_ok=True)
            (folder / ("spam" if n % 2 else "ham") / f"{n:02}").write_bytes(mail(n))
        daemon.command("train", "--ham", folder / "ham", "--spam", folder / "spam")
        with State.open(settings) as state:
            state.follower.save(1)
        daemon.start(cwd=folder)
        try:
            daemon.send(mailbag.ham(50))
            user = Client(folder / "Maildir")
            user.move(user.files()[0], ".Junk")
            daemon.await_log("lesson=correction")
        finally:
            daemon.stop()
        with State.open(settings) as state:
            with state.database.transaction() as connection:
                connection.exec_driver_sql("DELETE FROM watchers")  # It names this machine.
            probes = [mailbag.ham(50), mailbag.ham(52), mailbag.spam(53)]
            expected = {
                "lessons": len(journal.find(state.database)),
                "scores": {raw.decode(): judge(state.filter, raw, USER).score for raw in probes},
            }
        target.mkdir(parents=True, exist_ok=True)
        daemon.command("backup", target / "backup")
        (target / "state.db.zst").write_bytes(
            zstandard.compress((folder / "state/state.db").read_bytes(), 19)
        )
        (target / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    write(FIXTURES / __version__)
