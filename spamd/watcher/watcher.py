"""The watcher: for each mail store, threads that keep every user's records in line with their mailbox.

No failure ends it or loses a drag: the mailboxes and the records say what is left to do, and it looks again.
"""

import contextlib
import errno
import logging
import socket
import time
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from spamd.errors import NoModelError
from spamd.mail.printable import printable
from spamd.mailstore.roles import Role
from spamd.mailstore.store import MailStore
from spamd.state import digest
from spamd.state.mailstores import mail_stores
from spamd.state.state import State
from spamd.store import records
from spamd.store.database import StoreError
from spamd.store.reports import REPORT_SECONDS, WatcherReport, save_report
from spamd.watcher import bootstrap
from spamd.watcher.mailboxes import StoreMailboxes, UnregisteredError
from spamd.watcher.scheduler import Job, Scheduler
from spamd.watcher.sync import Sync

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
GATHER_SECONDS = 0.01
"""The wait after an event, for the others of the same move."""
BATCH_SECONDS = 0.05
"""A user's changes are taken no more often than this, so that under load many share a transaction."""
ARRIVAL_SECONDS = 0.25
"""A mere delivery waits this long for others, since a transaction costs as much as eight of them."""
DIGEST_SECONDS = 60.0
"""How often it is asked whether a user's digest is due."""
_TICK, _USERS, _DIGESTS = "/tick", "/users", "/digests"
"""The keys of the jobs that are no user's."""


