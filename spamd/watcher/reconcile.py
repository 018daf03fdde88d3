"""One step of bringing the records into line with a mailbox: some changed copies become lessons and rows.

Lessons are committed first, under keys that follow from the records. So after a crash the step is taken
again, and teaches nothing twice.
"""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from spamd.feedback import policy
from spamd.feedback.policy import Teaching
from spamd.feedback.record import Record
from spamd.feedback.whereabouts import Standing, Whereabouts, whereabouts
from spamd.filter.bulk import ends_batch
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.mail.message import Message
from spamd.mailstore.roles import GOOD, Role
from spamd.mailstore.store import Copy, Flag, Key
from spamd.state import corrections
from spamd.store import trial
from spamd.store.copies import CopyRow
from spamd.store.records import RecordRow, places
from spamd.watcher.changes import Changes
from spamd.watcher.mailboxes import READ_BYTES, OpenMailbox, skipping_unreadable
from spamd.watcher.sighting import GLANCE_BYTES, Sighting, carried_over, is_history, sight, starting_record

LINGER_SECONDS = policy.DAY
"""How long a record outlasts its last copy. A client may delete a message before it stores the moved copy."""
RETRY_SECONDS = 30.0
"""The wait before deciding again where a message could not be read, or its move was cut short.
It doubles with each failure."""


def sent_lesson(box: OpenMailbox, copy: Copy) -> Lesson | None:
    filter = box.state.filter
    if filter.plugins.reads_sent and box.role(copy) is Role.SENT and Flag.DELETED not in copy.flags:
        with skipping_unreadable():
            document = box.document(copy)
            return filter.sent_lesson(
                document, box.user, digest(b"sent", box.user.encode(), document.identity)
            )
    return None


class _Unread(NamedTuple):
    """A lesson whose message has been fetched, and waits to be read together with others."""

    message: Message
    copy: Copy
    identity: bytes
    user: str
    key: bytes
    teaching: Teaching
    fail: Callable[[], None]
    """Takes back the decision, so that it is made again later."""


