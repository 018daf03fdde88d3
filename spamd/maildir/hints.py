"""What is kept between a file event and the look at the mailbox that follows it."""

import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from spamd.mailstore.store import Copy, Fetched, Key

if TYPE_CHECKING:
    from spamd.maildir.inotify import Event

_HELD_BYTES = 4 * 1024 * 1024
_ENTRY_BYTES = 500


@dataclass
class Hints:
    names: list[Copy] = field(default_factory=list)
    created: set[Key] = field(default_factory=set)
    left: set[Copy] = field(default_factory=set)
    """Names that were deleted, or changed to another of `names`."""
    leaving: tuple[int, Copy] | None = None
    """The first half of a rename, after the cookie by which the second will be known."""
    scan: bool = False
    """A folder came or went."""
    urgent: bool = False
    """There is more among them than deliveries."""
    to_hold: list[Copy] = field(default_factory=list)

    def add(self, copy: Copy, event: Event) -> None:
        self.names.append(copy)
        if event.is_delete:
            self.left.add(copy)
        elif event.is_moved_from:
            self.leaving = event.cookie, copy
        else:
            if self.leaving and self.leaving[0] == event.cookie:
                self.left.add(self.leaving[1])
            self.leaving = None
            self.left.discard(copy)
            self.created.add(copy.key)


class MessageCache:
    """The messages that were read last. One that is junked and deleted at once is learned from here."""

    def __init__(self) -> None:
        self._messages: dict[tuple[str, Key], Fetched] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, mailbox: str, key: Key) -> Fetched | None:
        return self._messages.get((mailbox, key))

    def add(self, mailbox: str, key: Key, fetched: Fetched) -> None:
        with self._lock:
            if (mailbox, key) not in self._messages:
                self._messages[mailbox, key] = fetched
                self._bytes += len(fetched.raw) + _ENTRY_BYTES
            while self._bytes > _HELD_BYTES:
                self._bytes -= len(self._messages.pop(next(iter(self._messages))).raw) + _ENTRY_BYTES
