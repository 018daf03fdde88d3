"""Bringing one user's records into line with their mailbox. Long work yields between its steps."""

import time
from collections.abc import Collection, Generator
from dataclasses import dataclass, field

from spamd.feedback.policy import PASSED_OVER_MESSAGES
from spamd.maildir.files import File, Key
from spamd.mailstore.roles import Role
from spamd.watcher.changes import Changes, folders_are_as_recorded, hinted, scanned
from spamd.watcher.events import Hints
from spamd.watcher.filing import file_spam, sweep
from spamd.watcher.step import Step
from spamd.watcher.visit import Site

STEP_FILES = 100
STEP_LESSONS = 25
"""A step that may teach with each file is shorter, since other users' drags wait for its end."""
MISSED_SECONDS = 2.0
"""The other end of a move whose first file we missed comes within this time."""
LULL_SECONDS = 0.2
"""After several corrections at once more may be on their way, so what follows from them waits this long."""
MOST_SWEEPS = 20

Work = Generator[None, None, bool]
"""Its result is whether everything could be read."""


@dataclass
class _Corrections:
    first: float
    ripe: float = 0.0
    spam: list[File] = field(default_factory=list)


class Reconciler:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._missed: dict[str, tuple[float, frozenset[Role]]] = {}
        self._corrections: dict[str, _Corrections] = {}

    @property
    def waits(self) -> bool:
        """Whether `follow_up` will soon have something to do."""
        return bool(self._corrections)

    def look(self, user: str, hints: Hints) -> Changes | None:
        """The changes that events hint at; None if it takes a scan to tell."""
        with self.site.visit(user) as visit:
            changes = hinted(visit, hints)
            self._recall_missed(user, changes)
            settled = visit.mailbox.recorded and not visit.mailbox.resync and not hints.scan
            return (
                changes
                if settled and folders_are_as_recorded(visit, {f.folder for f in hints.files})
                else None
            )

    def scan(self, user: str, watched: bool) -> Work:
        with self.site.visit(user) as visit:
            changes, began = scanned(visit), visit.mailbox
        changes.watched = watched
        self._recall_missed(user, changes)
        yield from self.apply(user, changes)
        if changes.folders is None and began.recorded and not began.resync and began.missing is None:
            return not changes.unread
        with self.site.visit(user) as visit, visit.saving() as connection:
            if changes.folders is not None:
                for path in changes.unread & changes.folders.keys():
                    role, mark = changes.folders[path]
                    changes.folders[path] = role, mark._replace(version="")
                visit.ledger.save_folders(connection, changes.folders)
            visit.mailbox.missing, visit.mailbox.recorded = None, True
            visit.mailbox.resync &= not began.resync
        return not changes.unread

    def apply(self, user: str, changes: Changes) -> Work:
        if len(changes.present) + len(changes.gone) > 2 * STEP_FILES:
            changes.rest = self.site.state.pace
        present, gone = changes.present, list(changes.gone)
        if len(present) + len(gone) <= STEP_FILES:
            self._step(user, changes, present, gone)
            return not changes.unread
        # Arrivals come first, and each takes its departure along: a move is never seen as a deletion.
        size = STEP_LESSONS if gone else STEP_FILES
        for at in range(0, len(present), size):
            self._step(user, changes, present[at : at + size])
            yield
        for at in range(0, len(gone), STEP_FILES):
            self._step(user, changes, gone=gone[at : at + STEP_FILES])
            yield
        return not changes.unread

    def revisit(self, user: str, due: Collection[bytes]) -> None:
        """Decide again for deliveries whose time has come."""
        self._step(user, Changes(watched=False, rest=self.site.state.pace), due=due)

    def follow_up(self) -> None:
        """After a user's corrections: sweep, and then learn from the mail that they passed over."""
        now = time.monotonic()
        for user, corrections in list(self._corrections.items()):
            # A user who never pauses is followed up all the same.
            if now < corrections.ripe and now - corrections.first < 25 * LULL_SECONDS:
                continue
            del self._corrections[user]
            with self.site.visit(user) as visit:
                if corrections.spam and visit.state.settings.campaigns.sweep and visit.files_spam:
                    sweep(visit, corrections.spam)
                passed = visit.ledger.latest_untaught(
                    visit.mailbox.habits.corrected or 0, PASSED_OVER_MESSAGES
                )
            self.revisit(user, passed)

    def _step(
        self,
        user: str,
        changes: Changes,
        present: Collection[File] = (),
        gone: Collection[Key] = (),
        due: Collection[bytes] = (),
    ) -> None:
        if not (present or gone or due):
            return
        missed = changes.missed
        with self.site.visit(user) as visit:
            step = Step(visit, changes)
            step.take(present, gone, due)
            if step.to_file:
                file_spam(visit, step.to_file)
        if changes.missed != missed:
            self._recall_missed(user, changes)
        if step.corrections:
            corrections = self._corrections.setdefault(user, _Corrections(time.monotonic()))
            corrections.ripe = time.monotonic() + LULL_SECONDS * (len(step.corrections) > 1)
            corrections.spam = [*corrections.spam, *(file for file, spam in step.corrections if spam)][
                -MOST_SWEEPS:
            ]

    def _recall_missed(self, user: str, changes: Changes) -> None:
        when, roles = self._missed.pop(user, (0.0, frozenset()))
        roles = roles if time.monotonic() - when < MISSED_SECONDS else frozenset()
        when = time.monotonic() if changes.missed else when
        changes.missed |= roles
        if changes.missed:
            self._missed[user] = when, changes.missed
