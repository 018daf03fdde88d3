"""Writes a release's state as a fixture: `python -m tests.store.fixture [CHECKOUT]`, once for each release.

The release's own commands and daemon make it, from a checkout with a `.venv`. The fixtures of released
versions are never changed, and every later version must open them.
"""

import json
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from compression import zstd
from contextlib import closing
from pathlib import Path

from tests import mailbag
from tests.mailclient import Client
from tests.running import Daemon, eventually

FIXTURES = Path(__file__).with_name("states")
USERS = ("ada", "bruno", "chiara", "dmitri")
_DAYS_AGO = """
import runpy, sys, time
now, days = time.time, float(sys.argv.pop(1))
time.time = lambda: now() - days * 86400
runpy.run_module("spamd", run_name="__main__")
"""


class Installation(Daemon):
    """A tree of mailboxes and its state, run by the version in a checkout, or else by this one."""

    def __init__(self, folder, checkout=None):
        super().__init__(folder, maildir="mail/{user}", listen="")
        self.python = [Path(checkout, ".venv/bin/python").absolute(), "-I"] if checkout else [sys.executable]
        self._command[:1] = self.python

    def launch(self):
        super().launch(cwd=self.folder)

    def command(self, name, *arguments, days_ago=0, input=None):
        command = [*self.python, "-c", _DAYS_AGO, str(days_ago), name, "--config", self.config, *arguments]
        result = subprocess.run(command, capture_output=True, cwd=self.folder, input=input, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def client(self, user):
        return Client(self.folder / "mail" / user)

    def status(self):
        return json.loads(self.command("status", "--json"))

    def catch_up(self, since):
        eventually(lambda: any(it["caught_up"] and it["time"] > since for it in self.status()["watching"]))

    def correct(self, user, raw, spam):
        """Deliver a message, and have the user drag it until it is where they want it."""
        client, judged = self.client(user), self.log.count("verdict=")
        client.append(raw)
        self.await_log("verdict=", judged + 1)
        junked = re.findall(r"verdict=(\w+)", self.log)[-1] == "spam"
        for to_junk in (not spam, spam) if junked == spam else (spam,):
            folder, taught = "" if to_junk else ".Junk", self.log.count("lesson=correction")
            eventually(lambda: any(raw == it.read_bytes() for it in client.files(folder)))  # noqa: B023
            client.move(client.flag(client.find(raw, folder), "S"), ".Junk" if to_junk else "")
            self.await_log("lesson=correction", taught + 1)

    def probe(self, user, text):
        """The verdict on a message, and its rules."""
        status = self.command("filter", "--user", user, input=text).partition("X-Spam-Status:")[2]
        rules = re.search(r"tests=([A-Z_,]+)", status.partition("stamp=")[0])
        return {"spam": status.split()[0] == "Yes,", "rules": rules[1].split(",") if rules else []}


def newsletter(n):
    return mailbag.ham(n, sender="news@allotments.example", headers=["List-Id: <news.allotments.example>"])


def offer(n):
    return mailbag.spam(n, sender="shop@kettles.example")


def live(site):
    """What the users of a trained site do. Returns the release's verdicts on mail that shows it."""
    for user in USERS:
        site.client(user)
    began = time.time()
    with site:
        site.catch_up(began)
        for n in (100, 101, 102):
            site.correct("ada", newsletter(n), True)
            site.correct("bruno", offer(n), False)
            site.correct("chiara", mailbag.ham(n + 10), True)
        site.correct("dmitri", mailbag.ham(120), True)
        site.command("undo", "--user", "chiara", "--since", "1h")
        site.correct("chiara", mailbag.ham(113), True)
    site.command("forget", "--user", "dmitri")
    probes = {
        "a junked message": ("ada", newsletter(100)),
        "a junked sender": ("ada", newsletter(103)),
        "what another user junked": ("bruno", newsletter(100)),
        "a rescued message": ("bruno", offer(100)),
        "a rescued sender": ("bruno", offer(103)),
        "an undone drag": ("chiara", mailbag.ham(110)),
        "a drag after the undo": ("chiara", mailbag.ham(113)),
        "a forgotten user's drag": ("dmitri", mailbag.ham(120)),
    }
    return {
        name: {"user": user, "text": raw.decode()} | site.probe(user, raw.decode())
        for name, (user, raw) in probes.items()
    }


def differences(probes, probe, all_verdicts=True):
    """The probes with another outcome now. Without `all_verdicts`, those of the shared model may change."""

    def outcome(found, then):
        junked_by_rule = found["spam"] and any(rule.startswith("CORRECTED") for rule in found["rules"])
        return found["spam"] if all_verdicts or then["rules"] else None, junked_by_rule

    return [
        name for name, it in probes.items() if outcome(probe(it["user"], it["text"]), it) != outcome(it, it)
    ]


def rescan(site):
    """The lessons that a daemon takes from the mail as it lies, and from one more drag by each user."""
    for user in USERS:
        for path in site.client(user).files(".Junk"):
            site.client(user).flag(path, "DS")
    began = time.time()
    with site:
        site.catch_up(began)
        unasked = re.findall(r"lesson=(?:correction|training).*", site.log)
        for n, user in enumerate(USERS):
            site.correct(user, mailbag.ham(130 + n), True)
    return unasked


def train(site, numbers, days_ago=0):
    archive = Client(site.folder / f"archive{numbers[0]}")
    for n in numbers:
        archive.append(mailbag.ham(n))
        archive.append(mailbag.spam(n), ".Junk")
    site.command("train", "--ham", archive.maildir, "--spam", archive.maildir / ".Junk", days_ago=days_ago)


def write(checkout):
    with tempfile.TemporaryDirectory() as folder:
        site = Installation(folder, checkout)
        # The older part loses its terms at the first expiry, so that only a snapshot holds what it taught.
        train(site, range(60), days_ago=40)
        train(site, range(60, 70))
        probes = live(site)
        train(site, range(70, 100))  # Bruno's rescued offers have the very words of the spam.
        for make, spam in ((mailbag.ham, False), (mailbag.spam, True)):
            for text in (make(n).decode() for n in range(200, 205)):
                found = {"user": "dmitri", "text": text} | site.probe("dmitri", text)
                assert found["spam"] == spam, "a fixture that misfiles mail cannot show that a model was lost"
                probes[f"new mail {len(probes)}"] = found
        with closing(sqlite3.connect(site.state / "state.db", isolation_level=None)) as database:
            assert database.execute("SELECT base FROM site").fetchone() == (120,)
            database.executescript("DELETE FROM watchers; VACUUM")  # Its row names this machine.
        version = subprocess.check_output([*site.python, "-m", "spamd", "--version"], cwd=folder, text=True)
        target = FIXTURES / version.split()[-1]
        target.mkdir(parents=True, exist_ok=True)
        site.command("backup", target.absolute() / "backup")
        (target / "state.db.zst").write_bytes(zstd.compress((site.state / "state.db").read_bytes(), 19))
        with tarfile.open(target / "mail.tar.xz", "w:xz") as tree:
            tree.add(Path(folder, "mail"), "mail")
        expected = {"lessons": site.status()["lessons"], "probes": probes}
        (target / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    write(sys.argv[1] if sys.argv[1:] else None)