class Watcher:
    def __init__(self, state: State, since: float | None = None) -> None:
        """At the first start, the mail that came before `since` is the mail that was already there."""
        stores, since = mail_stores(state) if state.settings.watching.enabled else [], since or time.time()
        self.stores = [
            StoreWatcher(state, it, since, bootstrap.MOST_MESSAGES // len(stores)) for it in stores
        ]

    @property
    def caught_up(self) -> bool:
        return all(store.caught_up for store in self.stores)

    def start(self) -> None:
        for store in self.stores:
            store.start()

    def stop(self) -> None:
        deadline = time.monotonic() + 5
        for store in self.stores:
            store.stop(deadline - time.monotonic())


class StoreWatcher:
    def __init__(self, state: State, store: MailStore, since: float, share: int) -> None:
        """At the first start, `share` messages of this store are learned."""
        self.state, self.store = state, store
        self.mailboxes = StoreMailboxes(state, store)
        self.scheduler = Scheduler(self._job, max(store.threads, 2))
        self._since: float | None = since
        self._share = share
        self._syncs: dict[str, Sync] = {}
        """By user. It is replaced and never changed, so any thread may read it."""
        self._failed: dict[str, str] = {}
        """The reason, by user or by the key of another job."""
        self._listed = False
        """The users have been listed since we last lost sight of the store."""
        self._rescan_at = self._report_at = self._digests_at = 0.0
        self._settings, self._report = state.settings, WatcherReport("", "", 0, 0)

    @property
    def caught_up(self) -> bool:
        """Whether all that happened while we could not watch has been seen."""
        return self._listed and all(it.scanned or not it.whole for it in self._syncs.values())

    def start(self) -> None:
        self.store.subscribe(self)
        self.scheduler.wake(_TICK)
        self.scheduler.start()

    def stop(self, seconds: float) -> None:
        self.scheduler.stop(seconds)
        self.store.close()
        if self._report.host:
            with contextlib.suppress(StoreError):
                self._save_report(stopped=True)

    def changed(self, user: str, urgent: bool = True) -> None:
        if sync := self._syncs.get(user):
            rest = sync.began + BATCH_SECONDS - time.monotonic()
            self.scheduler.wake(user, max(GATHER_SECONDS, rest) if urgent else ARRIVAL_SECONDS)

    def lost(self, user: str | None) -> None:
        if user is None:
            self._listed, self._rescan_at = False, 0.0
            for sync in self._syncs.values():
                sync.observed = sync.scanned = False
        elif user in self._syncs:
            self._syncs[user].observed = False
            self.changed(user)

    def users_changed(self) -> None:
        self.scheduler.wake(_USERS, TICK_SECONDS / 4)

    def _job(self, key: str) -> Job:
        sync = self._syncs.get(key)
        what = f"the mailbox of {key}" if sync else self.store.name
        in_outage = key != _TICK and (not self.state.ready or _TICK in self._failed)
        try:
            if key == _TICK:
                self._tick()
            elif in_outage:
                self.lost(None)
            elif sync:
                yield from sync.keep_up(partial(self.scheduler.wake, key))
            elif key in (_USERS, _DIGESTS):
                yield from self._find_users() if key == _USERS else self._send_digests()
        except Exception as error:
            reason = _reason(error)
            if reason and self._failed.get(key) != reason:
                log.error("%s cannot be watched (%s); its records are kept. Try `spamd doctor`", what, reason)
            if self._failed.get(key, "") != reason or isinstance(error, UnregisteredError):
                self.users_changed()
            self._failed[key] = reason
            if sync:
                sync.observed = sync.whole = False
            elif key != _DIGESTS:
                self.lost(None)
        else:
            if not in_outage and self._failed.pop(key, ""):
                log.info("%s is watched again", what)
                self.users_changed()
        if sync and (sync.polled or not sync.whole):
            pause = self.state.settings.watching.pause(self._report.polled + self._report.unreadable)
            self.scheduler.wake(key, pause, background=True)

    def _find_users(self) -> Job:
        """Find the mailboxes that are new or back; watch them, learn their history, and have them scanned."""
        if everyone := time.monotonic() >= self._rescan_at:
            self._rescan_at = time.monotonic() + self.state.settings.watching.rescan_minutes * 60
        users, known = self.store.users(), self._syncs
        rows = self.mailboxes.register(users, self._since)
        self._since, self._syncs = (
            None,
            {user: known.get(user) or Sync(self.mailboxes, user) for user in users},
        )
        self._scan(user for user in users if rows[user].bootstrapped and (everyone or user not in known))
        untaught = [user for user in users if not rows[user].bootstrapped]
        for user in untaught:
            with contextlib.suppress(OSError):
                self.store.watch(user)
            yield
        yield from bootstrap.bootstrap(self.mailboxes, rows, untaught, self._share)
        self._scan(untaught)
        # An empty root is more likely an unmounted one.
        for user in rows.keys() - set(users) if users else ():
            if self.store.name in rows[user].stores[-1:]:
                self.mailboxes.note_missing(user)
                yield
        self._listed = bool(self._rescan_at)

    def _send_digests(self) -> Job:
        def deliver(user: str, raw: bytes) -> None:
            with self.mailboxes.open(user) as box:
                inboxes = [path for path in box.mail.folders() if box.mail.role(path) is Role.INBOX]
                if not inboxes:
                    raise FileNotFoundError(errno.ENOENT, "there is no Inbox")
                box.mail.append(inboxes[0], raw)

        for user in [sync.user for sync in self._syncs.values() if sync.observed]:
            try:
                digest.send(self.state, user, partial(deliver, user), time.time())
            except OSError as error:
                log.warning("the digest for %s cannot be delivered: %s", user, error.strerror or error)
            yield

    def _scan(self, users: Iterable[str]) -> None:
        for user in users:
            self._syncs[user].stale = True
            self.scheduler.wake(user, background=True)

    def _tick(self) -> None:
        self.scheduler.wake(_TICK, TICK_SECONDS if self.state.ready else 0.05)
        if not self.state.ready:
            return
        if not self._report.host:
            self.mailboxes.set_clock()
        try:
            self.store.check()
        finally:
            self.mailboxes.clock.tick()
            self.mailboxes.clock.running = any(sync.observed for sync in self._syncs.values())
            self._save_report(stopped=False)
        if self._settings is not self.state.settings:
            self._settings, self._rescan_at = self.state.settings, 0.0
        if time.monotonic() >= self._rescan_at:
            self.scheduler.wake(_USERS, GATHER_SECONDS)
        if self._settings.digest.every != "never" and self.caught_up and time.monotonic() >= self._digests_at:
            self._digests_at = time.monotonic() + max(DIGEST_SECONDS, len(self._syncs) / 10)
            self.scheduler.wake(_DIGESTS, background=True)
        for user, due in records.due(self.state.database, self.mailboxes.clock.now).items():
            if (sync := self._syncs.get(user)) and sync.observed and not sync.due:
                sync.due = due
                self.scheduler.wake(user, background=True)

    def _save_report(self, stopped: bool) -> None:
        reason, syncs = self._failed.get(_TICK) or self._failed.get(_USERS, ""), self._syncs.values()
        counts = len(syncs), sum(it.polled and it.whole for it in syncs), sum(not it.whole for it in syncs)
        problem = reason and f"cannot be watched ({reason})"
        report = WatcherReport(
            socket.gethostname(), self.store.name, 0, 0, *counts, self.caught_up, stopped, problem
        )
        if report != self._report or time.monotonic() >= self._report_at:
            save_report(
                self.state.database, replace(report, time=time.time(), clock=self.mailboxes.clock.now)
            )
            self._report, self._report_at = report, time.monotonic() + REPORT_SECONDS


def _reason(error: Exception) -> str:
    """Empty for what is told elsewhere, or is no fault."""
    if isinstance(error, StoreError | NoModelError | UnregisteredError):
        return ""
    return str(error.strerror or error) if isinstance(error, OSError) else printable(repr(error), 200)
