"""One step of reconciling: some changed files become lessons and records.

Lessons are committed first, under keys that follow from the records. So after a crash the step is taken
again, and teaches nothing twice.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from spamd.feedback.policy import DAY, Teaching, Whereabouts, decide, filed, recorded
from spamd.feedback.record import Record
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.maildir.files import File, Key
from spamd.mailstore.roles import GOOD, HOME, Role
from spamd.store.ledger import Copy, Entry
from spamd.watcher.arrival import Sighting, first_entry, is_history, is_nobodys_drag, sight
from spamd.watcher.changes import Changes
from spamd.watcher.history import sent_lesson
from spamd.watcher.visit import Visit

LINGER_SECONDS = DAY
"""How long a record outlasts its last file. A client may delete a message before it stores the moved copy."""
RETRY_SECONDS = 30.0
"""The wait before deciding again where a file could not be read, or its move was cut short."""


class Step:
    def __init__(self, visit: Visit, changes: Changes) -> None:
        self.visit = visit
        self.changes = changes
        self.quiet = visit.mailbox.resync
        self.to_file: list[Copy] = []
        self.corrections: list[tuple[File, bool]] = []
        """A file of each message that the user corrected, and whether to spam."""
        self._copies: dict[Key, Copy | None] = {}
        self._arrived: set[Key] = set()
        self._touched: dict[bytes, bool] = {}
        """The deliveries to decide, and for each whether to record it without a lesson."""
        self._sightings: dict[bytes, Sighting] = {}
        self._entries: dict[bytes, Entry | None] = {}
        self._lessons: list[Lesson] = []

    def take(
        self, present: Collection[File] = (), gone: Collection[Key] = (), due: Collection[bytes] = ()
    ) -> None:
        visit, ledger = self.visit, self.visit.ledger
        visited = visit.mailbox.habits.visited_junk
        known = ledger.copies_at([*(file.key for file in present), *gone])
        for file in present:
            self._note(file, known.get(file.key))
        for delivery in (*(known[key].delivery for key in gone if key in known), *due):
            self._touched.setdefault(delivery, False)
        for key in gone:
            if key in known:
                self._drop(known[key])
        self._touched.pop(b"", None)
        entries = ledger.entries(self._touched)
        for delivery, files in self._files().items():
            self._decide(delivery, entries.get(delivery), files, delivery in due)
        if not self._copies and not self._entries:
            return
        visit.state.filter.teach(*self._lessons)
        with visit.saving() as connection:
            ledger.save_copies(connection, self._copies)
            ledger.save_entries(connection, self._entries)
            if visit.mailbox.habits.visited_junk != visited:
                ledger.wake_junk(connection, visit.now)

    def note_filing(self, copy: Copy, moved: File) -> None:
        """Our own move is recorded without another look: the user may already have undone it."""
        self._copies[copy.file.key] = None
        self._copies[moved.key] = Copy(moved, copy.delivery)

    def _note(self, file: File, was: Copy | None) -> None:
        """Changes may be stale by now, so a file counts only if it is still there."""
        visit, quiet = self.visit, file.key in self.changes.quiet
        if was:
            if (was.file == file and not quiet) or not visit.maildir.status(file):
                return
            if visit.role(file) is Role.JUNK and file.read and not was.file.read and not self.quiet:
                visit.mailbox.habits = replace(visit.mailbox.habits, visited_junk=visit.now)
            copy = Copy(file, was.delivery)
        elif seen := self._sight(file):
            quiet = quiet or is_history(visit, seen, self.changes)
            if seen.delivery not in self._sightings or visit.role(file) in GOOD:
                self._sightings[seen.delivery] = seen
            if seen.delivery and not (quiet or self.quiet) and (lesson := sent_lesson(visit, file)):
                self._lessons.append(lesson)
            copy = Copy(file, seen.delivery)
            self._arrived.add(file.key)
        else:
            return
        self._copies[file.key] = copy
        self._touched[copy.delivery] = quiet and self._touched.get(copy.delivery, True)

    def _sight(self, file: File) -> Sighting | None:
        try:
            seen = sight(self.visit, file)
        except FileNotFoundError:
            self.changes.missed |= {self.visit.role(file)}
            return None
        except OSError:
            seen = None
        # Resting after mail that has just come would leave us ever further behind a busy delivery.
        if not (seen and seen.just_written):
            self.changes.rest()
        # Some programs write straight into new/, so an empty file may be unfinished.
        if seen and (seen.status.st_size or not seen.just_written):
            return seen
        self.changes.unread.add(file.folder)
        return None

    def _drop(self, copy: Copy) -> bool:
        if dropped := not self.visit.maildir.status(copy.file):
            self._copies[copy.file.key] = None
        return dropped

    def _files(self) -> dict[bytes, list[File]]:
        """The files of each touched delivery. Both ends of a move are always seen in one step."""
        files: dict[bytes, list[File]] = {delivery: [] for delivery in self._touched}
        for copy in self.visit.ledger.copies_of(files):
            key = copy.file.key
            if key not in self._copies and not (key in self.changes.gone and self._drop(copy)):
                files[copy.delivery].append(copy.file)
        for changed in self._copies.values():
            if changed and changed.delivery:
                files[changed.delivery].append(changed.file)
        return files

    def _decide(self, delivery: bytes, was: Entry | None, files: list[File], due: bool) -> None:
        visit, mailbox, now = self.visit, self.visit.mailbox, self.visit.now
        where, seen = _whereabouts(visit, files, self._arrived), self._sightings.get(delivery)
        quiet = self.quiet or self._touched[delivery]
        if was and due and not files:
            self._entries[delivery] = None
            return
        if was:
            entry = was._replace(moving=was.moving and not due and not where.junk)
        elif seen:
            entry = Entry(seen.identity, Record()) if quiet else first_entry(visit, seen, where, self.changes)
            self.to_file += [Copy(seen.file, delivery)] * entry.moving
        else:
            return
        record, retry = entry.record, entry.moving
        if was and was.moving and where.junk:
            record = filed(record, now, where.good_copies)
        elif quiet:
            record = recorded(record, where, now, mailbox.resync)
        else:
            watched = is_nobodys_drag(visit, seen, self.changes)
            decision = decide(record, where, mailbox.habits, now, visit.state.settings.learning, watched)
            if not decision.teaching or self._teach(delivery, decision.record, decision.teaching, files):
                record, mailbox.habits = decision.record, decision.habits
            else:
                retry = True
        wait = now + RETRY_SECONDS if retry else _settles(visit, record) if files else now + LINGER_SECONDS
        entry = entry._replace(record=record, untaught_in=_untaught_in(visit, record, files), due=wait)
        if entry != was:
            self._entries[delivery] = entry

    def _teach(self, delivery: bytes, record: Record, teaching: Teaching, files: list[File]) -> bool:
        """False if the message cannot be read just now."""
        visit, (kind, spam, personal) = self.visit, teaching
        self.changes.rest()
        # With the kind in the key, a lesson whose record was lost in a crash cannot block a different one.
        key = digest(visit.user.encode(), delivery, f"{record.lessons} {kind} {spam}".encode())
        # A copy that has lately been moved away would be searched for in its whole folder.
        for file in sorted(files, key=lambda it: not visit.maildir.status(it)) if len(files) > 1 else files:
            try:
                document = visit.document(file)
            except OSError:
                continue
            self._lessons.append(
                visit.state.filter.lesson(document, visit.user, kind, spam, key, personal=personal)
            )
            self.corrections += [(file, spam)] * (kind is Kind.CORRECTION and not personal)
            return True
        return False


def _whereabouts(visit: Visit, files: Iterable[File], arrived: set[Key]) -> Whereabouts:
    live = [(file, visit.role(file)) for file in files if not file.deleted]
    good = [file for file, role in live if role in GOOD]
    return Whereabouts(
        junk=any(role is Role.JUNK for _, role in live),
        good_copies=len(good),
        home=any(role in HOME for _, role in live),
        read=any(file.read for file in good),
        marked=any(file.marked for file in good),
        arrived=any(file.key in arrived for file in good),
    )


def _settles(visit: Visit, record: Record) -> float | None:
    starts = [record.since] * (record.judged_spam is not None) + [record.returned] * bool(record.junked)
    # The extra moment keeps rounding from making a message due before it has settled.
    settle = visit.state.settings.learning.settle_hours * 3600 + 0.001
    ends = (start + settle for start in starts if start is not None)
    return min((end for end in ends if end > visit.now), default=None)


def _untaught_in(visit: Visit, record: Record, files: Iterable[File]) -> Role | None:
    if record.judged_spam is None or record.taught not in (None, Kind.READING):
        return None
    role = Role.JUNK if record.judged_spam else Role.INBOX
    return role if any(visit.role(file) is role and not file.deleted for file in files) else None
