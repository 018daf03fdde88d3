"""What teaches the filter: pure functions, for the watcher and the replay alike.

`decide` compares a message's record with where its copies now are. It may be called at any time and any
number of times: when nothing has changed and nothing has settled, it returns the record as it was.
"""

from typing import NamedTuple

from msgspec.structs import replace

from spamd.feedback.record import Habits, Record
from spamd.feedback.whereabouts import Whereabouts
from spamd.lesson import Kind
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Flag
from spamd.settings.tables import Learning

DAY = 86400.0
ATTENTIVE_SECONDS = 90 * DAY
"""Reading confirms ham only for a user who has made a correction within this time."""
PASSED_OVER_SECONDS = DAY
"""A correction speaks for the mail that arrived this long before it, and was left alone."""
PASSED_OVER_MESSAGES = 20
"""At most this many messages are passed over by one correction."""
RULE_SECONDS = 10.0
"""A keyword that is set on unread mail this soon after its arrival is the work of a client's own filter."""
WANTED = Flag.ANSWERED | Flag.FLAGGED | Flag.FORWARDED | Flag.NOT_JUNK
"""With any of these, lying in Junk is no sign that a message is spam."""


class Teaching(NamedTuple):
    kind: Kind
    spam: bool
    personal: bool = False


class Consequence(NamedTuple):
    record: Record
    habits: Habits
    teaching: Teaching | None


def decide(
    record: Record, where: Whereabouts, habits: Habits, now: float, rules: Learning, by_rule: bool = True
) -> Consequence:
    """What follows from a message's being `where` it is. Without `by_rule`, a user may have put it there."""
    if Flag.SEEN in where.gained_in_junk:
        habits = replace(habits, visited_junk=now)
    settle, known = rules.settle_hours * 3600, record.junked is not None
    # Deleting a message does not take back the drag before it.
    came_to_junk = where.junk or (where.passed_junk and not where.good)

    if record.junked is None:
        # Spam that is first seen in both places was filed in Junk, and is being copied out of it.
        if where.good and not (where.junk and record.filed_as_spam):
            record = replace(record, junked=False, since=now)
        elif came_to_junk and record.filed_as_spam:
            record = replace(record, junked=True, since=now)
        elif came_to_junk and not where.in_junk & WANTED and (where.junk or record.judged_spam is False):
            # Had the user dragged it, we would have seen it in a good folder: this may be a rule's work.
            return _moved(record, habits, now, spam=True, personal=by_rule)
        elif where.junk:
            record = replace(record, junked=True, since=now)
        else:
            return Consequence(record, habits, None)
    elif not record.junked and where.passed_home and not where.junk:
        came_to_junk = False  # There and back, or back and there: the order is not known.

    if not record.junked:
        if came_to_junk:
            decision = _moved(record, habits, now, spam=True)
            if known and where.arrived:  # It may be on its way out of Junk already.
                return decision._replace(record=replace(decision.record, returned=now))
            return decision
        confirmation = _left_in_good(record, where, habits, now, settle, rules)
        return _said(record, where, habits, now) or _taught(record, habits, confirmation)

    if where.arrived and record.returned is None:
        record = replace(record, returned=now)
    elif not where.good and record.returned is not None:
        record = replace(record, returned=None)
    # Another good folder may be a Trash that we failed to recognise, so there it must settle first.
    returned = record.returned is not None and (where.home or now - record.returned >= settle)
    if not where.junk and (returned or (where.passed_home and not where.passed_junk)):
        return _moved(record, replace(habits, visited_junk=now), now, spam=False)
    # People fetch codes and password resets from Junk and leave them there.
    if where.in_junk & (Flag.SEEN | WANTED) and not record.opened:
        record = replace(record, opened=True)
    seen_by_user = habits.visited_junk is not None and habits.visited_junk >= record.since
    left = waits_in(record, where) is Role.JUNK and record.returned is None and now - record.since >= settle
    confirmation = (
        Teaching(Kind.CONFIRMATION, True) if left and seen_by_user and rules.confirmations else None
    )
    return _said(record, where, habits, now) or _taught(record, habits, confirmation)


