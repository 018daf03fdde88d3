"""One step of bringing the records into line with a mailbox: some changed copies become lessons and rows.

Lessons are committed first, under keys that follow from the records. So after a crash the step is taken
again, and teaches nothing twice.
"""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from spamd.envelope import Envelope
from spamd.errors import NoModelError
from spamd.feedback import policy
from spamd.feedback.arrival import NEW_SECONDS, Arrival, first_record
from spamd.feedback.policy import Standing, Teaching, Whereabouts
from spamd.feedback.record import Record
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail
from spamd.filter.stamp import Stamp, read_stamp
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import IDENTITY_BYTES, digest, suffices
from spamd.mail.identity import delivery, identity
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.mailstore.roles import GOOD, Role
from spamd.mailstore.store import Copy, Flag, Key
from spamd.state import corrections
from spamd.state.trial import other_verdict
from spamd.store import digests, trial
from spamd.store.database import StoreError
from spamd.store.records import CopyRow, RecordRow
from spamd.watcher.mailboxes import OpenMailbox, skipping_unreadable

log = logging.getLogger(__name__)

LINGER_SECONDS = policy.DAY
"""How long a record outlasts its last copy. A client may delete a message before it stores the moved copy."""
RETRY_SECONDS = 30.0
"""The wait before deciding again where a message could not be read, or its move was cut short."""
_GLANCE_BYTES = 32 * 1024
"""Nearly always enough to know a message again."""


@dataclass
class Changes:
    watched: bool = True
    """They happened before our eyes."""
    present: list[Copy] = field(default_factory=list)
    """Copies that are new, or have changed."""
    gone: set[Key] = field(default_factory=set)
    new_folders: set[str] = field(default_factory=set)
    unseated: set[bytes] = field(default_factory=set)
    """Deliveries whose folder has lost its name, role or identity. No user moved them to `new_folders`."""
    missed: frozenset[Role] = frozenset()
    """Where a copy has lately come and gone before we could read it."""
    unread: set[str] = field(default_factory=set)
    """The folders in which something could not be read."""
    rest: Callable[[], None] = lambda: None
    """Called for each message that is read, to give way to delivery."""


class Sighting(NamedTuple):
    copy: Copy
    received: float
    placed: float
    delivery: bytes = b""
    """Empty if the copy cannot be read as mail."""
    identity: bytes = b""
    stamp: Stamp | None = None
    empty: bool = False
    marked_by_other: bool | None = None

    @property
    def recent(self) -> bool:
        return (
            time.time() - min(self.received, self.stamp.time if self.stamp else self.received) < NEW_SECONDS
        )


def sight(box: OpenMailbox, copy: Copy) -> Sighting:
    raw, received, placed, opaque = box.mail.fetch(copy, _GLANCE_BYTES)
    if opaque:
        return Sighting(copy, received, placed)
    message = Message(raw)
    if len(raw) >= _GLANCE_BYTES and not suffices(raw, message.body_start):
        message = Message(box.mail.fetch(copy, IDENTITY_BYTES).raw)
    stamp = read_stamp(box.state.scanner.key, message)
    return Sighting(
        copy, received, placed, delivery(message), identity(message), stamp, not raw, other_verdict(message)
    )


def was_there(box: OpenMailbox, seen: Sighting) -> bool:
    """Whether a message is part of the history that its mailbox was found with. Mail flows meanwhile."""
    if box.row.late:
        return not (box.is_new(seen.copy) or (seen.stamp and seen.recent))
    return (
        min(seen.placed, seen.placed if box.role(seen.copy) is Role.JUNK else seen.received) < box.row.found
    )


