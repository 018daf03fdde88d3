"""What plugins have noted from each user's sent mail: digests, of which the newest are kept."""

from collections.abc import Iterable

import msgspec

from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.model.ring import Ring

MOST_NOTES = 8192
"""For each user. Noting something again makes it new."""

_SIZE = 8


def pack_notes(notes: Iterable[str]) -> bytes:
    """The digest of an address is the one that stands for it in `Lesson.sender`."""
    return b"".join(digest(note.encode(errors="replace"))[:_SIZE] for note in notes)


class Notes:
    def __init__(self) -> None:
        self._by_user: dict[str, Ring] = {}

    def has(self, user: str | None, note: str) -> bool:
        return user in self._by_user and pack_notes([note]) in self._by_user[user]

    def apply(self, lesson: Lesson) -> None:
        """Take any lesson, in the journal's order."""
        if lesson.kind is Kind.SENT:
            kept = self._by_user.setdefault(lesson.user, Ring(_SIZE, MOST_NOTES))
            for at in range(0, len(lesson.notes), _SIZE):
                kept.add(lesson.notes[at : at + _SIZE])
        elif lesson.kind is Kind.CORRECTION and lesson.spam and lesson.user in self._by_user:
            self._by_user[lesson.user].discard(lesson.sender)

    def forget_user(self, user: str) -> None:
        self._by_user.pop(user, None)

    def dump(self) -> bytes:
        return msgspec.msgpack.encode({user: kept.dump() for user, kept in self._by_user.items()})

    @classmethod
    def load(cls, dumped: bytes) -> "Notes":
        notes = cls()
        by_user = msgspec.msgpack.decode(dumped, type=dict[str, bytes])
        notes._by_user = {user: Ring(_SIZE, MOST_NOTES, kept) for user, kept in by_user.items()}
        return notes
