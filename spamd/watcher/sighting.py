"""A copy that the records do not know: which message it is, and what its record begins with."""

import logging
import time
from functools import partial
from typing import NamedTuple

from spamd.envelope import Envelope
from spamd.errors import NoModelError
from spamd.feedback import policy
from spamd.feedback.arrival import NEW_SECONDS, Arrival, first_record, observed_record, site_files
from spamd.feedback.record import Record
from spamd.feedback.whereabouts import Whereabouts
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail
from spamd.filter.stamp import Stamp, claimed_stamp, read_stamp
from spamd.lesson import Kind
from spamd.mail.digests import IDENTITY_BYTES, suffices
from spamd.mail.identity import delivery, fingerprint, identity
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.mailstore.roles import GOOD, Role
from spamd.mailstore.store import Copy, Flag
from spamd.state import corrections
from spamd.state.trial import other_verdict
from spamd.store import search
from spamd.store.copies import Copies
from spamd.store.database import StoreError
from spamd.store.digests import is_digest
from spamd.store.records import of_messages
from spamd.watcher.changes import Changes
from spamd.watcher.mailboxes import OpenMailbox, skipping_unreadable

log = logging.getLogger(__name__)

GLANCE_BYTES = 32 * 1024
"""Nearly always enough to know a message again."""
_MOST_DELIVERIES = 5


class Sighting(NamedTuple):
    copy: Copy
    received: float
    placed: float
    empty: bool = False
    delivery: bytes = b""
    """Empty if the copy cannot be read as mail."""
    identity: bytes = b""
    fingerprint: bytes = b""
    stamp: Stamp | None = None
    marked_by_other: bool | None = None
    synced: bool = False
    passed_untagged: bool = False
    """We delivered it ourselves, at a time when we could not judge it."""

    @property
    def recent(self) -> bool:
        earliest = min(self.received, self.stamp.time) if self.stamp else self.received
        return time.time() - earliest < NEW_SECONDS


def sight(box: OpenMailbox, copy: Copy) -> Sighting:
    fetched = box.mail.fetch(copy, GLANCE_BYTES)
    if fetched.opaque:
        return Sighting(copy, fetched.received, fetched.placed)
    copy, message = copy._replace(flags=Flag.DELETED) if fetched.gone else copy, Message(fetched.raw)
    if len(fetched.raw) < GLANCE_BYTES:
        box.sighted[copy] = message
    elif not suffices(fetched.raw, message.body_start):
        message = Message(box.mail.fetch(copy, IDENTITY_BYTES).raw)
    stamp = read_stamp(box.state.scanner.key, message) or _rendered_stamp(box, message)
    digests = delivery(message), identity(message), _fingerprint(box, copy, message)
    synced = fetched.synced or b"x-tuid" in message.first  # mbsync adds that field.
    untagged = b"(spamd-3lm)" in message.first.get(b"received", b"") and not claimed_stamp(message)
    times = fetched.received, fetched.placed
    return Sighting(copy, *times, not fetched.raw, *digests, stamp, other_verdict(message), synced, untagged)


def was_there(box: OpenMailbox, seen: Sighting) -> bool:
    """Whether a message is part of the history that its mailbox was found with. Mail flows meanwhile."""
    if box.row.late:
        return not (box.is_new(seen.copy) or (seen.stamp and seen.recent))
    if seen.passed_untagged and box.is_new(seen.copy):
        return False
    came = seen.placed if box.role(seen.copy) is Role.JUNK else min(seen.placed, seen.received)
    return came < box.row.found


def is_history(box: OpenMailbox, changes: Changes, seen: Sighting) -> bool:
    """Whether a message is only to be recorded."""
    return not box.row.recorded and was_there(box, seen) and not _left_junk_early(box, changes, seen)


def carried_over(box: OpenMailbox, sightings: list[Sighting]) -> set[bytes]:
    """The deliveries that another user has on record: a new mailbox may be theirs under another name.

    New mail may as well have been sent to both. It counts only if it is their very copy, or they rescued it.
    """
    database, found = box.state.database, set()
    new = {seen.delivery: seen.copy.key for seen in sightings if box.is_new(seen.copy)}
    for (user, it), row in of_messages(database, [seen.identity for seen in sightings]).items():
        rescued = row.record.taught is Kind.CORRECTION and not row.record.junked
        if user != box.user and (it not in new or rescued or Copies(database, user).at([new[it]])):
            found.add(it)
    return found


