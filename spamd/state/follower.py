"""The follower: the one way by which a process learns. It applies the journal's lessons, in their order."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from spamd.filter.scanner import Scanner
from spamd.state.rebuild import OvertakenError, check, holds, lessons_between, rebuild
from spamd.store import snapshots
from spamd.store.database import Database
from spamd.store.journal import SiteRow, locked, read_site

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, database: Database, scanner: Scanner, pace: Callable[[], None]) -> None:
        self.site: SiteRow | None = None
        """The site as it was when the model in memory was loaded."""
        self.position = 0
        """The last lesson learned."""
        self._database = database
        self._scanner = scanner
        self._pace = pace
        self._lock = threading.RLock()

    def catch_up(self, most: int | None = None) -> bool:
        """Learn what has been committed, or `most` lessons of it. Returns whether more is waiting."""
        more = False
        with self._lock, self._database.guarded("follow"):
            while site := read_site(self._database):
                with suppress(OvertakenError):
                    more = self._follow(site, most)
                    break
        self._scanner.filter.has_model = True
        self._database.outage.meanwhile = "mail is judged by the model in memory"
        self._database.outage.mended("follow")
        return more

    def save(self, unsaved: int) -> None:
        """Take a snapshot if at least `unsaved` lessons have been learned since the last."""
        with self._lock:
            if not self.site or self.position - max(snapshots.listed(self._database), default=0) < unsaved:
                return
            # Only the follower changes the model, so verdicts need not wait for this.
            with suppress(OvertakenError), locked(self._database) as journal:
                check(self.site, journal.site, self.position)
                parts = snapshots.cut(self._scanner.filter.classifier.dump())
                journal.replace_snapshots({self.position: parts})

    def _follow(self, site: SiteRow, most: int | None) -> bool:
        if not self.site or not holds(self.site, site, self.position):
            self._load(site)
        until = site.head if most is None else min(site.head, self.position + most)
        for seq, lesson in lessons_between(self._database, site, self.position, until):
            self.position = seq
            self._scanner.filter.learn([lesson])
            self._pace()
        self.position = until
        return until < site.head

    def _load(self, site: SiteRow) -> None:
        """Replace the model in one step, so that no verdict comes from one that is half built."""
        classifier = rebuild(self._database, site, site.head, self._pace)
        if self.site:
            log.info("the journal was revised, so the model has been loaded again")
        with self._scanner.filter.lock:
            self._scanner.filter.classifier = classifier
        self._scanner.key = site.secret
        self.site, self.position = site, site.head
