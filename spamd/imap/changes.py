"""What has changed in a folder since its cursor, by the cheapest means that the server offers (RFC 7162)."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple, Self

from spamd.imap.connection import Connection, uid_set
from spamd.mail.digests import digest
from spamd.mailstore.store import FLAGS, Copy, Flag, Listing

BATCH = 500
"""The most UIDs in a command, whose length servers limit (RFC 7162 4)."""
MOST_IN_DELTA = 50_000
"""Past so many new or vanished UIDs, the whole folder is listed."""
MOST_MARKS = 200
_MARKED = "OR " * (len(FLAGS) - 2) + " ".join(
    name[1:].upper() if name.startswith("\\") else f"KEYWORD {name}" for name in FLAGS if name != "\\seen"
)
"""The search for messages with any flag that matters, other than \\Seen."""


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


def marks(connection: Connection) -> int:
    """A digest of the selected folder's rarer flags: which messages have any, and which the newest have."""
    marked = connection.search(_MARKED)
    newest = sorted(flags_by_uid(connection, marked[-MOST_MARKS:]).items())
    return int.from_bytes(digest(repr((marked, newest)).encode())[:6])


def changes(connection: Connection, folder: str, old: Cursor | None) -> Listing:
    now = connection.select(folder)
    validity, next_uid = now.get("UIDVALIDITY", 0), now.get("UIDNEXT", 0)
    if old and (old.validity != validity or not 0 <= next_uid - old.next_uid <= MOST_IN_DELTA):
        old = None
    issued = set(range(old.next_uid, next_uid)) if old and old.next_uid else set()
    delta = (
        _delta(connection, old, issued, now)
        if old and 0 < old.modseq <= now.get("HIGHESTMODSEQ", 0)
        else None
    )
    flags, gone = delta or (_all_flags(connection) if now.get("EXISTS", 1) else {}, None)
    return Listing(
        [Copy(folder, copy_id(validity, uid), flags[uid]) for uid in sorted(flags)],
        None if gone is None else [copy_id(validity, uid) for uid in gone],
        missed=not issued <= flags.keys(),
    )


def copy_id(validity: int, uid: int) -> str:
    return f"{validity}.{uid}"


def flags_by_uid(connection: Connection, uids: list[int]) -> dict[int, Flag]:
    """Of those that are still there."""
    return {uid: flags_in(items) for uid, items in fetch_each(connection, uids, "(FLAGS)", b"FLAGS")}


def fetch_each(
    connection: Connection, uids: list[int], items: str, needed: bytes
) -> Iterable[tuple[int, dict[bytes, Any]]]:
    for at in range(0, len(uids), BATCH):
        fetched, _ = connection.fetch(uid_set(uids[at : at + BATCH]), items)
        yield from ((uid, fetched[uid]) for uid in uids[at : at + BATCH] if needed in fetched.get(uid, ()))


def flags_in(items: dict[bytes, Any]) -> Flag:
    names = (name.decode("latin-1").lower() for name in items.get(b"FLAGS", ()) if isinstance(name, bytes))
    return Flag(sum({FLAGS.get(name, 0) for name in names}))


def _delta(
    connection: Connection, old: Cursor, issued: set[int], now: dict[str, int]
) -> tuple[dict[int, Flag], set[int]] | None:
    """The flags that changed and the UIDs that went. None if the server cannot tell which those are."""
    qresync = "QRESYNC" in connection.capabilities
    if not now.get("EXISTS") or not old.messages:
        return None
    fetched, vanished = connection.fetch("1:*", f"(FLAGS) (CHANGEDSINCE {old.modseq}{' VANISHED' * qresync})")
    flags = {uid: flags_in(items) for uid, items in fetched.items() if b"FLAGS" in items}
    if sum(map(len, vanished)) > MOST_IN_DELTA:
        return None
    gone = {*chain(*vanished), *(issued - flags.keys())}
    expunged = old.messages - (now["EXISTS"] - len(issued & flags.keys()))
    return (flags, gone) if 0 <= expunged <= len(gone - issued) else None


def _all_flags(connection: Connection) -> dict[int, Flag]:
    """By searches, whose answers are read a hundred times faster than a line for each message."""
    flags = dict.fromkeys(connection.search("ALL"), Flag.NONE)
    changed = dict.fromkeys(connection.search("SEEN"), Flag.SEEN)
    changed |= flags_by_uid(connection, connection.search(_MARKED))
    return flags | changed
