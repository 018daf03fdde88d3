"""The watcher's thread. It takes one step of each job in turn, so that no user waits for another's bulk.

No failure ends it or loses a drag: the mailboxes and the records say what is left to do, and it looks again.
"""

import logging
import math
import socket
import threading
import time

from msgspec.structs import replace

from spamd.mail.printable import printable
from spamd.maildir.tree import root_status
from spamd.state.state import State
from spamd.store import records
from spamd.store.database import StoreError
from spamd.store.ledger import Ledger
from spamd.store.reports import REPORT_SECONDS, Report, reports
from spamd.watcher.events import Events
from spamd.watcher.reconcile import LULL_SECONDS, STEP_LESSONS
from spamd.watcher.rounds import Job, Rounds
from spamd.watcher.step import RETRY_SECONDS
from spamd.watcher.visit import Site

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
GATHER_SECONDS = 0.01
"""The wait after an event, for the others of the same move."""
BATCH_SECONDS = 0.05
"""Events are taken no more often than this, so that under load many share a transaction."""
_ROUND = ""
"""In place of a user, for the job that goes round all of them."""


class Watcher:
    def __init__(self, state: State, since: float | None = None) -> None:
        """At the first start, the mail that came before `since` is the mail that was already there."""
        self.site = Site(state)
        self.caught_up = False
        """Whether all that happened while we could not watch has been seen."""
        self.idle = False
        """Whether it has nothing to do."""
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._events = Events(self._wake)
        self._rounds = Rounds(self.site, self._events, since or time.time())
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._jobs: dict[str, Job] = {}
        self._root: tuple[int, int] | None = None
        self._settings = state.settings
        self._problem = ""
        self._report: Report | None = None
        self._next = dict.fromkeys(("events", "tick", "rescan", "poll", "newcomers", "report"), 0.0)

    def start(self) -> None:
        if self.site.mailboxes.template and self._settings.watching.enabled:
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(10)

    def _run(self) -> None:
        while not self.site.state.ready:
            if self._stopping.wait(0.05):
                return
        last = False
        while not last:
            # One more turn after `stop`, so that mail which came just before has its record.
            last = self._stopping.is_set()
            try:
                self._turn(last)
            except Exception as error:
                self._recover(error)
                self._stopping.wait(TICK_SECONDS)
        self._events.close()

    def _turn(self, last: bool) -> None:
        if last or self._is_time("events", BATCH_SECONDS):
            self._wake.clear()
            for user, hints in self._events.take(self._jobs, math.inf if last else time.monotonic()).items():
                self._jobs[user] = self._rounds.keep_up(user, hints)
        if self._is_time("tick", TICK_SECONDS) or last:
            self._tick(last)
        if _ROUND not in self._jobs and self._root and not last and (job := self._next_round()):
            self._jobs[_ROUND] = job
        for user, job in list(self._jobs.items()):
            if next(job, True):
                del self._jobs[user]
        if self._jobs.keys() <= {_ROUND}:
            self._rounds.reconciler.follow_up()
        if not self._jobs and not last and not self._revisit():
            self._rest()

    def _rest(self) -> None:
        soon = self._rounds.reconciler.waits or self._events.tree_changed
        pause = min(TICK_SECONDS, self.site.state.settings.watching.poll_seconds)
        self.idle = not (soon or self._events.waiting)
        woken = self._events.waiting or self._wake.wait(LULL_SECONDS / 4 if soon else pause)
        self.idle = False
        if woken:
            self._stopping.wait(max(GATHER_SECONDS, self._next["events"] - time.monotonic()))

    def _is_time(self, name: str, interval: float) -> bool:
        now = time.monotonic()
        if come := now >= self._next[name]:
            self._next[name] = now + interval
        return come

    def _next_round(self) -> Job | None:
        settings, events = self.site.state.settings, self._events
        if events.died:
            events.close()
            events.lost = True
        if events.lost:
            self._lose_sight()
        if settings is not self._settings:
            self._settings, self._next["rescan"] = settings, 0.0
        if self._is_time("rescan", settings.watching.rescan_minutes * 60):
            events.lost = events.tree_changed = False
            return self._everyone()
        if events.tree_changed and self._is_time("newcomers", TICK_SECONDS / 4):
            events.tree_changed = False
            return self._rounds.newcomers()
        if self._rounds.polls and time.monotonic() >= self._next["poll"]:
            return self._polled()
        return None

    def _everyone(self) -> Job:
        yield from self._rounds.everyone()
        if self._problem:
            log.info("the mail in %s is watched again", self.site.mailboxes.template)
        self.caught_up, self._problem, self._next["tick"] = True, "", 0.0

    def _polled(self) -> Job:
        began = time.monotonic()
        yield from self._rounds.polled()
        # On a large site, polling takes no more than a fifth of the time.
        rest = min(4 * (time.monotonic() - began), 60)
        self._next["poll"] = time.monotonic() + max(self.site.state.settings.watching.poll_seconds, rest)

    def _revisit(self) -> bool:
        """Decide again for some records that are due. Returns whether there were any."""
        if not self.caught_up:
            return False
        database, now = self.site.state.database, self.site.clock.now()
        due = records.due(database, now, STEP_LESSONS)
        for user, deliveries in due.items():
            try:
                self._rounds.reconciler.revisit(user, deliveries)
            except Exception as error:
                if isinstance(error, StoreError):
                    raise
                with database.transaction() as connection:
                    Ledger(database, user).postpone(connection, now + 20 * RETRY_SECONDS)
        return bool(due)

    def _tick(self, last: bool) -> None:
        """Notice a root that was replaced, of which no event tells, and say how we are."""
        if not self._report:  # The first tick.
            self.site.clock.catch_up(max((r.clock for r in reports(self.site.state.database)), default=0.0))
        try:
            status = root_status(self.site.mailboxes)
        except OSError as error:
            self._recover(error)
        else:
            if self._root != (status.st_dev, status.st_ino):
                self._root = status.st_dev, status.st_ino
                self._lose_sight()
        now = self.site.clock.now()
        self.site.clock.running = bool(self._rounds.observed)
        rounds, host, template = self._rounds, socket.gethostname(), self.site.mailboxes.template
        counts = len(rounds.users), len(rounds.unwatched - rounds.unfinished), len(rounds.unfinished)
        report = Report(host, template, 0, 0, *counts, self.caught_up, last, self._problem)
        if self._is_time("report", REPORT_SECONDS) or report != self._report:
            with self.site.state.database.transaction() as connection:
                records.save_report(connection, replace(report, time=time.time(), clock=now))
            self._report = report

    def _lose_sight(self) -> None:
        self._rounds.observed.clear()
        self.caught_up, self._next["rescan"] = False, 0.0

    def _recover(self, error: Exception) -> None:
        """Drop all work in hand. The round that follows finds it again."""
        self._jobs.clear()
        self._root = None
        self._lose_sight()
        self.site.clock.running = False
        if isinstance(error, StoreError):
            return
        reason = error.strerror if isinstance(error, OSError) else printable(repr(error), 200)
        if self._problem != (problem := f"cannot be watched ({reason})"):
            log.error(
                "%s %s; its records are kept. Try `spamd doctor`", self.site.mailboxes.template, problem
            )
            self._problem = problem
