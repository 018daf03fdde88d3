"""Finding how one user's mailbox differs from its records, and working through that a step at a time."""

import errno
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress

from spamd.feedback.policy import PASSED_OVER_MESSAGES
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Copy, Folder, Key
from spamd.state.mailstores import mail_stores
from spamd.state.state import State
from spamd.store.mailboxes import all_mailboxes, silence_all
from spamd.watcher.filing import file_spam, sweep
from spamd.watcher.mailboxes import OpenMailbox, StoreMailboxes
from spamd.watcher.reconcile import Changes, Step
from spamd.watcher.scheduler import Job

STEP_COPIES = 100
STEP_LESSONS = 50
"""A step that may teach with each copy is shorter, since other users' drags may wait for its end."""
MISSED_SECONDS = 2.0
"""The other end of a move whose first copy we missed comes within this time."""
LULL_SECONDS = 0.2
"""After several corrections at once more may be on their way, so what follows from them waits this long."""
MOST_SWEEPS = 20
RESTORE_SECONDS = 1.0
"""A restore has ended when no more known messages come back for this long."""


class Sync:
    def __init__(self, mailboxes: StoreMailboxes, user: str) -> None:
        self.mailboxes = mailboxes
        self.user = user
        self.whole = True
        """Whether everything could be read last time."""
        self.follow_up_at: float | None = None
        """When to sweep, and to learn from the mail that the user's latest corrections passed over."""
        self.again_at: float | None = None
        """When to look whether a restore has ended."""
        self._corrected_at = 0.0
        self._dragged: list[Copy] = []
        self._missed: tuple[float, frozenset[Role]] = 0.0, frozenset()

    def noticed(self) -> Changes | None:
        """The changes that the store has noticed; None if it takes a scan to tell."""
        with self.mailboxes.open(self.user) as box:
            if not (notice := box.mail.notice()):
                return None
            changes, known = Changes(), box.records.copies_at(notice.copies)
            for key, copy in notice.copies.items():
                if copy and (key not in known or copy != known[key].copy):
                    changes.present.append(copy)
                elif not copy and key in known:
                    changes.gone.add(key)
                elif not copy and (key in notice.created or not box.row.recorded):
                    changes.missed |= {box.mail.role(key[0])}
                    changes.fleeting += box.mail.role(key[0]) is Role.JUNK
            self._recall_missed(changes)
            if not box.row.recorded or box.row.resync or notice.identities is None:
                return None
            # Events may be about a folder that was renamed.
            recorded = {path: folder[:2] for path, folder in box.records.folders().items()}
            same = (recorded.get(it) == (box.mail.role(it), now) for it, now in notice.identities.items())
            return changes if all(same) else None

    def scan(self, watched: bool) -> Job:
        changes = Changes(watched)
        with self.mailboxes.open(self.user) as box:
            began, known = box.row, box.records.folders()
            found = _compare_folders(box, known, changes)
            inboxes = [path for path in known.keys() & found.keys() if found[path].role is Role.INBOX]
            if not began.resync and any(found[path].identity != known[path].identity for path in inboxes):
                with box.records.saving(box.row):  # It has been restored from a backup, or rebuilt.
                    began.resync = began.files_new = True
        self._recall_missed(changes)
        yield from self.apply(changes)
        if found != known or not began.recorded or began.resync or began.missing is not None:
            found |= {path: found[path]._replace(cursor="") for path in changes.unread & found.keys()}
            with self.mailboxes.open(self.user) as box, box.records.saving(box.row) as connection:
                box.records.save_folders(connection, found)
                box.row.missing, box.row.recorded = None, True
                box.row.resync &= not began.resync or changes.restoring
        self.again_at = time.monotonic() + RESTORE_SECONDS if changes.restoring else None

    def apply(self, changes: Changes) -> Job:
        present, gone = changes.present, list(changes.gone)
        if len(present) + len(gone) > 2 * STEP_COPIES:
            changes.rest = self.mailboxes.state.pace
        if len(present) + len(gone) <= STEP_COPIES:
            self._step(changes, present, gone)
        else:
            # Arrivals come first, and each takes its departure along: a move is never seen as a deletion.
            size = STEP_LESSONS if gone else STEP_COPIES
            for at in range(0, len(present), size):
                self._step(changes, present[at : at + size])
                yield
            for at in range(0, len(gone), STEP_COPIES):
                self._step(changes, gone=gone[at : at + STEP_COPIES])
                yield
        self.whole = not changes.unread

    def revisit(self, due: list[bytes]) -> None:
        """Decide again for deliveries whose time has come."""
        self._step(Changes(watched=False, rest=self.mailboxes.state.pace), due=due)

    def follow_up(self) -> None:
        dragged, self._dragged, self.follow_up_at = self._dragged, [], None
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
        if step.corrections:
            now = time.monotonic()
            self._corrected_at = self._corrected_at if self.follow_up_at else now
            # While mail arrives, a young model misjudges it for want of what follows. So that ends the wait.
            lull = now + LULL_SECONDS * (len(step.corrections) > 1 and not step.new_mail)
            self.follow_up_at = min(lull, self._corrected_at + 25 * LULL_SECONDS)
            self._dragged = [*self._dragged, *(it for it, spam in step.corrections if spam)][-MOST_SWEEPS:]

    def _recall_missed(self, changes: Changes) -> None:
        (when, roles), now = self._missed, time.monotonic()
        roles = changes.missed | (roles if now - when < MISSED_SECONDS else frozenset())
        self._missed, changes.missed = (now if changes.missed else when, roles), roles