def starting_record(
    box: OpenMailbox, changes: Changes, seen: Sighting, where: Whereabouts
) -> tuple[Record, bool]:
    stamp, spam = seen.stamp, _tagged(box, seen)
    if _left_junk_early(box, changes, seen):
        return policy.filed(Record(spam), box.now), False
    if where.good and (spam or not where.inbox) and (rescuer := _rescuer(box, seen)):
        return policy.filed(Record(spam, rescuer=rescuer), box.now), False
    # Our own delivery puts spam into Junk, unless a symlink is in the place of that.
    ours = stamp.spam and (where.junk or bool(box.mail.junk(False))) if stamp and stamp.delivered else None
    arrival = Arrival(
        *(where, spam, seen.recent, seen.received, seen.placed),
        *(changes.watched, changes.missed, changes.junk_changed, changes.junk_as_recorded),
        *(ours, seen.synced, seen.marked_by_other),
        site_files=bool(spam) and where.new and site_files(list(box.spam_is_filed.values())),
    )
    if box.state.settings.mode == "observe":
        return observed_record(arrival, partial(_judge, box, seen), box.now), False
    if arrival.shows_delivery_filing and box.files_spam:
        box.row.delivery_filed, box.spam_is_filed[box.user] = box.now, True
    elif spam and where.new and ours is None and box.files_spam:
        box.row.delivery_passed = box.now
        box.spam_is_filed.setdefault(box.user, False)
    filed = box.row.delivery_filed
    record, moving = first_record(arrival, partial(_judge, box, seen), box.files_spam, filed, box.now)
    return record, moving and not corrections.was_rescued(box.state.database, seen.identity, box.user)


def _left_junk_early(box: OpenMailbox, changes: Changes, seen: Sighting) -> bool:
    """Whether it was rescued before its mailbox was recorded, which on a large site takes minutes."""
    moved = seen.placed >= box.row.found and box.role(seen.copy) in GOOD
    return not box.row.recorded and Role.JUNK in changes.missed and moved and was_there(box, seen)


def _rescuer(box: OpenMailbox, seen: Sighting) -> str:
    """The user out of whose Junk folder a message must have come, since it was never sent to this one."""
    rows = of_messages(box.state.database, [seen.identity]) if box.store.shared else {}
    users = [user for (user, it), row in rows.items() if it == seen.delivery and row.record.junked]
    return users[0] if len(users) == 1 and not box.state.history.verdict_for(seen.identity, box.user) else ""


def _tagged(box: OpenMailbox, seen: Sighting) -> bool | None:
    """Our verdict on the way in. Where spamc only asked for it, there is no stamp, but the history has it."""
    if seen.stamp:
        return seen.stamp.spam
    verdict = box.state.history.verdict_for(seen.identity, box.user)
    return verdict.spam if verdict and abs(seen.received - verdict.time) < NEW_SECONDS else None


def _judge(box: OpenMailbox, seen: Sighting) -> bool | None:
    """None if it cannot or must not be judged. Without a model this raises, so that it is tried again."""
    if is_digest(box.state.database, seen.identity):
        return None
    with skipping_unreadable():
        mail = Mail(box.message(seen.copy), Envelope(box.store.way), [box.user])
        try:
            [[action]] = complete(box.state.scanner.judge([mail]))
            return action.verdict.spam if action.verdict else None
        except NoModelError, StoreError:
            raise
        except Exception as error:
            reason = printable(repr(error), 200)
            log.error("judging failed, so a message of %s stays unjudged: %s", box.user, reason)
    return None


def _fingerprint(box: OpenMailbox, copy: Copy, message: Message) -> bytes:
    """A client may drop all that delivery added. The history then tells which delivery it has rendered."""
    own, message_id = fingerprint(message), message.header("message-id")
    delivered = b"received" in message.first or claimed_stamp(message)
    if delivered or not (message_id and box.row.recorded and box.role(copy) in GOOD):
        return own
    verdicts = [it for it in search.by_id(box.state.database, message_id) if it.user in (box.user, None)]
    candidates = [
        found
        for it in verdicts[:_MOST_DELIVERIES]
        if it.spam
        for found in (fingerprint(message, verdict_id=it.id), fingerprint(message, received=it.trace))
    ]
    return next(iter(box.records.renderings(candidates)), own)


def _rendered_stamp(box: OpenMailbox, message: Message) -> Stamp | None:
    """A client that renders junked mail anew breaks its stamp. The history still has the verdict it names."""
    claim = claimed_stamp(message)
    if not (claim and claim.spam and time.time() - claim.time < NEW_SECONDS):
        return None
    named = (it for it in search.by_id(box.state.database, claim.id) if it.id == claim.id and it.spam)
    return claim if any(it.sender == printable(message.sender, 200) for it in named) else None
