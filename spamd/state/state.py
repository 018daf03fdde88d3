"""The opened state: a filter that commits its lessons to the journal, and learns only by following it."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from spamd.filter.filter import Filter
from spamd.filter.scanner import Scanner
from spamd.lesson import Lesson
from spamd.settings.root import Settings
from spamd.state.history import History
from spamd.state.lists import StoredLists
from spamd.state.pacing import Pace
from spamd.state.rebuild import OvertakenError, check, holds, lessons_between, rebuild
from spamd.store import snapshots
from spamd.store.database import Database, StoreError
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


UNSAVED_LESSONS = 200
"""So many lessons after the last snapshot begin to slow the start of a command."""


class State:
    def __init__(self, settings: Settings) -> None:
        """It knows nothing until `follower` has caught up."""
        self.database = Database(settings)
        self.filter = Filter(settings, self._commit)
        self.scanner = Scanner(self.filter, secrets.token_bytes(32))
        self.pace = Pace()
        """For background work to call between its steps."""
        self.follower = Follower(self.database, self.scanner, self.pace)
        self.history = History(self.database, self.filter, self.pace)
        self.lists = StoredLists(self.database, self.filter)
        self.filter.recorded_findings = self.history.findings_for
        self.observers: list[Callable[[Lesson], None]] = []
        """Told of each new lesson that this process commits."""
        self._taught = False

    @classmethod
    @contextmanager
    def open(cls, settings: Settings) -> Iterator[State]:
        """The state as it now is, for a command. If there is none, none is made until a lesson is taught."""
        state = cls(settings)
        with state.database:
            state.lists.follow()
            state.follower.catch_up()
            yield state
            if state._taught:
                state.follower.save(UNSAVED_LESSONS)

    @property
    def settings(self) -> Settings:
        return self.filter.settings

    @property
    def ready(self) -> bool:
        """Whether the model and the site's key have been read from the database."""
        return self.follower.site is not None

    def _commit(self, lessons: Sequence[Lesson]) -> int:
        if not lessons:
            return 0
        with locked(self.database) as journal:
            new = journal.append(lessons)
        self._taught = True
        for lesson in new:
            for observe in self.observers:
                observe(lesson)
        with suppress(StoreError):  # The lessons are safe, and will be learned when the journal can be read.
            self.follower.catch_up()
        return len(new)
