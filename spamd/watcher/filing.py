"""Our own moves into Junk: new spam, and the messages that a sweep chooses. They teach nothing.

A record is marked `moving` before its message is moved. So neither a crash nor a second daemon can take the
move for a user's.
"""

import contextlib
import logging
import time
from collections.abc import Collection, Mapping
from functools import cache

from spamd.campaigns.clusters import cluster
from spamd.feedback.arrival import NEW_SECONDS
from spamd.filter.filter import Filter
from spamd.lesson import Kind
from spamd.mailstore.roles import Role
from spamd.mailstore.store import TOUCHED, Copy, Flag
from spamd.store.copies import CopyRow
from spamd.terms.document import Document
from spamd.terms.likeness import sketch
from spamd.watcher.changes import Changes
from spamd.watcher.mailboxes import READ_BYTES, OpenMailbox, skipping_unreadable
from spamd.watcher.reconcile import RETRY_SECONDS, Step

log = logging.getLogger(__name__)

MOST_SWEPT = 300
"""A sweep looks at this many of the latest unread messages."""
_UNMOVED = (None, Kind.READING, Kind.PROVISIONAL)


def file_spam(box: OpenMailbox, sources: Collection[tuple[CopyRow, Copy | None]]) -> None:
    """Move the copies of records that are marked `moving`, and clear the marks."""
    step, unseen = Step(box, Changes()), set()
    for source, _ in sources:
        step.conclude_filing(source, None)
    try:
        # On a site no Junk folder is made: a user who has none may not be able to see one.
        junk = box.mail.junk(create=not box.store.shared)
        for source, copied in sources:
            with contextlib.suppress(FileNotFoundError):
                if junk and (
                    moved := box.mail.move(
                        source.copy, junk, Flag.NONE if copied else TOUCHED | Flag.NOT_JUNK, copied
                    )
                ):
                    step.conclude_filing(source, moved)
                elif junk:
                    unseen.add(source.delivery)  # Its mark stays until the new copy is seen.
    except ConnectionError, TimeoutError:
        raise
    except OSError as error:
        _warn_once(box.user, error.strerror)
    step.concluded -= unseen
    step.take()


def sweep(box: OpenMailbox, dragged: Collection[Copy]) -> None:
    """Let unread mail follow the spam of its campaign. The drags must have been learned."""
    from spamd.watcher.filing import followers, is_suspect

    inboxes = [path for path, folder in box.copies.folders().items() if folder.role is Role.INBOX]
    dated = (found for path in inboxes for found in box.mail.latest(path, MOST_SWEPT, seen=False))
    recent = [copy.key for when, copy in dated if box.is_new(copy) and time.time() - when < NEW_SECONDS]
    copies = box.copies.at(recent).values()
    rows = box.records.rows([found.delivery for found in copies])
    box.mail.prefetch([found.copy for found in copies], READ_BYTES)
    suspects = {}
    for found in (found for found in copies if found.delivery in rows):
        record = rows[found.delivery].record
        # Only what passed as ham, and that neither we nor the user have ever moved.
        if record.judged_spam is False and not record.junked and record.taught in _UNMOVED:
            with skipping_unreadable():
                if is_suspect(box.state.filter, document := box.document(found.copy), box.user):
                    suspects[found] = document
                box.state.pace()
    chosen: set[CopyRow] = set()
    for copy in dragged if suspects else ():
        with skipping_unreadable():
            chosen.update(followers(box.document(copy), suspects))
    if chosen:
        marked = {it: rows[it]._replace(moving=True, due=box.now + RETRY_SECONDS) for _, it in chosen}
        with box.records.saving(box.row) as connection:
            box.records.save(connection, marked)
        file_spam(box, [(source, None) for source in chosen])


@cache
def _warn_once(user: str, reason: str | None) -> None:
    log.warning(
        "cannot move spam into the Junk folder of %s (%s), so this mailbox only teaches", user, reason
    )


def is_suspect(filter: Filter, document: Document, user: str) -> bool:
    """Whether the filter now calls it spam. Senders whom the user reads are spared: phishing apes them."""
    # A mailing list's header and footer make unrelated posts alike. RFC 2369 3.4 has the field.
    posted = b"list-post" in document.message.first
    return not posted and filter.judge(document, user).spam and not filter.reads_sender(document, user)


def followers[T](dragged: Document, suspects: Mapping[T, Document]) -> list[T]:
    """The keys of those that are of the dragged one's campaign."""
    campaigns, keys = cluster([sketch(it.terms) for it in (dragged, *suspects.values())]), list(suspects)
    return [keys[n - 1] for first, *others in campaigns if first == 0 for n in others]
