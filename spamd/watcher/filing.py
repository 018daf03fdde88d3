"""Our own moves into Junk: new spam, and the messages that a sweep chooses. They teach nothing.

A record is marked `moving` before its file is renamed. So neither a crash nor a second daemon can take the
move for a user's.
"""

import contextlib
import heapq
import logging
from collections.abc import Collection
from functools import cache

from spamd.lesson import Kind
from spamd.maildir.delivery import junk_folder
from spamd.maildir.files import File
from spamd.mailstore.roles import Role
from spamd.store.ledger import Copy
from spamd.watcher.arrival import is_recent
from spamd.watcher.changes import Changes
from spamd.watcher.step import RETRY_SECONDS, Step
from spamd.watcher.visit import Visit

log = logging.getLogger(__name__)

MOST_SWEPT = 300
"""A sweep looks at this many of the latest unread messages."""
_UNMOVED = (None, Kind.READING, Kind.PROVISIONAL)


def file_spam(visit: Visit, copies: Collection[Copy]) -> None:
    """Move the files of records that are marked `moving`, and clear the marks."""
    step = Step(visit, Changes())
    try:
        junk = _junk(visit)
        for copy in copies:
            if junk and (moved := _move(visit, copy.file, junk)):
                step.note_filing(copy, moved)
    except OSError as error:
        _warn_once(visit.user, error.strerror)
    step.take(due={copy.delivery for copy in copies})


def sweep(visit: Visit, dragged: Collection[File]) -> None:
    """Let unread mail follow the spam of its campaign. The drags must have been learned."""
    from spamd.campaigns.sweep import followers, is_suspect

    inboxes = [folder for folder in visit.ledger.folders() if visit.roles.of(folder) is Role.INBOX]
    dated = (found for folder in inboxes for found in visit.maildir.dated_files(folder))
    latest = heapq.nlargest(MOST_SWEPT, (found for found in dated if visit.is_new(found[1])))
    copies = visit.ledger.copies_at([file.key for when, file in latest if is_recent(when)]).values()
    entries = visit.ledger.entries([copy.delivery for copy in copies])
    unread = {}
    for copy in copies:
        entry = entries.get(copy.delivery)
        # Only what passed as ham, and that neither we nor the user have ever moved.
        if (
            entry
            and entry.record.judged_spam is False
            and not entry.record.junked
            and entry.record.taught in _UNMOVED
        ):
            with contextlib.suppress(OSError):
                unread[copy] = visit.document(copy.file)
                visit.state.pace()
    spam = {id(d) for d in unread.values() if is_suspect(visit.state.filter, d, visit.user)}
    candidates = list(unread)
    chosen: set[Copy] = set()
    for file in dragged if spam else ():
        with contextlib.suppress(OSError):
            found = followers(visit.document(file), list(unread.values()), lambda d: id(d) in spam)
            chosen.update(candidates[n] for n in found)
    if chosen:
        marked = {d: entries[d]._replace(moving=True, due=visit.now + RETRY_SECONDS) for _, d in chosen}
        with visit.saving() as connection:
            visit.ledger.save_entries(connection, marked)
        file_spam(visit, chosen)


def _junk(visit: Visit) -> str | None:
    """In a tree no Junk folder is made: a user who has none may not be able to see one."""
    if visit.state.scanner.mailboxes.is_tree:
        return visit.roles.junk_among(list(visit.maildir.folders()))
    folder = junk_folder(visit.maildir, visit.roles)
    visit.maildir.make_folder(folder)
    return folder


def _move(visit: Visit, file: File | None, junk: str) -> File | None:
    """A connected client renames new files at once, so the file is followed while it stays unread."""
    for _ in range(3):
        if file is None or not visit.is_new(file):
            break
        with contextlib.suppress(FileNotFoundError):
            return visit.maildir.move(file, junk)
        file = visit.maildir.files(file.folder, [file.unique]).get(file.unique)
    return None


@cache
def _warn_once(user: str, reason: str | None) -> None:
    log.warning(
        "cannot move spam into the Junk folder of %s (%s), so this mailbox only teaches", user, reason
    )