def sent_lesson(box: OpenMailbox, copy: Copy) -> Lesson | None:
    filter = box.state.filter
    if filter.plugins.reads_sent and box.role(copy) is Role.SENT and Flag.DELETED not in copy.flags:
        with skipping_unreadable():
            document = box.document(copy)
            return filter.sent_lesson(
                document, box.user, digest(b"sent", box.user.encode(), document.identity)
            )
    return None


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
        known = box.records.copies_at([*(copy.key for copy in present), *gone])
        box.mail.prefetch([copy for copy in present if copy.key not in known], _GLANCE_BYTES)
        current = box.mail.unchanged([copy for copy in present if copy.key in known])
        for copy in present:
            if copy.key not in known or copy in current:
                self._note(copy, known.get(copy.key))
        for it in (*(known[key].delivery for key in gone if key in known), *due, *passed_over):
            self._touched.setdefault(it, False)
        self._touched.pop(b"", None)
        rows = box.records.rows(self._touched)
        for it, copies in self._copies_of_touched([known[key] for key in gone if key in known]).items():
            self._decide(it, rows.get(it), copies, it in due, it in passed_over)
        if self._copies or self._rows:
            moves = corrections.news(box.state.database, [it for it in self._lessons if not it.key])
            box.state.filter.teach(*moves, *(it for it in self._lessons if it.key))
            with box.records.saving(box.row) as connection:
                box.records.save(connection, self._copies, self._rows)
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

    def _note(self, copy: Copy, was: CopyRow | None) -> None:
        box, quiet = self.box, False
        if was:
            it = was.delivery
        elif seen := self._sight(copy):
            it, quiet = seen.delivery, not box.row.recorded and was_there(box, seen) and not self._early(seen)
            if it not in self._sightings or box.role(copy) in GOOD:
                self._sightings[it] = seen
        else:
            return
        quiet = (
            quiet
            or box.row.resync
            or (copy.folder in self.changes.new_folders and it in self.changes.unseated)
        )
        if it and not was and not quiet and (lesson := sent_lesson(box, copy)):
            self._lessons.append(lesson)
        self._copies[copy.key], self._before[copy.key] = CopyRow(copy, it), was.copy.flags if was else None
        self._touched[it] = quiet and self._touched.get(it, True)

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

    def _early(self, seen: Sighting) -> bool:
        """Whether it was rescued before its mailbox was recorded, which on a large site takes minutes."""
        box = self.box
        moved = seen.placed >= box.row.found and box.role(seen.copy) in GOOD
        return not box.row.recorded and Role.JUNK in self.changes.missed and moved and was_there(box, seen)

    def _copies_of_touched(self, gone: list[CopyRow]) -> dict[bytes, list[Copy]]:
        """Both ends of a move are always seen in one step."""
        rows = {row.copy.key: row for row in (*gone, *self.box.records.copies_of(self._touched))}
        leaving = {
            row.copy for key, row in rows.items() if key in self.changes.gone and key not in self._copies
        }
        self._copies |= {copy.key: None for copy in leaving - self.box.mail.unchanged(leaving)}
        copies: dict[bytes, list[Copy]] = {it: [] for it in self._touched}
        for row in (rows | self._copies).values():
            if row and row.delivery:
                copies[row.delivery].append(row.copy)
        return copies

    def _decide(self, it: bytes, was: RecordRow | None, copies: list[Copy], due: bool, passed: bool) -> None:
        box, seen, rules = self.box, self._sightings.get(it), self.box.state.settings.learning
        standings = [Standing(box.role(c), c.flags, self._before.get(c.key, c.flags)) for c in copies]
        where, quiet = policy.whereabouts(standings), box.row.resync or self._touched[it]
        if was and not copies and due and (was.due or 0) <= box.now:
            self._rows[it] = None
            return
        by_rule, retry = self.changes.watched and self.changes.missed.isdisjoint(GOOD), False
        if was:
            row = self._resumed(it, was, copies, where, due) if was.moving else was
        elif seen:
            row = RecordRow(seen.identity, Record()) if quiet else self._first_row(seen, where)
            by_rule |= box.row.recorded and not seen.stamp and not seen.recent  # A migration.
        else:
            return
        record = row.record
        if quiet:
            record = policy.recorded(record, where, box.now, box.row.resync)
        else:
            decision = policy.decide(record, where, box.row.habits, box.now, rules, by_rule)
            if passed and not decision.teaching:
                decision = policy.pass_over(decision.record, where, decision.habits)
            if not decision.teaching or self._teach(it, decision.record, decision.teaching, copies):
                record, box.row.habits = decision.record, decision.habits
            else:
                retry = True
        wait = policy.settles(record, box.now, rules) if copies else box.now + LINGER_SECONDS
        wait = box.now + RETRY_SECONDS if retry or row.moving else wait
        row = row._replace(record=record, waits_in=policy.waits_in(record, where), due=wait)
        if record.judged_spam is not None and record.other is not None:
            self._trials.append((row.identity, record.judged_spam, record.other, policy.shown(record, where)))
        if row != was:
            self._rows[it] = row

    def _first_row(self, seen: Sighting, where: Whereabouts) -> RecordRow:
        box, stamp, changes = self.box, seen.stamp, self.changes
        # Where spamc only asked for our verdict there is no stamp, but the history has it.
        verdict = stamp or box.state.history.verdict_for(seen.identity, box.user)
        tagged = (
            verdict.spam if verdict and (stamp or abs(seen.received - verdict.time) < NEW_SECONDS) else None
        )
        if self._early(seen):
            return RecordRow(seen.identity, policy.filed(Record(tagged), box.now))
        # Our own delivery puts spam into Junk, unless a symlink is in the place of that.
        ours = stamp.spam and box.mail.junk(False) is not None if stamp and stamp.delivered else None
        observing = box.state.settings.mode == "observe"
        arrival = Arrival(
            where, tagged, ours, seen.recent, changes.watched, changes.missed, seen.marked_by_other, observing
        )
        if arrival.shows_delivery_filing and box.files_spam:
            box.row.delivery_filed = box.now
        record, moving = first_record(
            arrival, lambda: self._judge(seen), box.files_spam, box.row.delivery_filed, box.now
        )
        moving = moving and not corrections.was_rescued(box.state.database, seen.identity, box.user)
        self.to_file += [(CopyRow(seen.copy, seen.delivery), None)] * moving
        return RecordRow(seen.identity, record, moving)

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
        record = policy.filed(was.record, box.now, where.good_copies) if moved else was.record
        return was._replace(record=record, moving=moving)

    def _judge(self, seen: Sighting) -> bool | None:
        if digests.is_digest(self.box.state.database, seen.identity):
            return None
        with skipping_unreadable():
            mail = Mail(self.box.document(seen.copy).message, Envelope("maildir"), [self.box.user])
            try:
                [[action]] = complete(self.box.state.scanner.judge([mail]))
                return action.verdict.spam if action.verdict else None
            except (NoModelError, StoreError):
                raise  # It is judged once the model is back.
            except Exception as error:
                reason = printable(repr(error), 200)
                log.error("judging failed, so a message of %s stays unjudged: %s", self.box.user, reason)
        return None

    def _teach(self, it: bytes, record: Record, teaching: Teaching, copies: list[Copy]) -> bool:
        """False if the message cannot be read just now."""
        box, (kind, spam, personal) = self.box, teaching
        self.changes.rest()
        # With the kind in the key, a lesson whose record was lost in a crash cannot block a different one.
        key = digest(box.user.encode(), it, f"{record.lessons} {kind} {spam}".encode())
        key = b"" if kind is Kind.CORRECTION else key  # A correction may also come by another way.
        # A copy that has lately been moved away would be searched for in its whole folder.
        for copy in sorted(copies, key=lambda copy: copy.key not in self._copies):
            with skipping_unreadable():
                document = box.document(copy)
                self._lessons.append(
                    box.state.filter.lesson(document, box.user, kind, spam, key, personal=personal)
                )
                self.corrections += [(copy, spam)] * (kind is Kind.CORRECTION and not personal)
                return True
        return False
