"""One user's mail on an IMAP server. Folders are opened read-only, except to move a message out."""

import contextlib
import errno
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from imapclient.datetime_util import parse_to_datetime

from spamd.imap import excerpt
from spamd.imap.changes import (
    Cursor,
    changes,
    copy_id,
    fetch_each,
    flags_by_uid,
    flags_in,
    marks,
    status_items,
)
from spamd.imap.connection import Connection
from spamd.imap.folders import FolderList
from spamd.imap.pool import Pool
from spamd.mail.digests import IDENTITY_BYTES
from spamd.mailstore.roles import Role, Roles
from spamd.mailstore.store import Copy, Fetched, Flag, Folder, Key, Listing, Mailbox

ALL_FOLDERS_SECONDS = 30.0
"""While nothing is known to have happened, only the Inbox and Junk are asked about more often than this."""
ACTIVE_SECONDS = 10.0
"""For so long after a change more is expected, such as the other end of a move, in any folder."""
UNREADABLE_SECONDS = 600.0
"""A message at which the server hangs up is tried once more after this long, and then passed over."""
PREFETCH_BYTES = 128 * 1024
"""Of each message. The rest is fetched when it is asked for."""


@dataclass
class Account:
    """What is remembered of a user's mailbox between two openings."""

    folders: FolderList | None = None
    offers: frozenset[str] | None = None
    """The server's capabilities by which it can tell of changes. None until they are known."""
    cursors: dict[str, Cursor | None] = field(default_factory=dict)
    """None for a folder that is closed to us."""
    surveyed: float = -float("inf")
    """When all folders were last asked about."""
    stale: bool = False
    """Any of them may have changed since."""
    told: bool = False
    """The server has told of a change since."""
    prompt: bool | None = None
    """Whether it told in time of the last change in the Inbox or Junk. Some tell only once a minute."""
    changed: float = -float("inf")
    """When the user last had mail, or did something."""
    unreadable: dict[Key, float] = field(default_factory=dict)

    @property
    def is_active(self) -> bool:
        return time.monotonic() - self.changed < ACTIVE_SECONDS


class _Start(NamedTuple):
    """The start of a message."""

    raw: bytes
    whole: bool
    received: float
    opaque: bool = False