class Step:
    def __init__(self, box: OpenMailbox, changes: Changes) -> None:
        self.box = box
        self.changes = changes
        self.to_file: list[tuple[CopyRow, Copy | None]] = []
        """Each with the copy that an earlier attempt has put into Junk."""
        self.corrections: list[tuple[Copy, bool]] = []
        """A copy of each message that the user corrected, and whether to spam."""
        self.concluded: set[bytes] = set()
        """Deliveries whose filing is over, however it went."""
        self._copies: dict[Key, CopyRow | None] = {}
        self._before: dict[Key, Flag | None] = {}
        self._touched: dict[bytes, bool] = {}
        """The deliveries to decide, and for each whether to record it without a lesson."""
        self._sightings: dict[bytes, Sighting] = {}
        self._rows: dict[bytes, RecordRow | None] = {}
        self._unread: list[_Unread] = []
        self._lessons: list[Lesson] = []
        self._trials: list[tuple[bytes, bool, bool, bool | None]] = []

    def take(
        self,
        present: Collection[Copy] = (),
        gone: Collection[Key] = (),
        due: Collection[bytes] = (),
        passed_over: Collection[bytes] = (),
    ) -> None:
        """Changes may be stale by now, so the store is asked again whether each is true."""
        box, visited = self.box, self.box.row.habits.visited_junk
        known = box.copies.at([*(copy.key for copy in present), *gone])
        for copy in sorted(box.mail.unchanged([copy for copy in present if copy.key in known])):
            self._note(copy, known[copy.key].delivery, known[copy.key].copy.flags)
        self._note_arrivals([copy for copy in present if copy.key not in known])
        for it in (*(known[key].delivery for key in gone if key in known), *due, *passed_over):
            self._touched.setdefault(it, False)
        self._touched.pop(b"", None)
        rows = box.records.rows(self._touched)
        copies = self._copies_of_touched([known[key] for key in gone if key in known])
        box.mail.prefetch([copy for it in passed_over for copy in copies[it][:1]], READ_BYTES)
        for it in copies:
            self._decide(it, rows.get(it), copies[it], it in due, it in passed_over)
            if self._unread and ends_batch(self._unread[-1].message, len(self._unread)):
                self._make_lessons()
        self._make_lessons()
        if self._copies or self._rows:
            corrections.teach(box.state, self._lessons)
            with box.records.saving(box.row) as connection:
                box.copies.save(connection, self._copies)
                box.records.save(connection, self._rows)
                for facts in self._trials:
                    trial.note(connection, box.user, *facts)
                if box.row.habits.visited_junk != visited:
                    box.records.wake_junk(connection, box.now)

    def conclude_filing(self, source: CopyRow, moved: Copy | None) -> None:
        """Our own move is recorded without another look: the user may already have undone it."""
        self.concluded.add(source.delivery)
        self._touched[source.delivery] = False
        if moved:
            self._copies |= {source.copy.key: None, moved.key: CopyRow(moved, source.delivery)}

    def _note(self, copy: Copy, it: bytes, was: Flag | None, quiet: bool = False) -> None:
        quiet = quiet or (copy.folder in self.changes.new_folders and it in self.changes.unseated)
        self._copies[copy.key], self._before[copy.key] = CopyRow(copy, it), was
        self._touched[it] = quiet and self._touched.get(it, True)

    def _note_arrivals(self, copies: list[Copy]) -> None:
        box = self.box
        box.mail.prefetch(copies, GLANCE_BYTES)
        sightings = list(filter(None, map(self._sight, copies)))
        renderings = box.records.renderings([seen.fingerprint for seen in sightings])
        exact = box.records.rows([it.delivery for it in sightings if it.fingerprint in renderings])
        carried = carried_over(box, sightings) if box.row.late and not box.row.recorded else set()
        for seen in sightings:
            if seen.delivery and seen.delivery not in exact:
                seen = seen._replace(delivery=renderings.setdefault(seen.fingerprint, seen.delivery))
            history = is_history(box, self.changes, seen)
            self._note(seen.copy, seen.delivery, None, history or seen.delivery in carried)
            if seen.delivery not in self._sightings or box.role(seen.copy) in GOOD:
                self._sightings[seen.delivery] = seen
            if seen.delivery and not (self._touched[seen.delivery] or box.row.resync):
                self._lessons += filter(None, [sent_lesson(box, seen.copy)])

    def _sight(self, copy: Copy) -> Sighting | None:
        with skipping_unreadable():
            try:
                seen = sight(self.box, copy)
            except FileNotFoundError:
                self.changes.missed |= {self.box.role(copy)}
                return None
            # Resting after mail that has just come would leave us ever further behind a busy delivery.
            if not (just_written := abs(time.time() - seen.received) < 60):
                self.changes.rest()
            # Some programs write straight into new/, so an empty file may be unfinished.
            if not (seen.empty and just_written):
                return seen
        self.changes.unread.add(copy.folder)
        return None

    def _copies_of_touched(self, gone: list[CopyRow]) -> dict[bytes, list[Copy]]:
        """Both ends of a move are always seen in one step."""
        rows = {row.copy.key: row for row in (*gone, *self.box.copies.of(self._touched))}
        leaving = {rows[key].copy for key in rows if key in self.changes.gone and key not in self._copies}
        self._copies |= {copy.key: None for copy in leaving - self.box.mail.unchanged(leaving)}
        copies: dict[bytes, list[Copy]] = {it: [] for it in self._touched}
        for row in (rows | self._copies).values():
            if row and row.delivery:
                copies[row.delivery].append(row.copy)
        return copies

    def _whereabouts(self, copies: list[Copy], first: bool) -> Whereabouts:
        standings = [
            Standing(self.box.role(it), it.flags, self._before.get(it.key, it.flags)) for it in copies
        ]
        if self.changes.fleeting and any(it.role is Role.TRASH and it.was is None for it in standings):
            # If as many came and went in Junk as have come to Trash, they went by way of Junk.
            trashed = sum(self.box.role(copy) is Role.TRASH for copy in self.changes.present)
            standings += [Standing(Role.JUNK, Flag.DELETED)] * (trashed <= self.changes.fleeting)
        return whereabouts(standings, first)

    def _decide(self, it: bytes, was: RecordRow | None, copies: list[Copy], due: bool, passed: bool) -> None:
        box, seen, rules = self.box, self._sightings.get(it), self.box.state.settings.learning
        first = bool(seen and seen.recent and not was)  # The flags of migrated mail are no news.
        where, quiet = self._whereabouts(copies, first), self._touched[it] or box.row.resync
        by_rule = self.changes.watched and self.changes.missed.isdisjoint(GOOD)
        if was and not copies and due and (was.due or 0) <= box.now:
            self._rows[it] = None
            return
        if was:
            row = self._resumed(it, was, copies, where, due) if was.moving else was
            self.changes.restoring |= bool(seen) and box.row.resync
        elif seen:
            quiet = self._touched[it] or (quiet and not (box.row.files_new and where.new and not seen.stamp))
            record, moving = (Record(), False) if quiet else starting_record(box, self.changes, seen, where)
            row = RecordRow(seen.identity, record, moving, fingerprint=seen.fingerprint)
            self.to_file += [(CopyRow(seen.copy, it), None)] * moving
            self.changes.new_mail = True
            by_rule |= box.row.recorded and not seen.recent  # A migration, or a restore.
        else:
            return
        settle = partial(self._settle, it, was, row, copies, where)
        if quiet:
            settle(policy.recorded(row.record, where, box.now, box.row.resync and it not in self.concluded))
            return
        decision = policy.decide(row.record, where, box.row.habits, box.now, rules, by_rule)
        if passed and not decision.teaching:
            decision = policy.pass_over(decision.record, where, decision.habits)

        def fail() -> None:
            returned = box.now if where.arrived else row.record.returned
            settle(replace(row.record, returned=returned, failures=row.record.failures + 1), retry=True)

        if not decision.teaching or self._teach(it, row, decision.teaching, copies, fail):
            box.row.habits = decision.habits
            settle(replace(decision.record, failures=0))
        else:
            fail()

    def _settle(
        self,
        it: bytes,
        was: RecordRow | None,
        row: RecordRow,
        copies: list[Copy],
        where: Whereabouts,
        record: Record,
        retry: bool = False,
    ) -> None:
        box, rules = self.box, self.box.state.settings.learning
        wait = policy.settles(record, box.now, rules) if copies else box.now + LINGER_SECONDS
        if row.moving or retry:
            wait = box.now + RETRY_SECONDS * 2 ** min(max(record.failures - 1, 0), 12)
        row = row._replace(record=record, waits_in=policy.waits_in(record, where), due=wait)
        if record.judged_spam is not None and record.other is not None:
            self._trials.append((row.identity, record.judged_spam, record.other, policy.shown(record, where)))
        if row != was or it in self._rows:
            self._rows[it] = row

    def _resumed(
        self, it: bytes, was: RecordRow, copies: list[Copy], where: Whereabouts, due: bool
    ) -> RecordRow:
        """The row of a message that we have set out to file. A copy that has just arrived is no source."""
        box = self.box
        moved = next((copy for copy in copies if box.role(copy) is Role.JUNK), None)
        inbox = (copy for copy in copies if box.role(copy) is Role.INBOX)
        source = next((copy for copy in inbox if self._before.get(copy.key, True) is not None), None)
        if source and it not in self.concluded and (moved or due):
            self.to_file.append((CopyRow(source, it), moved))
        moving = it not in self.concluded and not where.arrived and bool(source or not copies)
        if moved or (where.arrived and where.inbox and not source):
            return was._replace(record=policy.filed(was.record, box.now), moving=moving)
        return was._replace(moving=moving)

    def _teach(
        self, it: bytes, row: RecordRow, teaching: Teaching, copies: list[Copy], fail: Callable[[], None]
    ) -> bool:
        """False if it cannot be done just now. If that turns out only later, `fail` is called."""
        box, (kind, spam, _), user = self.box, teaching, self.box.user
        self.changes.rest()
        if row.record.rescuer and not row.record.taught:
            user = row.record.rescuer
            if any(
                p.user == user and p.role is Role.JUNK for p in places(box.state.database, [row.identity])
            ):
                return (
                    it not in self._sightings
                )  # It is only a copy, unless their records are a moment behind.
        key = digest(user.encode(), it, f"{kind} {spam}".encode())
        # A copy that has lately been moved away would be searched for in its whole folder.
        for copy in sorted(copies, key=lambda copy: copy.key not in self._copies):
            with skipping_unreadable():
                self._unread.append(_Unread(box.message(copy), copy, row.identity, user, key, teaching, fail))
                return True
        return False

    def _make_lessons(self) -> None:
        unread, self._unread = self._unread, []
        documents = self.box.documents([it.message for it in unread], self.changes.rest) if unread else ()
        for it, document in zip(unread, documents, strict=True):
            if not document:
                it.fail()
                continue
            self.changes.rest()
            kind, spam, personal = it.teaching
            lesson = self.box.state.filter.lesson(document, it.user, kind, spam, it.key, personal=personal)
            self._lessons.append(replace(lesson, identity=it.identity))
            self.corrections += [(it.copy, spam)] * (kind is Kind.CORRECTION and not personal)
