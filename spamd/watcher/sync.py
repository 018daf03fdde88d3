"""Finding how one user's mailbox differs from its records, and working through that a step at a time."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress

from spamd.feedback.arrival import MOVE_SECONDS
from spamd.feedback.policy import PASSED_OVER_MESSAGES
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Copy, Key
from spamd.state.mailstores import mail_stores
from spamd.state.state import State
from spamd.store.mailboxes import MailboxRow, add_mailboxes, all_mailboxes, silence_all
from spamd.watcher.bootstrap import teach_sent
from spamd.watcher.changes import Changes, noticed, scanned
from spamd.watcher.filing import file_spam, sweep
from spamd.watcher.mailboxes import StoreMailboxes
from spamd.watcher.reconcile import Step
from spamd.watcher.scheduler import Job

STEP_COPIES = 100
LULL_SECONDS = 0.2
"""After several corrections at once more may be on their way, so what follows from them waits this long."""
MOST_SWEEPS = 20
RESTORE_SECONDS = 1.0
"""A restore has ended when no more known messages come back for this long."""


class Sync:
    def __init__(self, mailboxes: StoreMailboxes, user: str) -> None:
        self.mailboxes = mailboxes
        self.user = user
        self.observed = False
        """We have not lost sight of the user's doings since the last scan began."""
        self.scanned = False
        """Since the watcher last lost sight of the whole store."""
        self.stale = False
        """A scan is wanted, whatever the store has noticed."""
        self.polled = False
        self.whole = True
        """Whether everything could be read last time."""
        self.due: list[bytes] = []
        """Deliveries whose time has come to be decided again."""
        self.began = 0.0
        self._corrections: list[tuple[Copy, bool]] = []
        self._missed: tuple[float, frozenset[Role]] = 0.0, frozenset()

    def keep_up(self, again: Callable[[float], None]) -> Job:
        """`again` asks for another call after so many seconds."""
        self.began, earlier = time.monotonic(), len(self._corrections)
        changes, watched, stale, self.stale = self._noticed(), self.observed, self.stale, False
        if changes and watched and self.whole and not (stale or self.polled):
            yield from self.apply(changes)
        else:
            self.polled = not self.mailboxes.store.watch(self.user)
            self.observed = self.mailboxes.clock.running = True
            yield from self.scan(changes := Changes(watched))
            if stale or not watched:
                yield from teach_sent(self.mailboxes, self.user)
            self.scanned = True
        if changes.restoring:
            again(RESTORE_SECONDS)
        # While mail arrives, a young model misjudges it for want of what follows. So that ends the wait.
        if len(self._corrections) > earlier + 1 and not changes.new_mail:
            again(LULL_SECONDS)
        elif self._corrections:
            self._follow_up()
        due, self.due = self.due[:STEP_COPIES], self.due[STEP_COPIES:]
        self._step(Changes(watched=False, rest=self.mailboxes.state.pace), due=due)
        if self.due:
            again(0)

    def _noticed(self) -> Changes | None:
        """The changes that the store has noticed; None if it takes a scan to tell."""
        with self.mailboxes.open(self.user) as box:
            if not (notice := box.mail.notice()):
                return None
            self._recall_missed(changes := noticed(box, notice))
            if not box.row.recorded or box.row.resync or notice.identities is None:
                return None
            # Events may be about a folder that was renamed.
            recorded = {path: folder[:2] for path, folder in box.copies.folders().items()}
            same = (recorded.get(it) == (box.mail.role(it), now) for it, now in notice.identities.items())
            return changes if all(same) else None

    def scan(self, changes: Changes) -> Job:
        with self.mailboxes.open(self.user) as box:
            began, known = box.row, box.copies.folders()
            found = scanned(box, known, changes)
            inboxes = [path for path in known.keys() & found.keys() if found[path].role is Role.INBOX]
            if not began.resync and any(found[path].identity != known[path].identity for path in inboxes):
                with box.records.saving(box.row):  # It has been restored from a backup, or rebuilt.
                    began.resync = began.files_new = True
        self._recall_missed(changes)
        yield from self.apply(changes)
        if found != known or not began.recorded or began.resync or began.missing is not None:
            found |= {path: found[path]._replace(cursor="") for path in changes.unread & found.keys()}
            with self.mailboxes.open(self.user) as box, box.records.saving(box.row) as connection:
                box.copies.save_folders(connection, found)
                box.row.missing, box.row.recorded = None, True
                box.row.resync &= not began.resync or changes.restoring

    def apply(self, changes: Changes) -> Job:
        present, gone = changes.present, list(changes.gone)
        if len(present) + len(gone) > 2 * STEP_COPIES:
            changes.rest = self.mailboxes.state.pace
        # Arrivals come first, and each takes its departure along: a move is never seen as a deletion.
        for at in range(0, len(present) + len(gone), STEP_COPIES):
            left = at - len(present)
            self._step(
                changes, present[at : at + STEP_COPIES], gone[max(left, 0) : max(left + STEP_COPIES, 0)]
            )
            yield
        self.whole = not changes.unread

    def _follow_up(self) -> None:
        """After corrections: sweep, and learn from the mail that the user passed over."""
        dragged, self._corrections = [copy for copy, spam in self._corrections if spam][-MOST_SWEEPS:], []
        with self.mailboxes.open(self.user) as box:
            if dragged and box.state.settings.campaigns.sweep and box.files_spam:
                sweep(box, dragged)
            passed = box.records.latest_waiting(box.row.habits.corrected or 0, PASSED_OVER_MESSAGES)
            Step(box, Changes(watched=False, rest=box.state.pace)).take(passed_over=passed)

    def _step(
        self,
        changes: Changes,
        present: Collection[Copy] = (),
        gone: Collection[Key] = (),
        due: Collection[bytes] = (),
    ) -> None:
        if not (present or gone or due):
            return
        missed = changes.missed
        with self.mailboxes.open(self.user) as box:
            step = Step(box, changes)
            step.take(present, gone, due)
            if step.to_file:
                file_spam(box, step.to_file)
        if changes.missed != missed:
            self._recall_missed(changes)
        self._corrections += step.corrections

    def _recall_missed(self, changes: Changes) -> None:
        (when, roles), now = self._missed, time.monotonic()
        roles = changes.missed | (roles if now - when < MOVE_SECONDS else frozenset())
        self._missed, changes.missed = (now if changes.missed else when, roles), roles


def resync(
    state: State, progress: Callable[[list[str]], Iterable[str]] = iter, files_new: bool = False
) -> tuple[int, list[str]]:
    """Record where all mail now is, without learning from it: for after mail is restored from a backup.

    Returns how many mailboxes were recorded, and the users whose mail could not be read. Those stay marked,
    and the watcher records them in the same way once it can read them. With `files_new`, mail that passed
    untagged is still judged and filed.
    """
    stores, done = mail_stores(state), set()
    if not stores:
        return 0, []
    state.database.open(create=True)
    silence_all(state.database, files_new)
    for store in stores:
        mailboxes = StoreMailboxes(state, store)
        mailboxes.set_clock()
        with closing(store), suppress(OSError):
            users = store.users()
            silent = MailboxRow(time.time(), (store.name,), files_new=files_new).silenced()
            add_mailboxes(state.database, dict.fromkeys(users, silent))
            mailboxes.register(users, None)
            for user in progress(users):
                with suppress(OSError):
                    for _ in range(2):  # Only a scan that finds nothing more ends a resync.
                        list(Sync(mailboxes, user).scan(Changes(watched=False)))
                    done.add(user)
    state.history.flush()
    return len(done), sorted(all_mailboxes(state.database).keys() - done)
