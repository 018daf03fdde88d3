"""The watcher: for each mail store, threads that keep every user's records in line with their mailbox.

No failure ends it or loses a drag: the mailboxes and the records say what is left to do, and it looks again.
"""

import contextlib
import errno
import logging
import socket
import time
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
from spamd.store.reports import REPORT_SECONDS, Report, save_report
from spamd.watcher import bootstrap
from spamd.watcher.mailboxes import StoreMailboxes, UnregisteredError
from spamd.watcher.scheduler import Job, Scheduler
from spamd.watcher.sync import STEP_LESSONS, Sync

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
        self._observed: set[str] = set()
        """Users of whose doings we have not lost sight since their last scan began."""
        self._behind: set[str] = {_USERS}
        """Users whose mailbox awaits its scan; with `_USERS`, that of everyone."""
        self._polled: set[str] = set()
        self._failed: dict[str, str] = {}
        """The reason, by user or by the key of another job."""
        self._due: dict[str, list[bytes]] = {}
        self._looked: dict[str, float] = {}
        self._rescan_at = self._report_at = self._digests_at = 0.0
        self._settings, self._report = state.settings, Report("", "", 0, 0)

    @property
    def caught_up(self) -> bool:
        """Whether all that happened while we could not watch has been seen."""
        return not self._behind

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
        rest = self._looked.get(user, 0.0) + BATCH_SECONDS - time.monotonic()
        self.scheduler.wake(user, max(GATHER_SECONDS, rest) if urgent else ARRIVAL_SECONDS)

    def lost(self, user: str | None) -> None:
        if user is None:
            self._observed.clear()
            self._behind.add(_USERS)
            self._rescan_at = 0.0
        else:
            self._observed.discard(user)
            self.changed(user)

    def users_changed(self) -> None:
        self.scheduler.wake(_USERS, TICK_SECONDS / 4)

    def _job(self, key: str) -> Job:
        what = self.store.name if key.startswith("/") else f"the mailbox of {key}"
        try:
            if key == _TICK:
                self._tick()
            elif key == _DIGESTS:
                yield from self._send_digests()
            elif self.state.ready and _TICK not in self._failed:
                yield from self._find_users() if key == _USERS else self._keep_up(key)
            else:
                return self.lost(None)
        except Exception as error:
            reason = (
                str(error.strerror or error) if isinstance(error, OSError) else printable(repr(error), 200)
            )
            told = isinstance(error, StoreError | NoModelError | UnregisteredError)
            if not told and self._failed.get(key) != reason:
                log.error("%s cannot be watched (%s); its records are kept. Try `spamd doctor`", what, reason)
            if isinstance(error, UnregisteredError) or self._failed.get(key, "") != reason * (not told):
                self.users_changed()
            self._failed[key] = reason * (not told)
            if key in (_TICK, _USERS):
                self.lost(None)
            self._observed.discard(key)
        else:
            if self._failed.pop(key, None):
                log.info("%s is watched again", what)
                self.users_changed()
        if key in self._syncs:
            self._behind.discard(key)
            if key in self._polled or key in self._failed or not self._syncs[key].whole:
                pause = self.state.settings.watching.pause(len(self._polled) + len(self._failed))
                self.scheduler.wake(key, pause, background=True)

    def _keep_up(self, user: str) -> Job:
        if not (sync := self._syncs.get(user)):
            return
        self._looked[user] = time.monotonic()
        changes, watched = sync.noticed(), user in self._observed
        if changes and watched and sync.whole and user not in self._polled and user not in self._behind:
            yield from sync.apply(changes)
        else:
            (self._polled.discard if self.store.watch(user) else self._polled.add)(user)
            self._observed.add(user)
            self.mailboxes.clock.running = True
            yield from sync.scan(watched)
            if sync.again_at:
                self.scheduler.wake(user, sync.again_at - time.monotonic())
            if user in self._behind or not watched:
                yield from bootstrap.teach_sent(self.mailboxes, user)
        if sync.follow_up_at and (wait := sync.follow_up_at - time.monotonic()) > 0:
            self.scheduler.wake(user, wait)
        elif sync.follow_up_at:
            sync.follow_up()
        due = self._due.get(user, [])
        sync.revisit(due[:STEP_LESSONS])
        del due[:STEP_LESSONS]
        if due:
            self.scheduler.wake(user, background=True)

    def _find_users(self) -> Job:
        """Find the mailboxes that are new or back; watch them, learn their history, and have them scanned."""
        if everyone := time.monotonic() >= self._rescan_at:
            self._rescan_at = time.monotonic() + self.state.settings.watching.rescan_minutes * 60
        users = self.store.users()
        rows = self.mailboxes.register(users, self._since)
        self._since, new = None, [user for user in users if everyone or user not in self._syncs]
        for user in self._syncs.keys() - set(users):
            for group in (self._observed, self._behind, self._polled):
                group.discard(user)
            del self._syncs[user]
            self._failed.pop(user, None)
        self._syncs |= {user: Sync(self.mailboxes, user) for user in users if user not in self._syncs}
        taught = {user for user, row in rows.items() if row.bootstrapped or len(row.stores) > 1}
        untaught = [user for user in users if not rows[user].bootstrapped]
        for user in untaught:
            with contextlib.suppress(OSError):
                self.store.watch(user)
            yield
        self._scan([user for user in new if rows[user].bootstrapped])
        first = [user for user in untaught if not rows[user].late]
        yield from bootstrap.bootstrap(self.mailboxes, first, taught, self._share, personal=False)
        for user in (user for user in untaught if rows[user].late):
            yield from bootstrap.bootstrap(
                self.mailboxes, [user], taught, bootstrap.MOST_LATE_MESSAGES, personal=True
            )
        self._scan(untaught)
        # An empty root is more likely an unmounted one.
        for user in rows.keys() - set(users) if users else ():
            if self.store.name in rows[user].stores[-1:]:
                self.mailboxes.note_missing(user)
                yield
        if self._rescan_at:
            self._behind.discard(_USERS)

    def _send_digests(self) -> Job:
        def deliver(user: str, raw: bytes) -> None:
            with self.mailboxes.open(user) as box:
                inboxes = [path for path in box.mail.folders() if box.mail.role(path) is Role.INBOX]
                if not inboxes:
                    raise FileNotFoundError(errno.ENOENT, "there is no Inbox")
                box.mail.append(inboxes[0], raw)

        for user in self._observed - self._behind:
            try:
                digest.send(self.state, user, partial(deliver, user), time.time())
            except OSError as error:
                log.warning("the digest for %s cannot be delivered: %s", user, error.strerror or error)
            yield

    def _scan(self, users: list[str]) -> None:
        for user in users:
            self._behind.add(user)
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
            self.mailboxes.clock.running = bool(self._observed)
            self._save_report(stopped=False)
        if self._settings is not self.state.settings:
            self._settings, self._rescan_at = self.state.settings, 0.0
        if time.monotonic() >= self._rescan_at:
            self.scheduler.wake(_USERS, GATHER_SECONDS)
        if self._settings.digest.every != "never" and self.caught_up and time.monotonic() >= self._digests_at:
            self._digests_at = time.monotonic() + max(DIGEST_SECONDS, len(self._syncs) / 10)
            self.scheduler.wake(_DIGESTS, background=True)
        for user, due in records.due(self.state.database, self.mailboxes.clock.now).items():
            if user in self._observed and not self._due.get(user):
                self._due[user] = due
                self.scheduler.wake(user, background=True)

    def _save_report(self, stopped: bool) -> None:
        failed = self._failed.copy()
        reason = failed.pop(_TICK, "") or failed.pop(_USERS, "")
        unread = {user for user, sync in self._syncs.copy().items() if user in failed or not sync.whole}
        counts = len(self._syncs), len(self._polled - unread), len(unread)
        problem = reason and f"cannot be watched ({reason})"
        report = Report(
            socket.gethostname(), self.store.name, 0, 0, *counts, self.caught_up, stopped, problem
        )
        if report != self._report or time.monotonic() >= self._report_at:
            save_report(
                self.state.database, replace(report, time=time.time(), clock=self.mailboxes.clock.now)
            )
            self._report, self._report_at = report, time.monotonic() + REPORT_SECONDS
