"""Starting knowledge: what the mailboxes held when they were found. Junk is spam; read mail is ham."""

import contextlib
import heapq
from collections.abc import Iterator
from typing import NamedTuple

from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.maildir.files import File
from spamd.mailstore.roles import GOOD, Role
from spamd.state.training import interleave
from spamd.terms import channels
from spamd.watcher.arrival import sight, was_there
from spamd.watcher.visit import Site, Visit

MOST_MESSAGES = 10_000
"""For the whole site."""
MOST_LATE_MESSAGES = 500
"""For a mailbox that is found later, whose history stays personal."""
MOST_SENT_MESSAGES = 2_000
_BATCH = 25


class _Choice(NamedTuple):
    """The least of these is the first to be left out."""

    recency: int
    """0 for a user's newest message of its class, -1 for the next."""
    time: float
    user: str
    spam: bool
    file: File


def teach_history(site: Site, users: list[str], late: bool) -> Iterator[None]:
    """Teach the newest mail of each of these users, an equal share each. It yields between its steps."""
    most = MOST_LATE_MESSAGES if late else MOST_MESSAGES
    chosen: list[_Choice] = []
    readable = []
    for user in users:
        with contextlib.suppress(OSError), site.visit(user) as visit:
            for spam in (False, True):
                files = _newest(visit, (Role.JUNK,) if spam else GOOD, not spam, most)
                for rank, (when, file) in enumerate(files):
                    push = heapq.heappush if len(chosen) < most else heapq.heappushpop
                    push(chosen, _Choice(-rank, when, user, spam, file))
            readable.append(user)
        yield
    chosen.sort(key=lambda choice: choice.time)
    ordered = [c for c, _ in interleave([c for c in chosen if not c.spam], [c for c in chosen if c.spam])]
    for at in range(0, len(ordered), _BATCH):
        site.state.filter.teach(*filter(None, (_lesson(site, c, late) for c in ordered[at : at + _BATCH])))
        yield
    for user in readable:
        with contextlib.suppress(OSError), site.visit(user) as visit, visit.saving():
            visit.mailbox.taught_terms = channels.VERSION
        yield


def teach_sent(site: Site, user: str) -> Iterator[None]:
    """Tell the plugins that ask for it of the mail that a user sent before they were switched on."""
    wanted = site.state.filter.plugins.reads_sent
    with site.visit(user) as visit:
        if visit.mailbox.taught_sent == wanted:
            return
        newest = _newest(visit, (Role.SENT,), False, MOST_SENT_MESSAGES) if wanted else []
    files = [file for _, file in reversed(newest)]
    for at in range(0, len(files), _BATCH):
        with site.visit(user) as visit:
            site.state.filter.teach(*filter(None, (sent_lesson(visit, f) for f in files[at : at + _BATCH])))
        yield
    with site.visit(user) as visit, visit.saving():
        visit.mailbox.taught_sent = wanted


def sent_lesson(visit: Visit, file: File) -> Lesson | None:
    filter = visit.state.filter
    if filter.plugins.reads_sent and visit.role(file) is Role.SENT and not file.deleted:
        with contextlib.suppress(OSError):
            document = visit.document(file)
            return filter.sent_lesson(
                document, visit.user, digest(b"sent", visit.user.encode(), document.identity)
            )
    return None


def _newest(visit: Visit, roles: tuple[Role, ...], read: bool, most: int) -> list[tuple[float, File]]:
    folders = [
        path for path, mark in visit.maildir.folders().items() if mark and visit.roles.of(path) in roles
    ]
    dated = (found for folder in folders for found in visit.maildir.dated_files(folder))
    return heapq.nlargest(most, ((when, f) for when, f in dated if not f.deleted and (f.read or not read)))


def _lesson(site: Site, choice: _Choice, late: bool) -> Lesson | None:
    site.state.pace()
    with contextlib.suppress(OSError), site.visit(choice.user) as visit:
        # What came since is decided by the rules; here, our own filing would confirm itself.
        if visit.mailbox.taught_terms or was_there(visit, sight(visit, choice.file)):
            document = visit.document(choice.file)
            # The shared model takes a message once, however many users have it.
            whose = f"{channels.VERSION} {choice.spam} {choice.user if late else ''}"
            key = digest(b"history", document.identity, whose.encode())
            return site.state.filter.lesson(
                document, choice.user, Kind.TRAINING, choice.spam, key, personal=late
            )
    return None
