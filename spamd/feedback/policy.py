"""What teaches the filter: one pure function, for the watcher and the replay alike.

`decide` compares a message's record with where its copies now are. It may be called at any time and any
number of times: when nothing has changed and nothing has settled, it returns the record as it was.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from spamd.feedback.record import Habits, Record
from spamd.lesson import Kind
from spamd.mailstore.roles import GOOD, HOME, Role
from spamd.mailstore.store import TOUCHED, Flag
from spamd.settings.learning import Learning

DAY = 86400.0
ATTENTIVE_SECONDS = 90 * DAY
"""Reading confirms ham only for a user who has made a correction within this time."""
PASSED_OVER_SECONDS = DAY
"""A correction speaks for the mail that arrived this long before it, and was left alone."""
PASSED_OVER_MESSAGES = 20
"""At most this many messages are passed over by one correction."""


class Whereabouts(Struct, frozen=True):
    """The live copies of one delivery in one mailbox. None in Trash, Sent or Drafts, or flagged T."""

    junk: bool = False
    good_copies: int = 0
    home: bool = False
    """A good copy is in Inbox or Archive."""
    read: bool = False
    marked: bool = False
    """Answered or flagged."""
    arrived: bool = False
    """A good copy has only just come. Another may have left meanwhile, so their number need not show it."""
    inbox: bool = False
    new: bool = False
    """A copy lies untouched in the Inbox."""
    opened_in_junk: bool = False
    """The user has just read it there."""


class Standing(NamedTuple):
    """One copy of a message."""

    role: Role
    flags: Flag = Flag.NONE
    was: Flag | None = None
    """Its flags when it was last seen in this folder; None if it has only just come."""


def whereabouts(copies: Iterable[Standing]) -> Whereabouts:
    live = [copy for copy in copies if Flag.DELETED not in copy.flags]
    good, junk = [it for it in live if it.role in GOOD], [it for it in live if it.role is Role.JUNK]
    return Whereabouts(
        junk=bool(junk),
        good_copies=len(good),
        home=any(copy.role in HOME for copy in good),
        read=any(Flag.SEEN in copy.flags for copy in good),
        marked=any(copy.flags & (Flag.ANSWERED | Flag.FLAGGED) for copy in good),
        arrived=any(copy.was is None for copy in good),
        inbox=any(copy.role is Role.INBOX for copy in good),
        new=any(copy.role is Role.INBOX and not copy.flags & TOUCHED for copy in good),
        opened_in_junk=any(it.was is not None and Flag.SEEN in it.flags & ~it.was for it in junk),
    )


class Teaching(NamedTuple):
    kind: Kind
    spam: bool
    personal: bool = False


class Decision(NamedTuple):
    record: Record
    habits: Habits
    teaching: Teaching | None


def decide(
    record: Record, where: Whereabouts, habits: Habits, now: float, rules: Learning, by_rule: bool = True
) -> Decision:
    """What follows from a message's being `where` it is. Without `by_rule`, a user may have put it there."""
    if where.opened_in_junk:
        habits = replace(habits, visited_junk=now)
    arrived_in_good = where.arrived or where.good_copies > record.good_copies
    if where.good_copies != record.good_copies:
        record = replace(record, good_copies=where.good_copies)
    settle = rules.settle_hours * 3600

    if record.junked is None:
        if where.good_copies:
            record = replace(record, junked=False, since=now)
        elif where.junk and record.filed_as_spam:
            record = replace(record, junked=True, since=now)
        elif where.junk:
            # Had the user dragged it, we would have seen it in a good folder: this may be a rule's work.
            return _corrected(record, habits, now, spam=True, personal=by_rule)
        else:
            return Decision(record, habits, None)

    if not record.junked:
        if where.junk:
            return _corrected(record, habits, now, spam=True)
        return _taught(record, habits, _left_in_good(record, where, habits, now, settle, rules))

    if arrived_in_good and record.returned is None:
        record = replace(record, returned=now)
    elif not where.good_copies and record.returned is not None:
        record = replace(record, returned=None)
    if record.returned is not None:
        # Another good folder may be a Trash that we failed to recognise, so there it must settle first.
        if not where.junk and (where.home or now - record.returned >= settle):
            return _corrected(record, replace(habits, visited_junk=now), now, spam=False)
        return Decision(record, habits, None)
    seen_by_user = habits.visited_junk is not None and habits.visited_junk >= record.since
    untaught = where.junk and record.filed_as_spam and not record.taught
    if untaught and rules.confirmations and seen_by_user and now - record.since >= settle:
        return _taught(record, habits, Teaching(Kind.CONFIRMATION, True))
    return Decision(record, habits, None)


