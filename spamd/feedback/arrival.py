"""A message that the records do not know: where it must have been before, and whether to file it."""

from collections.abc import Callable
from typing import NamedTuple

from spamd.feedback.policy import DAY, Whereabouts, filed
from spamd.feedback.record import Record
from spamd.mailstore.roles import GOOD, Role

NEW_SECONDS = 2 * DAY
"""An older message is neither judged nor filed: a migration is not new mail."""
DELIVERY_FILES_SECONDS = 7 * DAY
"""Delivery is taken to file spam for this long after it was last seen to."""


class Arrival(NamedTuple):
    where: Whereabouts
    tagged: bool | None
    """Our verdict on its way in."""
    delivered_to_junk: bool | None
    """None unless we delivered it ourselves."""
    recent: bool
    watched: bool
    """The mailbox has not been out of our sight since it came."""
    missed: frozenset[Role]
    """Where a copy of something has lately come and gone before we could read it."""
    marked_by_other: bool | None = None
    """What another filter's header says."""
    observing: bool = False

    @property
    def came_straight(self) -> bool:
        """Whether what is first seen in Junk came straight there. If not, a user may have dragged it."""
        return self.watched and self.missed.isdisjoint(GOOD)

    @property
    def shows_delivery_filing(self) -> bool:
        by_others = self.delivered_to_junk is None and self.came_straight
        return bool(self.tagged) and self.where.junk and not self.where.good_copies and by_others


def first_record(
    arrival: Arrival, judge: Callable[[], bool | None], files: bool, delivery_filed: float | None, now: float
) -> tuple[Record, bool]:
    """The record for `decide` to start from, and whether to move it to Junk. `files` says if we may."""
    where, tagged = arrival.where, arrival.tagged
    if arrival.observing:
        spam = judge() if tagged is None and arrival.recent else tagged
        other = arrival.marked_by_other
        return Record(spam, other=where.junk and arrival.came_straight if other is None else other), False
    if arrival.delivered_to_junk is not None and where.junk and not tagged:
        return Record(False, junked=False, since=now), False
    if tagged and files and where.good_copies:
        delivery_files = delivery_filed is not None and now - delivery_filed < DELIVERY_FILES_SECONDS
        # Tagged spam that we saw arrive here, or find in another folder, was placed by a rule of the user's.
        unobserved = not arrival.watched and delivery_files and where.home
        if unobserved or Role.JUNK in arrival.missed or arrival.delivered_to_junk:
            return filed(Record(True), now), False
        if delivery_files:
            return Record(True), False
    worth_judging = arrival.recent and (where.good_copies or (where.junk and arrival.came_straight))
    spam = judge() if tagged is None and worth_judging else tagged
    return Record(spam), bool(spam) and files and where.new and arrival.recent and not where.junk
