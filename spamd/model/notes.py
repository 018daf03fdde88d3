"""What plugins have noted from each user's sent mail and ham: digests, of which the newest are kept."""

from collections.abc import Iterable

import msgspec

from spamd.lesson import SITE, Kind, Lesson
from spamd.mail.digests import digest
from spamd.model.ring import Ring

MOST_NOTES = 8192
"""For each user. Noting something again makes it new."""

_SIZE = 8
_ANYBODY = "/anybody"
_NONE = Ring(_SIZE, 0)


def pack_notes(notes: Iterable[str]) -> bytes:
    """The digest of an address is the one that stands for it in `Lesson.sender`."""
    return b"".join(digest(note.encode(errors="replace"))[:_SIZE] for note in notes)


class Notes:
    def __init__(self) -> None:
        self._by_user: dict[str, Ring] = {}

    def has(self, user: str | None, note: str) -> bool:
        """Whether it was noted for this user or for the site; for None, also from anybody's ham."""
        packed = pack_notes([note])
        owners = (_ANYBODY if user is None else user, SITE)
        return any(packed in self._by_user[owner] for owner in owners if owner in self._by_user)

    def apply(self, lesson: Lesson) -> None:
        """Take any lesson, in the journal's order."""
        if lesson.notes:
            for owner in (lesson.user,) if lesson.kind is Kind.SENT else (lesson.user, _ANYBODY):
                kept = self._by_user.setdefault(owner, Ring(_SIZE, MOST_NOTES))
                for at in range(0, len(lesson.notes), _SIZE):
                    kept.add(lesson.notes[at : at + _SIZE])
        elif lesson.kind is Kind.CORRECTION and lesson.spam and lesson.user in self._by_user:
            self._by_user[lesson.user].discard(lesson.sender)

    def forget_user(self, user: str) -> None:
        self._by_user.pop(user, None)

    def rename_user(self, old: str, new: str) -> None:
        if (kept := self._by_user.pop(old, None)) is not None:
            self._by_user[new] = Ring(_SIZE, MOST_NOTES, kept.dump() + self._by_user.get(new, _NONE).dump())

    def dump(self) -> bytes:
        return msgspec.msgpack.encode({user: kept.dump() for user, kept in self._by_user.items()})

    @classmethod
    def load(cls, dumped: bytes) -> Notes:
        notes = cls()
        by_user = msgspec.msgpack.decode(dumped, type=dict[str, bytes])
        notes._by_user = {user: Ring(_SIZE, MOST_NOTES, kept) for user, kept in by_user.items()}
        return notes
