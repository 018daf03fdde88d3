"""The daemon's work with the database, in threads, so that no verdict waits for it. What fails is retried."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from spamd.daemon.heap import release_freed_memory
from spamd.state.expiry import expire
from spamd.state.state import UNSAVED_LESSONS, State
from spamd.store import health
from spamd.store.database import StoreError

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.1
_RECORD_SECONDS = 1.0
_REPORT_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_RELEASE_SECONDS = 10.0
_STOPPING_SECONDS = 5
_KEEP_SECONDS = 60
"""Snapshots are large, so they are at least this far apart."""


class Chores:
    def __init__(self, state: State, keeper: bool) -> None:
        """One process of a daemon is the `keeper`, which takes snapshots and lets the old expire."""
        self._state = state
        self._keeper = keeper
        self._stopping = threading.Event()
        self._tried = threading.Event()
        self._threads: list[threading.Thread] = []
        self._next_report = 0.0
        self._reported: dict[str, str] = {}

    def start(self) -> None:
        """Returns once the model is loaded, or has failed to. Clients wait to be accepted meanwhile."""
        self._repeat(self._follow, _FOLLOW_SECONDS)
        self._tried.wait()
        self._repeat(self._state.history.flush, _RECORD_SECONDS, self._state.history.flush)
        self._repeat(
            self._report, _REPORT_SECONDS, lambda: health.report(self._state.database, time.time(), None)
        )
        self._repeat(release_freed_memory, _RELEASE_SECONDS)
        if self._keeper:
            self._repeat(self._keep, _KEEP_SECONDS, lambda: self._state.follower.save(UNSAVED_LESSONS))

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + _STOPPING_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if unstored := self._state.history.waiting:
            log.warning("%d verdicts are missing from the history, since they could not be stored", unstored)
        if not any(thread.is_alive() for thread in self._threads):
            self._state.database.close()

    def _follow(self) -> None:
        try:
            self._state.database.open(create=True)
            more = True
            while more and not self._stopping.is_set():
                self._state.lists.follow()  # First, so that no verdict is reached without them.
                more = self._state.follower.catch_up(most=200)
        finally:
            self._tried.set()

    def _report(self) -> None:
        troubles, now = health.own_troubles(), time.monotonic()
        # A report that succeeds also shows that an outage is over, on a site with nothing else to write.
        if troubles != self._reported or now >= self._next_report or self._state.database.trouble:
            health.report(self._state.database, time.time(), troubles)
            self._reported, self._next_report = troubles, now + health.REPORT_SECONDS

    def _keep(self) -> None:
        if self._state.ready:
            expire(self._state, time.time())
            self._state.follower.save(UNSAVED_LESSONS)

    def _repeat(
        self, chore: Callable[[], object], seconds: float, last: Callable[[], object] | None = None
    ) -> None:
        def run() -> None:
            fault = ""
            while not self._stopping.is_set():
                pause = max(seconds, _RETRY_SECONDS)
                try:
                    chore()
                    pause, fault = seconds, ""
                except StoreError:
                    pass  # The database has logged it.
                except Exception as error:
                    if repr(error) != fault:
                        log.exception("background work failed, and is tried again")
                    fault = repr(error)
                self._stopping.wait(pause)
            if last:
                with suppress(StoreError):
                    last()

        self._threads.append(threading.Thread(target=run, name=chore.__name__, daemon=True))
        self._threads[-1].start()
