"""One step of bringing the records into line with a mailbox: some changed copies become lessons and rows.

Lessons are committed first, under keys that follow from the records. So after a crash the step is taken
again, and teaches nothing twice.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from spamd.feedback import policy
from spamd.feedback.arrival import Arrival, first_record, observed_record, site_files
from spamd.feedback.policy import Teaching
from spamd.feedback.record import Record
from spamd.feedback.whereabouts import Standing, Whereabouts, whereabouts
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.mailstore.roles import GOOD, Role
from spamd.mailstore.store import Copy, Flag, Key
from spamd.state import corrections
from spamd.store import trial
from spamd.store.records import CopyRow, RecordRow, of_messages, places
from spamd.watcher.mailboxes import READ_BYTES, OpenMailbox, skipping_unreadable
from spamd.watcher.sighting import GLANCE_BYTES, Sighting, judge, sight, tagged, was_there

LINGER_SECONDS = policy.DAY
"""How long a record outlasts its last copy. A client may delete a message before it stores the moved copy."""
RETRY_SECONDS = 30.0
"""The wait before deciding again where a message could not be read, or its move was cut short."""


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
    fleeting: int = 0
    """How many did so in Junk just now."""
    junk_changed: float = 0.0
    junk_as_recorded: bool = False
    """These two are as in `Arrival`."""
    new_mail: bool = False
    restoring: bool = False
    """Known messages are coming back during a resync, so more may follow."""
    unread: set[str] = field(default_factory=set)
    """The folders in which something could not be read."""
    rest: Callable[[], None] = lambda: None
    """Called for each message that is read, to give way to delivery."""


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
        if self._copies or self._rows:
            corrections.teach(box.state, self._lessons)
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
        carried = self._carried_over(sightings) if box.row.late and not box.row.recorded else set()
        for seen in sightings:
            if seen.delivery and seen.delivery not in exact:
                seen = seen._replace(delivery=renderings.setdefault(seen.fingerprint, seen.delivery))
            history = not box.row.recorded and was_there(box, seen) and not self._early(seen)
            self._note(seen.copy, seen.delivery, None, history or seen.delivery in carried)
            if seen.delivery not in self._sightings or box.role(seen.copy) in GOOD:
                self._sightings[seen.delivery] = seen
            if seen.delivery and not (self._touched[seen.delivery] or box.row.resync):
                self._lessons += filter(None, [sent_lesson(box, seen.copy)])

    def _carried_over(self, sightings: list[Sighting]) -> set[bytes]:
        """A mailbox may be another's under a new name. But new spam to several users is filed for each."""
        others = of_messages(self.box.state.database, [seen.identity for seen in sightings])
        new = {seen.delivery for seen in sightings if self.box.is_new(seen.copy)}
        return {
            it
            for (user, it), row in others.items()
            if user != self.box.user and not (it in new and (row.moving or row.record.junked))
        }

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
        where, quiet = self._whereabouts(copies, not was), self._touched[it] or box.row.resync
        by_rule, retry = self.changes.watched and self.changes.missed.isdisjoint(GOOD), False
        if was and not copies and due and (was.due or 0) <= box.now:
            self._rows[it] = None
            return
        if was:
            row = self._resumed(it, was, copies, where, due) if was.moving else was
            self.changes.restoring |= bool(seen) and box.row.resync
        elif seen:
            quiet = self._touched[it] or (quiet and not (box.row.files_new and where.new and not seen.stamp))
            record, moving = (Record(), False) if quiet else self._first_record(seen, where)
            row = RecordRow(seen.identity, record, moving, fingerprint=seen.fingerprint)
            self.to_file += [(CopyRow(seen.copy, it), None)] * moving
            self.changes.new_mail = True
            by_rule |= box.row.recorded and not seen.recent  # A migration, or a restore.
        else:
            return
        record = row.record
        if quiet:
            record = policy.recorded(record, where, box.now, box.row.resync and it not in self.concluded)
        else:
            decision = policy.decide(record, where, box.row.habits, box.now, rules, by_rule)
            if passed and not decision.teaching:
                decision = policy.pass_over(decision.record, where, decision.habits)
            if not decision.teaching or self._teach(it, row, decision.teaching, copies):
                record, box.row.habits = decision.record, decision.habits
            else:
                record, retry = replace(record, returned=box.now) if where.arrived else record, True
        wait = policy.settles(record, box.now, rules) if copies else box.now + LINGER_SECONDS
        wait = box.now + RETRY_SECONDS if retry or row.moving else wait
        row = row._replace(record=record, waits_in=policy.waits_in(record, where), due=wait)
        if record.judged_spam is not None and record.other is not None:
            self._trials.append((row.identity, record.judged_spam, record.other, policy.shown(record, where)))
        if row != was:
            self._rows[it] = row

    def _first_record(self, seen: Sighting, where: Whereabouts) -> tuple[Record, bool]:
        box, stamp, changes, spam = self.box, seen.stamp, self.changes, tagged(self.box, seen)
        if self._early(seen):
            return policy.filed(Record(spam), box.now), False
        if where.good and (spam or not where.inbox) and (rescuer := self._rescuer(seen)):
            return policy.filed(Record(spam, rescuer=rescuer), box.now), False
        # Our own delivery puts spam into Junk, unless a symlink is in the place of that.
        ours = (
            stamp.spam and (where.junk or bool(box.mail.junk(False))) if stamp and stamp.delivered else None
        )
        arrival = Arrival(
            *(where, spam, seen.recent, seen.received, seen.placed),
            *(changes.watched, changes.missed, changes.junk_changed, changes.junk_as_recorded),
            *(ours, seen.synced, seen.marked_by_other),
            site_files=bool(spam) and where.new and site_files(list(box.spam_is_filed.values())),
        )
        if box.state.settings.mode == "observe":
            return observed_record(arrival, partial(judge, box, seen), box.now), False
        if arrival.shows_delivery_filing and box.files_spam:
            box.row.delivery_filed, box.spam_is_filed[box.user] = box.now, True
        elif spam and where.new and ours is None and box.files_spam:
            box.row.delivery_passed = box.now
            box.spam_is_filed.setdefault(box.user, False)
        filed = box.row.delivery_filed
        record, moving = first_record(arrival, partial(judge, box, seen), box.files_spam, filed, box.now)
        return record, moving and not corrections.was_rescued(box.state.database, seen.identity, box.user)

    def _rescuer(self, seen: Sighting) -> str:
        """The user out of whose Junk folder a message must have come, since it was never sent to this one."""
        box = self.box
        rows = of_messages(box.state.database, [seen.identity]) if box.store.shared else {}
        users = [user for (user, it), row in rows.items() if it == seen.delivery and row.record.junked]
        return (
            users[0] if len(users) == 1 and not box.state.history.verdict_for(seen.identity, box.user) else ""
        )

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

    def _teach(self, it: bytes, row: RecordRow, teaching: Teaching, copies: list[Copy]) -> bool:
        """False if it cannot be done just now."""
        box, (kind, spam, personal), user = self.box, teaching, self.box.user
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
                lesson = box.state.filter.lesson(box.document(copy), user, kind, spam, key, personal=personal)
                self._lessons.append(replace(lesson, identity=row.identity))
                self.corrections += [(copy, spam)] * (kind is Kind.CORRECTION and not personal)
                return True
        return False
