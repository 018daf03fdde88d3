"""One correction may reach us by several ways: a drag, the IMAPSieve script that it sets off, the page."""

from collections.abc import Sequence

from msgspec.structs import replace

from spamd.lesson import SITE, Kind, Lesson
from spamd.mail.digests import digest
from spamd.store import journal
from spamd.store.database import Database

_ECHO_SECONDS = 300
"""A script may name no user. Its lesson and a user's are one and the same if they come within this time."""


def news(database: Database, corrections: Sequence[Lesson]) -> list[Lesson]:
    """Those that do not repeat the last word on their message, under keys that are equal if two ways race."""
    identities = [it.identity for it in corrections]
    # In this order, a rival that commits between the two reads has our key or shows in the labels.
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
