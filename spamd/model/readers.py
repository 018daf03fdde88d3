"""Which user reads which sender: has read or kept their mail, and junked none of it since."""

from functools import lru_cache

from spamd.lesson import SITE, Kind, Lesson
from spamd.mail.digests import digest
from spamd.model.ring import Ring
from spamd.terms.document import Document

_ENTRY_BYTES, _MOST = 12, 30_000


@lru_cache(maxsize=1024)
def user_mark(user: str) -> bytes:
    """Four bytes that stand for a user."""
    return digest(user.encode(errors="replace"))[:4]


class Readers:
    """Version 0.1.0 knew no origins. In its snapshots and lessons the address stands in for one."""

    def __init__(self, addresses: bytes = b"", origins: bytes | None = None) -> None:
        self._addresses = Ring(_ENTRY_BYTES, _MOST, addresses)
        self._origins = Ring(_ENTRY_BYTES, _MOST, addresses if origins is None else origins)

    def dump(self) -> tuple[bytes, bytes]:
        return self._addresses.dump(), self._origins.dump()

    def apply(self, lesson: Lesson) -> None:
        """Junking a forgery leaves the real sender's origin as it was."""
        if not lesson.sender:
            return
        mark = user_mark(lesson.user)
        address, origin = lesson.sender + mark, (lesson.origin or lesson.sender) + mark
        if lesson.spam and lesson.kind is Kind.CORRECTION:
            self._addresses.discard(address)
            self._origins.discard(address)
            self._origins.discard(origin)
        elif not lesson.spam and lesson.kind is not Kind.PROVISIONAL:
            self._addresses.add(address)
            self._origins.add(origin)

    def know(self, document: Document, user: str) -> bool:
        """Whether this surely is from a sender whom the user reads, or who was trained as ham for all."""
        if not document.sender:
            return False
        # A proof makes the address as good as the origin.
        marks = {user_mark(user), user_mark(SITE)}
        return any(
            document.origin + mark in self._origins
            or (document.proven and document.sender + mark in self._addresses)
            for mark in marks
        )

    def may_know(self, document: Document, user: str) -> bool:
        """The same, or the user read this address before origins were kept."""
        return self.know(document, user) or document.sender.ljust(8) + user_mark(user) in self._origins

    def others_read(self, lesson: Lesson) -> bool:
        own = lesson.sender + user_mark(lesson.user) in self._addresses
        return bool(lesson.sender) and self._addresses.count(lesson.sender) > own

    def forget_user(self, user: str) -> None:
        for ring in (self._addresses, self._origins):
            ring.discard_ending(user_mark(user))

    def rename_user(self, old: str, new: str) -> None:
        for ring in (self._addresses, self._origins):
            ring.replace_ending(user_mark(old), user_mark(new))