def _compare_folders(box: OpenMailbox, known: dict[str, Folder], changes: Changes) -> dict[str, Folder]:
    """Fill in all changes, and return the folders to record. Those with their old cursor are not listed."""
    listed = box.mail.folders()
    if known and not listed:
        raise FileNotFoundError(errno.ENOENT, "all its folders have vanished")
    closed = changes.unread = {path for path, folder in listed.items() if folder is None}
    # What we may not read has not been deleted.
    found = {it: known[it] for it in known if any(f"{it}/".startswith(f"{c}/") or not c for c in closed)}
    for path, folder in listed.items():
        try:
            if folder and (not folder.cursor or known.get(path) != folder):
                _compare(box, path, known.get(path), folder, changes)
        except PermissionError:
            changes.unread.add(path)
            folder = known.get(path)
        if folder:
            found[path] = folder
    for path in known.keys() - found.keys():
        for copy, delivery in box.records.copies_in(path):
            changes.gone.add(copy.key)
            changes.unseated.add(delivery)
    return found


def _compare(box: OpenMailbox, path: str, was: Folder | None, folder: Folder, changes: Changes) -> None:
    same = was is not None and was[:2] == folder[:2]
    listing = box.mail.changes(path, was.cursor if was and same else "")
    listed = {copy.id: copy for copy in listing.copies}
    if not same:
        changes.new_folders.add(path)
    if listing.missed:
        changes.missed |= {folder.role}
        changes.fleeting += changes.watched and folder.role is Role.JUNK
    count = len(changes.gone)
    if listing.gone is None:
        rows: Iterable[tuple[Copy, bytes]] = box.records.copies_in(path)
    else:
        rows = box.records.copies_at([(path, id) for id in (*listed, *listing.gone)]).values()
    for copy, delivery in rows:
        if copy.id not in listed:
            changes.gone.add(copy.key)
        if not same:
            changes.unseated.add(delivery)
        elif listed.get(copy.id) == copy:
            del listed[copy.id]
    changes.present += listed.values()
    if folder.role is Role.JUNK and not changes.watched and box.row.recorded:
        changes.junk_changed = max(changes.junk_changed, box.mail.changed(path))
        changes.junk_as_recorded = same and not listed and len(changes.gone) == count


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
            mailboxes.register(users, None, silent=True)
            for user in progress(users):
                with suppress(OSError):
                    sync = Sync(mailboxes, user)
                    for _ in range(2):  # Only a scan that finds nothing more ends a resync.
                        list(sync.scan(watched=False))
                    done.add(user)
    state.history.flush()
    return len(done), sorted(all_mailboxes(state.database).keys() - done)
