"""The opened state: a filter that commits its lessons to the journal, and learns by following it."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from spamd.filter.filter import Filter
from spamd.filter.scanner import Scanner
from spamd.lesson import Lesson
from spamd.settings.root import Settings
from spamd.state.follower import Follower
from spamd.state.history import History
from spamd.state.lists import StoredLists
from spamd.state.pacing import Pace
from spamd.store.database import Database, StoreError
from spamd.store.journal import locked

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
    def open(cls, settings: Settings) -> Iterator["State"]:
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
