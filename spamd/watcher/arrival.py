"""A message that a mailbox's records do not know: what was said of it, and where it must have been before."""

import logging
import os
import time
from typing import NamedTuple

from spamd.envelope import Envelope
from spamd.feedback.policy import DAY, Whereabouts, filed
from spamd.feedback.record import Record
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail
from spamd.filter.stamp import Stamp, read_stamp
from spamd.mail.digests import IDENTITY_BYTES
from spamd.mail.identity import delivery, identity
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.maildir.delivery import is_marked
from spamd.maildir.files import File
from spamd.mailstore.roles import GOOD, Role
from spamd.store.ledger import Entry
from spamd.watcher.changes import Changes
from spamd.watcher.visit import Visit

log = logging.getLogger(__name__)

NEW_SECONDS = 2 * DAY
"""An older file is neither judged nor filed: a migration is not new mail."""
TRUST_SECONDS = 7 * DAY
"""Delivery is taken to file spam for this long after it was last seen to."""


class Sighting(NamedTuple):
    file: File
    status: os.stat_result
    delivery: bytes = b""
    """Empty if the file cannot be read as mail."""
    identity: bytes = b""
    stamp: Stamp | None = None
    ours: bool = False
    """We delivered it ourselves, so we know the folder in which it began."""

    @property
    def recent(self) -> bool:
        return is_recent(self.status.st_mtime) and (not self.stamp or is_recent(self.stamp.time))

    @property
    def just_written(self) -> bool:
        return abs(time.time() - self.status.st_mtime) < 60


def sight(visit: Visit, file: File) -> Sighting:
    stored = visit.maildir.read(file, IDENTITY_BYTES)
    if stored.opaque:
        return Sighting(file, stored.status)
    message = Message(stored.raw)
    stamp = read_stamp(visit.state.scanner.key, message)
    ours = stamp is not None and is_marked(message)
    return Sighting(file, stored.status, delivery(message), identity(message), stamp, ours)


def was_there(visit: Visit, seen: Sighting) -> bool:
    """Whether a message is part of the history that its mailbox was found with. Mail flows meanwhile."""
    mailbox = visit.mailbox
    if mailbox.late:
        return not (visit.is_new(seen.file) or (seen.stamp and seen.recent))
    moved = seen.status.st_ctime if visit.role(seen.file) is Role.JUNK else seen.status.st_mtime
    return min(moved, seen.status.st_ctime) < mailbox.found


def is_history(visit: Visit, seen: Sighting, changes: Changes) -> bool:
    """Whether a message is only to be recorded."""
    return (
        not visit.mailbox.recorded and was_there(visit, seen) and not _left_junk_early(visit, seen, changes)
    )


def first_entry(visit: Visit, seen: Sighting, where: Whereabouts, changes: Changes) -> Entry:
    """The entry for `decide` to start from. It is `moving` if the message is to be filed."""
    mailbox = visit.mailbox
    tagged = _tagged(visit, seen)
    if _left_junk_early(visit, seen, changes):
        return Entry(seen.identity, filed(Record(tagged), visit.now))
    if seen.ours and where.junk and not tagged:
        return Entry(seen.identity, Record(False, junked=False, since=visit.now))
    if not where.good_copies:
        if where.junk and tagged is None and _seen_arriving(changes):
            return Entry(seen.identity, Record(_judged(visit, seen)))
        if where.junk and tagged and not seen.ours and _seen_arriving(changes) and visit.files_spam:
            mailbox.delivery_filed = visit.now
        return Entry(seen.identity, Record(tagged))

    if tagged and visit.files_spam:
        delivery_files = (
            mailbox.delivery_filed is not None and visit.now - mailbox.delivery_filed < TRUST_SECONDS
        )
        # Tagged spam that we saw arrive here, or find in another folder, was placed by a rule of the user's.
        unobserved = not changes.watched and delivery_files and where.home
        if unobserved or Role.JUNK in changes.missed or _we_junked(visit, seen):
            return Entry(seen.identity, filed(Record(True), visit.now))
        if delivery_files:
            return Entry(seen.identity, Record(True))
    spam = _judged(visit, seen) if tagged is None else tagged
    moving = bool(spam) and visit.files_spam and visit.is_new(seen.file) and seen.recent and not where.junk
    return Entry(seen.identity, Record(spam), moving)


def is_nobodys_drag(visit: Visit, seen: Sighting | None, changes: Changes) -> bool:
    """Whether what is first seen in Junk was put there by a rule or a migration."""
    migrated = seen is not None and visit.mailbox.recorded and not seen.stamp and not seen.recent
    return migrated or _seen_arriving(changes)


def is_recent(when: float) -> bool:
    return time.time() - when < NEW_SECONDS


def _seen_arriving(changes: Changes) -> bool:
    """Whether what is first seen in Junk came straight there. If not, a user may have dragged it."""
    return changes.watched and changes.missed.isdisjoint(GOOD)


def _left_junk_early(visit: Visit, seen: Sighting, changes: Changes) -> bool:
    """Whether it was rescued before its mailbox was recorded, which on a large site takes minutes."""
    moved = seen.status.st_ctime >= visit.mailbox.found and visit.role(seen.file) in GOOD
    return not visit.mailbox.recorded and Role.JUNK in changes.missed and moved and was_there(visit, seen)


def _tagged(visit: Visit, seen: Sighting) -> bool | None:
    """Our verdict on the way in. Where spamc only asked for it, there is no stamp, but the history has it."""
    if seen.stamp:
        return seen.stamp.spam
    verdict = visit.state.history.verdict_for(seen.identity, visit.user)
    return verdict.spam if verdict and abs(seen.status.st_mtime - verdict.time) < NEW_SECONDS else None


def _we_junked(visit: Visit, seen: Sighting) -> bool:
    """Whether our own delivery put this spam into Junk. It does unless a symlink is in the place of that."""
    return seen.ours and bool(visit.roles.junk_among(list(visit.maildir.folders())))


def _judged(visit: Visit, seen: Sighting) -> bool | None:
    if not seen.recent:
        return None
    try:
        mail = Mail(visit.document(seen.file).message, Envelope("maildir"), [visit.user])
        [[action]] = complete(visit.state.scanner.judge([mail]))
    except OSError:
        return None
    except Exception as error:
        log.error(
            "judging failed, so a message of %s stays unjudged: %s", visit.user, printable(repr(error), 200)
        )
        return None
    return action.verdict.spam if action.verdict else None
