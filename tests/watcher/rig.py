"""A watcher on a real state and real mailboxes, in the tests' own process.

The scenarios run on any store with a class like `Maildirs`. Its clients take folder names and flags as
Maildir++ writes them, and what they return for a message has `unlink`, `exists`, `read_bytes` and equality.
"""

import time

import pytest
from msgspec.structs import replace
from sqlalchemy import text

from spamd.lesson import SITE, Kind
from spamd.mail.identity import delivery
from spamd.mail.message import Message
from spamd.maildir.delivery import Delivery, marked
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import records
from spamd.store.copies import Copies
from spamd.store.mailboxes import all_mailboxes
from spamd.verdict import Verdict
from spamd.watcher import sync, watcher
from tests import mailbag
from tests.mailclient import Client
from tests.trained import conclude

DAY = 86400
TO_SPAM, TO_HAM = (Kind.CORRECTION, True), (Kind.CORRECTION, False)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.005)
    return result


def maildir_only(test):
    test.maildir_only = True
    return test


def scenarios(module):
    """A module's tests that hold for every store, and its fixtures, for the globals of another."""
    return {
        name: it for name, it in vars(module).items() if name[0] != "_" and not hasattr(it, "maildir_only")
    }


class Maildirs:
    def __init__(self, root):
        self.root = root
        root.mkdir(exist_ok=True)
        self.settings = {"maildir": f"{root}/{{user}}"}

    def client(self, user, folders):
        return Client(self.root / user, folders)


class Rig:
    def __init__(self, folder, mail=None):
        self.folder = folder
        self.mail = mail or Maildirs(folder / "mail")
        self.values = {"state": str(folder / "state"), "relay": "lmtp:///none"} | self.mail.settings
        self.lessons = []
        self.state = self.watcher = None
        self._seen = 0

    @property
    def root(self):
        return self.mail.root

    @property
    def mailboxes(self):
        return self.watcher.stores[0].mailboxes

    def client(self, user="ada", folders=("", ".Junk")):
        return self.mail.client(user, folders)

    def select(self, sql, **values):
        return self.state.database.select(text(sql), **values)

    def open(self, **settings):
        self.values |= settings
        watching = {"poll_seconds": 0.02} | self.values.get("watching", {})
        self.state = State(validate(self.values | {"watching": watching}, Settings))
        self.state.database.open(create=True)
        self.state.follower.catch_up()
        self.state.observers.append(self.lessons.append)
        self.state.scanner.observers.append(self.state.history.observe)
        return self.state

    def start(self, **settings):
        # A file's time can lag the clock by a tick, and must not seem to come before the start.
        time.sleep(0.002)
        self.watcher = watcher.Watcher(self.open(**settings))
        self.watcher.start()
        time.sleep(0.02)
        until(lambda: self.watcher.caught_up)
        return self

    def stop(self):
        if self.watcher:
            self.watcher.stop()
        if self.state:
            self.state.history.flush()
            self.state.database.close()
        self.watcher = None

    def train(self):
        """Teach it to tell `mailbag.ham` from `mailbag.spam`."""
        filter, seen = self.state.filter, len(self.lessons)
        mail = [
            (make(n), make is mailbag.spam) for n in range(1000, 1060) for make in (mailbag.ham, mailbag.spam)
        ]
        documents = [(filter.read(Message(raw)), spam) for raw, spam in mail]
        filter.teach(*(filter.lesson(d, SITE, Kind.TRAINING, spam, d.identity) for d, spam in documents))
        del self.lessons[seen:]
        return self

    def tagged(self, raw, spam, user="ada", way="lmtp"):
        """A message as a proxy passes it on, with the verdict that the test wants."""
        return self._action(raw, spam, user, way).apply(raw)

    def deliver(self, raw, spam, user="ada"):
        action = self._action(raw, spam, user, "lmtp")
        agent = Delivery(self.state.scanner.mailboxes, self.state.settings.folders)
        agent.deliver(user, replace(action, add=marked(action.add)).splice(raw), spam)

    def settle(self, user="ada"):
        """Wait until the watcher has dealt with all that was done so far: events come in order."""
        self.client(user, ()).append(marker := b"Subject: %d\n\n" % time.time_ns(), ".Drafts")
        known = Copies(self.state.database, user)
        until(lambda: known.of([delivery(Message(marker))]))
        for _ in range(2):
            until(self._idle)
            time.sleep(0.005)

    def taught(self, user="ada"):
        """The kind and class of each lesson since the last call, less those that only note a reading."""
        self.settle(user)
        new, self._seen = self.lessons[self._seen :], len(self.lessons)
        return [(lesson.kind, lesson.spam) for lesson in new if lesson.kind is not Kind.READING]

    def wait(self, seconds):
        """Let this many seconds of watching pass."""
        self.settle()
        for store in self.watcher.stores:
            store.mailboxes.clock.catch_up(store.mailboxes.clock.now + seconds)

    def _action(self, raw, spam, user, way):
        return conclude(self.state.scanner, raw, user, Verdict(9.0 if spam else 0.0), way)

    def _idle(self):
        stores = self.watcher.stores
        due = records.due(self.state.database, min(store.mailboxes.clock.now for store in stores))
        users = all_mailboxes(self.state.database)
        busy = any(store.scheduler.is_busy(key) for store in stores for key in (*users, watcher._USERS))
        return self.watcher.caught_up and not due and not busy


@pytest.fixture
def mail(tmp_path):
    return Maildirs(tmp_path / "mail")


@pytest.fixture
def rig(tmp_path, monkeypatch, mail):
    monkeypatch.setattr(watcher, "BATCH_SECONDS", 0.005)
    monkeypatch.setattr(watcher, "GATHER_SECONDS", 0.002)
    monkeypatch.setattr(watcher, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(watcher, "ARRIVAL_SECONDS", 0.005)
    monkeypatch.setattr(sync, "LULL_SECONDS", 0.01)
    monkeypatch.setattr(sync, "RESTORE_SECONDS", 0.05)
    rig = Rig(tmp_path, mail)
    yield rig
    rig.stop()
