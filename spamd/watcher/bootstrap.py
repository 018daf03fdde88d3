"""Starting knowledge: what the mailboxes held when they were found. Junk is spam; read mail is ham."""

import contextlib
import heapq
from collections import Counter
from collections.abc import Collection, Mapping
from statistics import median_low
from typing import NamedTuple

from spamd.feedback.policy import WANTED
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.mailstore.roles import GOOD, Role
from spamd.mailstore.store import Copy, Flag
from spamd.state.training import interleave
from spamd.store.mailboxes import MailboxRow, editing
from spamd.store.records import of_messages
from spamd.watcher.mailboxes import READ_BYTES, OpenMailbox, StoreMailboxes, skipping_unreadable
from spamd.watcher.reconcile import sent_lesson
from spamd.watcher.scheduler import Job
from spamd.watcher.sighting import sight, was_there

MOST_MESSAGES = 10_000
"""For the whole site."""
MOST_LATE_MESSAGES = 500
"""For a mailbox that is found later, whose history stays personal."""
MOST_SENT_MESSAGES = 2_000
_SMALL_SITE = 500
"""Where users have little mail, each may still give an equal part of so many messages of a class."""
_BATCH = 50


class _Choice(NamedTuple):
    """The least of these is the first to be left out."""

    recency: int
    """0 for a user's newest message of its class, -1 for the next."""
    time: float
    user: str
    spam: bool
    copy: Copy


def bootstrap(mailboxes: StoreMailboxes, rows: Mapping[str, MailboxRow], users: list[str], most: int) -> Job:
    """Teach the newest mail of these users, an equal share each. One who fails is left for later."""
    # What is on record for these has only moved, and teaches nothing again.
    taught = {user for user, row in rows.items() if row.bootstrapped or len(row.stores) > 1}
    yield from _teach(mailboxes, [user for user in users if not rows[user].late], taught, most, False)
    for user in (user for user in users if rows[user].late):
        yield from _teach(mailboxes, [user], taught, MOST_LATE_MESSAGES, True)


def _teach(mailboxes: StoreMailboxes, users: list[str], taught: set[str], most: int, personal: bool) -> Job:
    chosen: list[_Choice] = []
    readable = set()
    for user in users:
        with contextlib.suppress(OSError), mailboxes.open(user) as box:
            for spam in (False, True):
                newest = _newest(box, (Role.JUNK,) if spam else GOOD, None if spam else True, most)
                newest = [it for it in newest if not it[1].flags & (WANTED if spam else Flag.JUNK)]
                for rank, (when, copy) in enumerate(newest):
                    push = heapq.heappush if len(chosen) < most else heapq.heappushpop
                    push(chosen, _Choice(-rank, when, user, spam, copy))
            readable.add(user)
        yield
    shares = {spam: _share(Counter(it.user for it in chosen if it.spam == spam)) for spam in (False, True)}
    chosen = sorted((it for it in chosen if -it.recency < shares[it.spam]), key=lambda it: it.time)
    ordered = [c for c, _ in interleave([c for c in chosen if not c.spam], [c for c in chosen if c.spam])]
    for at in range(0, len(ordered), _BATCH):
        batch = ordered[at : at + _BATCH]
        lessons: dict[_Choice, Lesson | None] = {}
        for user in readable & {choice.user for choice in batch}:
            try:
                with mailboxes.open(user) as box:
                    box.mail.prefetch([it.copy for it in batch if it.user == user], READ_BYTES)
                    lessons |= {it: _lesson(box, it, taught, personal) for it in batch if it.user == user}
            except OSError:
                readable.remove(user)
        mailboxes.state.filter.teach(*filter(None, map(lessons.get, batch)))
        yield
    for user in readable:
        with editing(mailboxes.state.database, user) as row:
            row.bootstrapped = 1
        yield


def teach_sent(mailboxes: StoreMailboxes, user: str) -> Job:
    """Tell the plugins that ask for it of the mail that a user sent before they were switched on."""
    wanted = mailboxes.state.filter.plugins.reads_sent
    with mailboxes.open(user) as box:
        if box.row.taught_sent == wanted:
            return
        newest = _newest(box, (Role.SENT,), None, MOST_SENT_MESSAGES)[::-1] if wanted else []
    for at in range(0, len(newest), _BATCH):
        with mailboxes.open(user) as box:
            box.mail.prefetch([copy for _, copy in newest[at : at + _BATCH]], READ_BYTES)
            box.state.filter.teach(
                *filter(None, (sent_lesson(box, it) for _, it in newest[at : at + _BATCH]))
            )
        yield
    with editing(mailboxes.state.database, user) as row:
        row.taught_sent = wanted


def _share(counts: Counter[str]) -> int:
    """How many messages of one class each user may give: as many as the median user has."""
    return max(median_low(counts.values()), _SMALL_SITE // len(counts)) if counts else 0


def _newest(
    box: OpenMailbox, roles: Collection[Role], seen: bool | None, most: int
) -> list[tuple[float, Copy]]:
    paths = [path for path, folder in box.mail.folders().items() if folder and folder.role in roles]
    return heapq.nlargest(most, (found for path in paths for found in box.mail.latest(path, most, seen)))


def _lesson(box: OpenMailbox, choice: _Choice, taught: Collection[str], personal: bool) -> Lesson | None:
    box.state.pace()
    with skipping_unreadable():
        # What came since is decided by the rules; here, our own filing would confirm itself.
        if (seen := sight(box, choice.copy)).delivery and was_there(box, seen):
            if taught and any(user in taught for user, _ in of_messages(box.state.database, [seen.identity])):
                return None
            # The shared model takes a message once, however many users have it. Version 0.1.0 wrote the 2.
            key = digest(
                b"history", seen.identity, f"2 {choice.spam} {box.user if personal else ''}".encode()
            )
            document = box.document(choice.copy)
            return box.state.filter.lesson(
                document, box.user, Kind.TRAINING, choice.spam, key, personal=personal
            )
    return None