class ImapMailbox(Mailbox):
    def __init__(self, pool: Pool, user: str, account: Account, roles: Roles) -> None:
        self._pool, self._user, self._account, self._roles = pool, user, account, roles
        self._taken: Connection | None = None
        self._validity = 0
        """Of the folder that was selected since this opening, if any."""
        self._starts: dict[Key, _Start] = {}

    def close(self) -> None:
        if self._taken:
            self._pool.give_back(self._user, self._taken)
        self._taken, self._validity = None, 0

    def folders(self) -> dict[str, Folder | None]:
        account, now = self._account, time.monotonic()
        known = account.folders
        told, account.told = account.told, False
        calm = (
            not (told or account.stale or account.is_active) and now - account.surveyed < ALL_FOLDERS_SECONDS
        )
        if not (calm and known and self._cursors(known.busiest).items() <= account.cursors.items()):
            account.stale, account.surveyed = False, -float("inf")
            account.folders = FolderList(self._connection, self._roles)
            if account.offers is None:
                account.offers = self._connection.capabilities & {"NOTIFY", "IDLE"}
            cursors = self._cursors(list(account.folders.roles))
            if account.cursors and cursors != account.cursors:
                account.changed = now
                if any(cursors[name] != account.cursors.get(name) for name in account.folders.busiest):
                    account.prompt = told or account.told
            account.cursors, account.surveyed = cursors, now
        return {
            name: cursor and Folder(self.role(name), str(cursor.validity), str(cursor))
            for name, cursor in account.cursors.items()
        }

    def role(self, folder: str) -> Role:
        return self._list().role(folder)

    def junk(self, create: bool) -> str | None:
        if create and not self._list().junk:
            self._account.folders = None  # The user may have made one by now.
            if not self._list().junk:
                self._connection.create(self._list().new_junk)
                self._account.folders, self._account.stale = None, True
        return self._list().junk

    def changes(self, folder: str, cursor: str) -> Listing:
        self._validity = 0
        with self._explained(folder):
            return changes(self._connection, folder, Cursor.read(cursor))

    def latest(self, folder: str, most: int, seen: bool | None) -> list[tuple[float, Copy]]:
        if folder in self._list().foreign:
            return []  # Others have sorted it.
        validity = self._select(folder)
        uids = self._connection.search("UNDELETED" + {None: "", True: " SEEN", False: " UNSEEN"}[seen])
        fetched = fetch_each(self._connection, uids[-most:], "(FLAGS INTERNALDATE)", b"INTERNALDATE")
        dated = [(_received(it), Copy(folder, copy_id(validity, uid), flags_in(it))) for uid, it in fetched]
        return sorted(dated, key=lambda found: found[0])[::-1]

    def unchanged(self, copies: Collection[Copy]) -> set[Copy]:
        found: set[Copy] = set()
        for by_uid in self._in_folders(copies):
            self._connection.refresh()
            flags = flags_by_uid(self._connection, list(by_uid))
            found.update(copy for uid, copy in by_uid.items() if flags.get(uid) == copy.flags)
        return found

    def prefetch(self, copies: Collection[Copy], limit: int) -> None:
        self._starts = {copy.key: self._starts[copy.key] for copy in copies if copy.key in self._starts}
        limit = min(limit, PREFETCH_BYTES)
        wanted = [it for it in copies if not self._has(it, limit) and it.key not in self._account.unreadable]
        # If one message cannot be read, `fetch` finds out which.
        with contextlib.suppress(ConnectionAbortedError, PermissionError):
            for by_uid in self._in_folders(wanted):
                self._starts |= self._read(by_uid, limit)

    def fetch(self, copy: Copy, limit: int) -> Fetched:
        start = self._starts.get(copy.key) or self._read_one(copy, min(limit, PREFETCH_BYTES))
        if not start.whole and len(start.raw) < limit:
            start = self._read_one(copy, limit)
        return Fetched(start.raw[:limit], start.received, start.received, start.opaque)

    def move(
        self, copy: Copy, folder: str, unless: Flag = Flag.NONE, copied: Copy | None = None
    ) -> Copy | None:
        connection, (validity, uid) = self._connection, _numbers(copy)
        self._account.stale = True
        original = self._fingerprint(copy) if copied or "MOVE" not in connection.capabilities else None
        if copied:
            unless &= ~Flag.DELETED  # We may have come as far as that.
            if self._fingerprint(copied) != original:
                raise OSError(errno.EIO, "the copy differs from the message, so both are kept")
        elif original:
            first = connection.statuses([folder], "UIDNEXT").get(folder, {}).get("UIDNEXT", 1)
        flags = (
            flags_by_uid(connection, [uid]) if self._select(copy.folder, writable=True) == validity else {}
        )
        if uid not in flags or flags[uid] & unless:
            raise FileNotFoundError(errno.ENOENT, "the message has gone, or was touched")
        if not original:
            new = connection.move(uid, folder)
            return new and Copy(folder, copy_id(*new), flags[uid])
        if not copied:
            connection.copy(uid, folder)
            there = self._select(folder)
            arrived = flags_by_uid(connection, [n for n in connection.search(f"UID {first}:*") if n >= first])
            candidates = (Copy(folder, copy_id(there, n), flags) for n, flags in reversed(arrived.items()))
            copied = next((it for it in candidates if self._fingerprint(it) == original), None)
            if not copied or self._select(copy.folder, writable=True) != validity:
                raise OSError(errno.EIO, "the copy cannot be verified, so the message is kept")
        connection.delete(uid)
        return copied

    def append(self, folder: str, raw: bytes) -> None:
        self._connection.append(folder, raw)

    @property
    def _connection(self) -> Connection:
        """It is taken at first need, so that work on the records alone needs no login."""
        if not self._taken or self._taken.closed:
            self.close()
            self._taken = self._pool.take(self._user)
        return self._taken

    def _list(self) -> FolderList:
        account = self._account
        if not account.folders or account.folders.named_by is not self._roles:
            account.folders = FolderList(self._connection, self._roles)
        return account.folders

    def _cursors(self, folders: list[str]) -> dict[str, Cursor | None]:
        connection = self._connection
        statuses = connection.statuses(folders, status_items(connection))
        cursors: dict[str, Cursor | None] = dict.fromkeys(folders)
        for name in cursors.keys() & statuses.keys():
            cursor = Cursor.of(statuses[name])
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if cursor.messages and not cursor.modseq:
                    self._select(name)
                    cursor = cursor._replace(marks=marks(connection))
                cursors[name] = cursor
        return cursors

    def _select(self, folder: str, writable: bool = False) -> int:
        """Returns the folder's UIDVALIDITY."""
        connection = self._connection
        if writable or not self._validity or connection.selected != folder:
            self._validity = 0
            with self._explained(folder):
                self._validity = connection.select(folder, writable).get("UIDVALIDITY", 0)
        return self._validity

    @contextlib.contextmanager
    def _explained(self, folder: str) -> Iterator[None]:
        """Servers refuse to open a folder in the same words whether it is closed or gone."""
        try:
            yield
        except PermissionError:
            if any(listed.name == folder for listed in self._connection.folders()):
                raise
            raise FileNotFoundError(errno.ENOENT, "the folder has gone") from None

    def _in_folders(self, copies: Iterable[Copy]) -> Iterator[dict[int, Copy]]:
        """The copies in each folder by UID, while that is selected; less those whose UIDs are void."""
        folders: dict[str, list[Copy]] = {}
        for copy in copies:
            folders.setdefault(copy.folder, []).append(copy)
        for folder, inside in folders.items():
            try:
                validity = self._select(folder)
            except FileNotFoundError:
                continue
            yield {_numbers(copy)[1]: copy for copy in inside if _numbers(copy)[0] == validity}

    def _has(self, copy: Copy, limit: int) -> bool:
        start = self._starts.get(copy.key)
        return start is not None and (start.whole or len(start.raw) >= limit)

    def _read(self, by_uid: dict[int, Copy], limit: int) -> dict[Key, _Start]:
        asked, starts = f"(INTERNALDATE BODY.PEEK[]<0.{limit}>)", {}
        for uid, items in fetch_each(self._connection, list(by_uid), asked, b"INTERNALDATE"):
            # For a message that another session has just expunged, a server may send nothing or NIL.
            if raw := items.get(b"BODY[]<0>") or items.get(b"BODY[]"):
                starts[by_uid[uid].key] = _Start(raw, len(raw) < limit, _received(items))
        return starts

    def _excerpt(self, copy: Copy, limit: int) -> _Start | None:
        """All of a message that is read: see `excerpt`."""
        uid, about = _numbers(copy)[1], {}
        # A structure that the server or imapclient fails at must not keep the message from being read.
        with contextlib.suppress(ConnectionError):
            about = self._connection.fetch(str(uid), "(RFC822.SIZE BODYSTRUCTURE)")[0].get(uid, {})
        spans = excerpt.spans(about.get(b"RFC822.SIZE") or limit, about.get(b"BODYSTRUCTURE"), limit)
        asked = " ".join(f"BODY.PEEK[]<{span.start}.{len(span)}>" for span in spans)
        for by_uid in self._in_folders([copy]):
            for _, items in fetch_each(
                self._connection, [*by_uid], f"(INTERNALDATE {asked})", b"INTERNALDATE"
            ):
                if raw := excerpt.joined([items.get(b"BODY[]<%d>" % it.start) or b"" for it in spans]):
                    return _Start(raw, True, _received(items))
        return None

    def _read_one(self, copy: Copy, limit: int) -> _Start:
        """Dovecot hangs up at a damaged message. That is told from an outage by a second try."""
        unreadable = self._account.unreadable
        if unreadable.get(copy.key, 0) < time.monotonic():
            for _ in range(2):
                by_uid = next(self._in_folders([copy]), {})
                with contextlib.suppress(ConnectionAbortedError):
                    large = by_uid and limit > IDENTITY_BYTES
                    start = self._excerpt(copy, limit) if large else self._read(by_uid, limit).get(copy.key)
                    return start or self._empty(by_uid)
            if unreadable.pop(copy.key, None):
                return _Start(b"", True, 0.0, opaque=True)
            unreadable[copy.key] = time.monotonic() + UNREADABLE_SECONDS
        raise OSError(errno.EIO, "the server cannot read the message")

    def _empty(self, by_uid: dict[int, Copy]) -> _Start:
        """The server has sent no text. Either the message has none, or it has gone."""
        for uid in by_uid:
            self._connection.refresh()
            if self._connection.search(f"UID {uid} SMALLER 1"):
                return _Start(b"", True, 0.0)
        raise FileNotFoundError(errno.ENOENT, "the message has gone")

    def _fingerprint(self, copy: Copy) -> tuple[Any, Any]:
        """A message's size and its start, by which a copy is verified."""
        asked = f"(RFC822.SIZE BODY.PEEK[]<0.{PREFETCH_BYTES}>)"
        for by_uid in self._in_folders([copy]):
            for _, items in fetch_each(self._connection, list(by_uid), asked, b"RFC822.SIZE"):
                if raw := items.get(b"BODY[]<0>") or items.get(b"BODY[]"):
                    return items[b"RFC822.SIZE"], raw
        raise FileNotFoundError(errno.ENOENT, "the message has gone")


def _numbers(copy: Copy) -> tuple[int, int]:
    """UIDVALIDITY and UID. The id of another store's copy has none that is valid."""
    validity, _, uid = copy.id.partition(".")
    return (int(validity), int(uid)) if validity.isdigit() and uid.isdigit() else (-1, 0)


def _received(items: dict[bytes, Any]) -> float:
    try:
        return float(parse_to_datetime(items[b"INTERNALDATE"], normalise=False).timestamp())
    except (ValueError, OverflowError, AttributeError):
        return 0.0