def pass_over(record: Record, where: Whereabouts, habits: Habits) -> Consequence:
    """For the latest messages that wait in the Inbox, once their user has made a correction."""
    earlier = habits.corrected is not None and 0 < habits.corrected - record.since <= PASSED_OVER_SECONDS
    passed = earlier and waits_in(record, where) is Role.INBOX and not record.junked
    return _taught(record, habits, Teaching(Kind.PROVISIONAL, False) if passed else None)


def waits_in(record: Record, where: Whereabouts) -> Role | None:
    """Inbox or Junk, while what the user does with other mail may yet make a lesson of its being there."""
    if record.judged_spam is None or record.taught not in (None, Kind.READING):
        return None
    if where.junk:
        return Role.JUNK if record.filed_as_spam and not record.opened else None
    return Role.INBOX if where.inbox and not record.judged_spam else None


def settles(record: Record, now: float, rules: Learning) -> float | None:
    """When to decide again, even if nothing happens."""
    starts = [record.since] * (record.judged_spam is not None) + [record.returned] * bool(record.junked)
    # The extra moment keeps rounding from making a message due before it has settled.
    ends = (start + rules.settle_hours * 3600 + 0.001 for start in starts if start is not None)
    return min((end for end in ends if end > now), default=None)


def shown(record: Record, where: Whereabouts) -> bool | None:
    """Whether the user's acts show a message to be spam, whatever any filter said."""
    if record.taught is Kind.CORRECTION or (record.junked and record.taught is Kind.CONFIRMATION):
        return record.junked if record.said is None else record.said
    return False if (where.read or where.marked) and not record.junked else None


def filed(record: Record, now: float) -> Record:
    """The record of a message that we, or delivery, put into Junk. That teaches nothing."""
    return replace(record, junked=True, since=now)


def recorded(record: Record, where: Whereabouts, now: float, restored: bool) -> Record:
    """The record of a message that no user put where it is. That teaches nothing, and it confirms nothing."""
    junked = where.junk if where.junk or where.good else record.junked
    if restored or junked != record.junked:
        record = replace(record, judged_spam=None, other=None, junked=junked, since=now, returned=None)
    return record


def _left_in_good(
    record: Record, where: Whereabouts, habits: Habits, now: float, settle: float, rules: Learning
) -> Teaching | None:
    if not where.good or record.judged_spam is not False:
        return None
    if record.taught not in (None, Kind.READING, Kind.PROVISIONAL):
        return None
    attentive = habits.corrected is not None and now - habits.corrected <= ATTENTIVE_SECONDS
    if rules.confirmations and (where.marked or (where.read and attentive and now - record.since >= settle)):
        return Teaching(Kind.CONFIRMATION, False)
    return Teaching(Kind.READING, False) if where.read and record.taught is None else None


def _said(record: Record, where: Whereabouts, habits: Habits, now: float) -> Consequence | None:
    """The correction in a keyword, or in an answer to a message in Junk."""
    answered = Flag.ANSWERED in where.gained_in_junk
    spam, read = False if answered else where.keyword, answered or where.read or Flag.SEEN in where.in_junk
    # Some clients mark all that they pass as not junk, so that counts in the Inbox only once it is read.
    left_in_inbox = bool(record.judged_spam) and record.taught is not Kind.CORRECTION and read
    stands = record.said if record.said is not None else record.junked or (left_in_inbox and not spam)
    if spam is None or spam == stands:
        return None
    by_rule = not read and now - record.since <= RULE_SECONDS
    return _corrected(replace(record, said=spam), habits, now, spam, by_rule)


def _moved(record: Record, habits: Habits, now: float, spam: bool, personal: bool = False) -> Consequence:
    moved = replace(record, junked=spam, since=now, returned=None, said=None)
    return (
        Consequence(moved, habits, None)
        if record.said == spam
        else _corrected(moved, habits, now, spam, personal)
    )


def _corrected(record: Record, habits: Habits, now: float, spam: bool, personal: bool) -> Consequence:
    habits = habits if personal else replace(habits, corrected=now)
    return _taught(record, habits, Teaching(Kind.CORRECTION, spam, personal))


def _taught(record: Record, habits: Habits, teaching: Teaching | None) -> Consequence:
    return Consequence(replace(record, taught=teaching.kind) if teaching else record, habits, teaching)