def pass_over(record: Record, where: Whereabouts, habits: Habits) -> Decision:
    """For the latest messages that wait in the Inbox, once their user has made a correction."""
    earlier = habits.corrected is not None and 0 < habits.corrected - record.since <= PASSED_OVER_SECONDS
    passed = earlier and waits_in(record, where) is Role.INBOX and not record.junked
    return _taught(record, habits, Teaching(Kind.PROVISIONAL, False) if passed else None)


def waits_in(record: Record, where: Whereabouts) -> Role | None:
    """Inbox or Junk, while what the user does with other mail may yet make a lesson of its being there."""
    if record.judged_spam is None or record.taught not in (None, Kind.READING):
        return None
    if where.junk and record.filed_as_spam:
        return Role.JUNK
    return Role.INBOX if where.inbox and not record.judged_spam else None


def shown(record: Record, where: Whereabouts) -> bool | None:
    """Whether the user's acts show a message to be spam, whatever any filter said."""
    if record.taught is Kind.CORRECTION or (record.junked and record.taught is Kind.CONFIRMATION):
        return record.junked
    return False if (where.read or where.marked) and not record.junked else None


def settles(record: Record, now: float, rules: Learning) -> float | None:
    """When to decide again, even if nothing happens."""
    starts = [record.since] * (record.judged_spam is not None) + [record.returned] * bool(record.junked)
    # The extra moment keeps rounding from making a message due before it has settled.
    ends = (start + rules.settle_hours * 3600 + 0.001 for start in starts if start is not None)
    return min((end for end in ends if end > now), default=None)


def filed(record: Record, now: float, good_copies: int = 0) -> Record:
    """The record of a message that we, or delivery, put into Junk. That teaches nothing."""
    return replace(record, junked=True, since=now, good_copies=good_copies)


def recorded(record: Record, where: Whereabouts, now: float, restored: bool) -> Record:
    """The record of a message that no user put where it is. That teaches nothing, and it confirms nothing."""
    junked = where.junk if where.junk or where.good_copies else record.junked
    if restored or junked != record.junked:
        record = replace(record, judged_spam=None, other=None, junked=junked, since=now, returned=None)
    return replace(record, good_copies=where.good_copies)


def _left_in_good(
    record: Record, where: Whereabouts, habits: Habits, now: float, settle: float, rules: Learning
) -> Teaching | None:
    if not where.good_copies or record.judged_spam is not False:
        return None
    if record.taught not in (None, Kind.READING, Kind.PROVISIONAL):
        return None
    attentive = habits.corrected is not None and now - habits.corrected <= ATTENTIVE_SECONDS
    if rules.confirmations and (where.marked or (where.read and attentive and now - record.since >= settle)):
        return Teaching(Kind.CONFIRMATION, False)
    if where.read and record.taught is None:
        return Teaching(Kind.READING, False)
    return None


def _corrected(record: Record, habits: Habits, now: float, spam: bool, personal: bool = False) -> Decision:
    record = replace(record, junked=spam, since=now, returned=None)
    habits = habits if personal else replace(habits, corrected=now)
    return _taught(record, habits, Teaching(Kind.CORRECTION, spam, personal))


def _taught(record: Record, habits: Habits, teaching: Teaching | None) -> Decision:
    if teaching:
        record = replace(record, taught=teaching.kind, lessons=record.lessons + 1)
    return Decision(record, habits, teaching)
