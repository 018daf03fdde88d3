"""One correction may reach us by several ways: a drag, the IMAPSieve script that it sets off, the page."""

from collections.abc import Sequence

from msgspec.structs import replace

from spamd.lesson import SITE, Kind, Lesson
from spamd.mail.digests import digest
from spamd.state.state import State
from spamd.store import journal
from spamd.store.database import Database
from spamd.store.mailboxes import locked

_ECHO_SECONDS = 300
"""A script may name no user. Its lesson and a user's are one and the same if they come within this time."""


def teach(state: State, lessons: Sequence[Lesson]) -> int:
    """As `Filter.teach`. Corrections need no key, and are left out if they repeat the last word."""
    corrections = [it for it in lessons if it.kind is Kind.CORRECTION]
    others = [it for it in lessons if it.kind is not Kind.CORRECTION]
    if not corrections:
        return state.filter.teach(*others)
    state.database.open(create=True)
    with locked(state.database, "/all", "corrections"):
        return state.filter.teach(*news(state.database, corrections), *others)


def news(database: Database, corrections: Sequence[Lesson]) -> list[Lesson]:
    identities = [it.identity for it in corrections]
    numbers = journal.last_numbers(database, identities)
    labels: dict[bytes, list[journal.LessonRow]] = {}
    for row in sorted(journal.last_labels(database, list(numbers)).values()):
        labels.setdefault(row.identity, []).append(row)
    found = []
    for it in corrections:
        said = [
            row
            for row in labels.get(it.identity, ())
            if row.user == it.user or (SITE in (row.user, it.user) and it.time - row.time < _ECHO_SECONDS)
        ]
        if not (said and said[-1].kind is Kind.CORRECTION and said[-1].spam == it.spam):
            last = b"%d %d" % (it.spam, numbers.get(it.identity, 0))
            found.append(replace(it, key=digest(b"tell", it.user.encode(), it.identity, last)))
    return found


def was_rescued(database: Database, identity: bytes, user: str) -> bool:
    """Whether the user's last word on a message is that it is good."""
    said = journal.last_labels(database, [identity]).get((identity, user))
    return said is not None and not said.spam
