"""A message that the records do not know: where it must have been before, and whether to file it.

Where a user may have rescued it, it is left alone. Where they surely did, that is a correction.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from spamd.feedback.policy import DAY, filed
from spamd.feedback.record import Record
from spamd.feedback.whereabouts import Whereabouts
from spamd.mailstore.roles import GOOD, Role

NEW_SECONDS = 2 * DAY
"""An older message is neither judged nor filed: a migration is not new mail."""
DELIVERY_FILES_SECONDS = 7 * DAY
"""Delivery is taken to file spam for this long after it was last seen to."""
MOVE_SECONDS = 2.0
"""The two ends of a move come within this time."""


class Arrival(NamedTuple):
    """Times are of the calendar."""

    where: Whereabouts
    tagged: bool | None
    """Our verdict on its way in."""
    recent: bool = True
    received: float = 0.0
    placed: float = 0.0
    watched: bool = True
    """The mailbox has not been out of our sight since it came."""
    missed: frozenset[Role] = frozenset()
    """Where a copy of something has lately come and gone before we could read it."""
    junk_changed: float = 0.0
    """When something last happened in Junk while we were not watching."""
    junk_as_recorded: bool = False
    """Junk shows no trace of what that was."""
    delivered_to_junk: bool | None = None
    """None unless we delivered it ourselves."""
    synced: bool = False
    """It was copied from a server, where the user can have moved it beforehand."""
    marked_by_other: bool | None = None
    """What another filter's header says."""
    site_files: bool = False
    """Delivery files spam for most users here."""

    @property
    def came_straight(self) -> bool:
        """Whether what is first seen in Junk came straight there. If not, a user may have dragged it."""
        return self.watched and self.missed.isdisjoint(GOOD)

    @property
    def shows_delivery_filing(self) -> bool:
        by_others = self.delivered_to_junk is None and self.came_straight
        return bool(self.tagged) and self.where.junk and not self.where.good and by_others


def lately(when: float | None, now: float) -> bool:
    return when is not None and now - when < DELIVERY_FILES_SECONDS


def site_files(votes: Collection[bool]) -> bool:
    """Whether a rule for everyone files spam, given whether each user who had some had it filed."""
    return sum(votes) >= max(2, len(votes) / 2)


def observed_record(arrival: Arrival, judge: Callable[[], bool | None], now: float) -> Record:
    """In observe mode, where another filter does the filing."""
    where, other = arrival.where, arrival.marked_by_other
    spam = judge() if arrival.tagged is None and arrival.recent else arrival.tagged
    record = Record(spam, other=where.junk and arrival.came_straight if other is None else other)
    return filed(record, now) if other and where.good and where.passed_junk else record


def first_record(
    arrival: Arrival, judge: Callable[[], bool | None], files: bool, delivery_filed: float | None, now: float
) -> tuple[Record, bool]:
    """The record for `decide` to start from, and whether to move it to Junk. `files` says if we may."""
    where, tagged = arrival.where, arrival.tagged
    delivery_files = lately(delivery_filed, now)
    if arrival.delivered_to_junk is not None and not tagged and (where.junk or where.passed_junk):
        return Record(False, junked=False, since=now), False
    if where.good and where.passed_junk and tagged is not False:
        return filed(Record(tagged), now), False
    if where.good and tagged and files and _was_rescued(arrival, delivery_files):
        return filed(Record(True), now), False
    worth_judging = arrival.recent and (where.good or (where.junk and arrival.came_straight))
    record = Record(judge() if tagged is None and worth_judging else tagged)
    fileable = files and where.new and arrival.recent and not where.junk and where.keyword is not False
    # Where delivery files spam, what it leaves in the Inbox was let through by a rule of the user's.
    placed_by_user = (tagged and (delivery_files or arrival.site_files)) or _may_be_rescued(arrival)
    return record, bool(record.judged_spam and fileable and not placed_by_user)


def _was_rescued(arrival: Arrival, delivery_files: bool) -> bool:
    """For tagged spam in a good folder."""
    if arrival.delivered_to_junk or Role.JUNK in arrival.missed:
        return True
    moved_then = (
        arrival.placed > arrival.received and abs(arrival.placed - arrival.junk_changed) < MOVE_SECONDS
    )
    left_junk = arrival.junk_changed >= arrival.received and (arrival.junk_as_recorded or moved_then)
    return arrival.where.home and (left_junk or (delivery_files and (arrival.synced or not arrival.watched)))


def _may_be_rescued(arrival: Arrival) -> bool:
    """A provider's filter, or our own tag and a Sieve rule, may have put it into Junk out of our sight."""
    marked = bool(arrival.tagged or arrival.marked_by_other)
    moved = arrival.placed - arrival.received > MOVE_SECONDS
    junk_was_used = arrival.junk_changed >= arrival.received > 0
    return Role.JUNK in arrival.missed or (marked and arrival.synced) or (junk_was_used and (marked or moved))
