"""What has changed in a folder since its cursor, by the cheapest means that the server offers (RFC 7162)."""

import math
from array import array
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple, Self

from spamd.imap.connection import Connection
from spamd.imap.protocol import Items, flags_in, uid_set
from spamd.mail.digests import digest
from spamd.mailstore.store import FLAGS, Flag

BATCH = 500
"""The most UIDs in a command, whose length servers limit (RFC 7162 4)."""
MOST_IN_DELTA = 50_000
"""Past so many new or vanished UIDs, the whole folder is listed."""
MOST_MARKS = 200
LEAST_SNAPSHOT = 2000
"""Of a folder with fewer messages, none is kept."""


class Cursor(NamedTuple):
    validity: int
    next_uid: int
    messages: int
    modseq: int
    """0 if the server keeps none. Then the next two stand for the flags."""
    unseen: int = 0
    marks: int = 0

    @classmethod
    def of(cls, status: dict[str, int]) -> Self:
        modseq = status.get("HIGHESTMODSEQ", 0)
        counts = (status.get(name, 0) for name in ("UIDVALIDITY", "UIDNEXT", "MESSAGES"))
        return cls._make([*counts, modseq, 0 if modseq else status.get("UNSEEN", 0), 0])

    @classmethod
    def read(cls, text: str) -> Self | None:
        numbers = text.split()
        valid = len(numbers) == len(cls._fields) and all(map(str.isdigit, numbers))
        return cls._make(map(int, numbers)) if valid else None

    def __str__(self) -> str:
        return " ".join(map(str, self))


def status_items(connection: Connection) -> str:
    return "UIDVALIDITY UIDNEXT MESSAGES UNSEEN" + " HIGHESTMODSEQ" * ("CONDSTORE" in connection.capabilities)


def copy_id(validity: int, uid: int) -> str:
    return f"{validity}.{uid}"


def marks(connection: Connection) -> int:
    """A digest of the selected folder's rarer flags: which messages have any, and which the newest have."""
    marked = _marked(connection)
    newest = [(uid, int(flags)) for uid, flags in flags_by_uid(connection, marked[-MOST_MARKS:]).items()]
    return int.from_bytes(digest(repr((marked, newest)).encode())[:6])


def flags_by_uid(connection: Connection, uids: list[int]) -> dict[int, Flag]:
    """Of those that are still there."""
    return {uid: flags_in(items) for uid, items in fetch_each(connection, uids, "(FLAGS)", b"FLAGS")}


def fetch_each(
    connection: Connection, uids: list[int], items: str, needed: bytes
) -> Iterator[tuple[int, Items]]:
    for at in range(0, len(uids), BATCH):
        fetched, _ = connection.fetch(uid_set(uids[at : at + BATCH]), items)
        yield from ((uid, fetched[uid]) for uid in uids[at : at + BATCH] if needed in fetched.get(uid, ()))


class Snapshot(NamedTuple):
    """The flags in a large folder as they were last listed, for a server that cannot tell what has gone."""

    cursor: Cursor
    uids: array[int]
    flags: bytes


class FolderChanges:
    def __init__(self, connection: Connection, opened: dict[str, int], cursor: Cursor | None) -> None:
        """Of the folder that has just been `opened`, up to its latest `cursor`."""
        self._connection, self._opened = connection, opened
        self.validity = opened.get("UIDVALIDITY", 0)
        self._cursor = cursor if cursor and cursor.validity == self.validity and cursor.next_uid else None
        self.missed: set[int] = set()
        """The UIDs that came and went."""
        self.snapshot: Snapshot | None = None

    def since(self, old: Cursor | None, snapshot: Snapshot | None) -> tuple[dict[int, Flag], set[int] | None]:
        """The flags that changed and the UIDs that went; or all flags, and None."""
        new = self._cursor
        if not (
            old and new and old.validity == new.validity and 0 <= new.next_uid - old.next_uid <= MOST_IN_DELTA
        ):
            return self._listed(), None
        flags, gone = self._by_modseq(old) or self._by_snapshot(
            snapshot if snapshot and snapshot.cursor == old else None
        )
        self.missed = set(range(old.next_uid, new.next_uid)) - flags.keys()
        return flags, None if gone is None else gone | self.missed

    def _by_modseq(self, old: Cursor) -> tuple[dict[int, Flag], set[int]] | None:
        """None if the server cannot tell which messages went."""
        opened, qresync = self._opened, "QRESYNC" in self._connection.capabilities
        if not (opened.get("EXISTS") and old.messages and 0 < old.modseq <= opened.get("HIGHESTMODSEQ", 0)):
            return None
        if not qresync and opened["EXISTS"] >= LEAST_SNAPSHOT:
            return None  # Or the snapshot would be out of date at the next drag.
        asked = f"(FLAGS) (CHANGEDSINCE {old.modseq}{' VANISHED' * qresync})"
        fetched, vanished = self._connection.fetch("1:*", asked)
        flags = {uid: flags_in(items) for uid, items in fetched.items() if b"FLAGS" in items}
        if sum(map(len, vanished)) > MOST_IN_DELTA:
            return None
        gone = {uid for uid in chain(*vanished) if uid < old.next_uid}
        arrived = sum(old.next_uid <= uid < opened.get("UIDNEXT", 0) for uid in flags)
        expunged = old.messages + arrived - opened["EXISTS"]
        return (self._in_time(flags), gone) if 0 <= expunged <= len(gone) else None

    def _by_snapshot(self, snapshot: Snapshot | None) -> tuple[dict[int, Flag], set[int] | None]:
        """The watcher would take a second to compare a list of 100,000 with its records."""
        flags = self._listed()
        if not snapshot:
            return flags, None
        before = dict(zip(snapshot.uids, snapshot.flags, strict=True))
        return {
            uid: now for uid, now in flags.items() if before.get(uid) != now
        }, before.keys() - flags.keys()

    def _listed(self) -> dict[int, Flag]:
        """By searches, whose answers are read much faster than a line for each message."""
        connection = self._connection
        if not self._opened.get("EXISTS", 1):
            return {}
        flags = dict.fromkeys(connection.search("ALL"), Flag.SEEN)
        changed = dict.fromkeys(connection.search("UNSEEN"), Flag.NONE)
        flags = self._in_time(flags | changed | flags_by_uid(connection, _marked(connection)))
        if self._cursor and len(flags) >= LEAST_SNAPSHOT and "QRESYNC" not in connection.capabilities:
            self.snapshot = Snapshot(self._cursor, array("I", flags), bytes(flags.values()))
        return flags

    def _in_time(self, flags: dict[int, Flag]) -> dict[int, Flag]:
        end = self._cursor.next_uid if self._cursor else math.inf
        return {uid: it for uid, it in flags.items() if uid < end}


def _marked(connection: Connection) -> list[int]:
    """The messages with any flag that matters, other than \\Seen."""
    keys = [it[1:].upper() if it.startswith("\\") else f"KEYWORD {it}" for it in FLAGS if it != "\\seen"]
    try:
        return connection.search("OR " * (len(keys) - 1) + " ".join(keys))
    except ConnectionError, TimeoutError:
        raise
    except OSError:  # A server that has no keywords.
        return connection.search("OR OR ANSWERED FLAGGED DELETED")
