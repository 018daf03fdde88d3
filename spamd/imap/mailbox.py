"""One user's mail on an IMAP server. Folders are opened read-only, except to move a message out."""

import contextlib
import errno
import math
import time
from collections.abc import Collection

from spamd.imap.account import Account
from spamd.imap.changes import Cursor, FolderChanges, copy_id, fetch_each, flags_by_uid, marks, status_items
from spamd.imap.fetching import PREFETCH_BYTES, Fetcher
from spamd.imap.folders import FolderList
from spamd.imap.protocol import body_in, flags_in, received_in
from spamd.imap.selection import Selection, numbers
from spamd.mailstore.roles import Role, Roles
from spamd.mailstore.store import Copy, Fetched, Flag, Folder, Listing, Mailbox

SURVEY_SECONDS = 30.0
"""While nothing is known to have happened, only the Inbox and Junk are asked about more often than this."""
SEARCH_SECONDS = 300.0
"""Without CONDSTORE, a flag that is set in a folder other than those two may go unnoticed for this long."""
_MOST_SURVEYS = 4


class ImapMailbox(Mailbox):
    def __init__(self, selection: Selection, account: Account, roles: Roles) -> None:
        self._selection, self._account, self._roles = selection, account, roles
        self._fetcher = Fetcher(selection, account.unreadable)

    def folders(self) -> dict[str, Folder | None]:
        account = self._account
        told, account.told = account.told, False
        due = (
            told or account.stale or account.is_active or time.monotonic() - account.surveyed > SURVEY_SECONDS
        )
        account.looked = math.inf
        try:
            if due or not self._cursors(self._list().busiest).items() <= account.cursors.items():
                self._survey(told)
        finally:
            account.looked = time.monotonic()
        return {
            name: cursor and Folder(self.role(name), str(cursor.validity), str(cursor))
            for name, cursor in account.cursors.items()
        }

    def role(self, folder: str) -> Role:
        return self._list().role(folder)

    def junk(self, create: bool) -> str | None:
        # The user may have made one by now.
        if create and not self._list().junk and not self._list(anew=True).junk:
            self._selection.connection.create(self._list().new_junk)
            self._list(anew=True)
        return self._list().junk

    def changes(self, folder: str, cursor: str) -> Listing:
        account, opened, surveyed = self._account, {}, self._account.cursors.get(folder)
        with contextlib.suppress(FileNotFoundError):
            opened = self._selection.open(folder)
        if not opened or (surveyed and surveyed.validity != opened.get("UIDVALIDITY", 0)):
            account.stale = True  # The next scan sees both ends of a rename.
            raise PermissionError(errno.EACCES, "the folder has just been renamed or deleted")
        changes = FolderChanges(self._selection.connection, opened, surveyed)
        flags, gone = changes.since(Cursor.read(cursor), account.snapshots.pop(folder, None))
        account.snapshots |= {folder: changes.snapshot} if changes.snapshot else {}
        ours = {key for key in account.filed if key[0] == folder}
        account.filed -= ours
        return Listing(
            [Copy(folder, copy_id(changes.validity, uid), flags[uid]) for uid in sorted(flags)],
            None if gone is None else [copy_id(changes.validity, uid) for uid in gone],
            missed=any((folder, copy_id(changes.validity, uid)) not in ours for uid in changes.missed),
        )

    def latest(self, folder: str, most: int, seen: bool | None) -> list[tuple[float, Copy]]:
        if folder in self._list().foreign:
            return []  # Others have sorted it.
        validity, connection = self._selection.select(folder), self._selection.connection
        uids = connection.search("UNDELETED" + {None: "", True: " SEEN", False: " UNSEEN"}[seen])
        fetched = fetch_each(connection, uids[-most:], "(FLAGS INTERNALDATE)", b"INTERNALDATE")
        dated = [(received_in(it), Copy(folder, copy_id(validity, uid), flags_in(it))) for uid, it in fetched]
        return sorted(dated, key=lambda found: found[0])[::-1]

    def unchanged(self, copies: Collection[Copy]) -> set[Copy]:
        found: set[Copy] = set()
        for by_uid in self._selection.in_folders(copies):
            self._selection.connection.refresh()
            flags = flags_by_uid(self._selection.connection, list(by_uid))
            found.update(copy for uid, copy in by_uid.items() if flags.get(uid) == copy.flags)
        return found

    def prefetch(self, copies: Collection[Copy], limit: int) -> None:
        self._fetcher.prefetch(copies, limit)

    def fetch(self, copy: Copy, limit: int) -> Fetched:
        return self._fetcher.fetch(copy, limit)

    def move(
        self, copy: Copy, folder: str, unless: Flag = Flag.NONE, copied: Copy | None = None
    ) -> Copy | None:
        connection, uid = self._selection.connection, numbers(copy)[1]
        self._account.stale = True
        moved: Copy | None
        if not copied and "MOVE" in connection.capabilities:
            flags = self._untouched(copy, unless)
            new = connection.move(uid, folder)
            moved = new and Copy(folder, copy_id(*new), flags)
        else:
            moved = self._verified_copy(copy, folder, unless, copied)
            self._untouched(copy, Flag.NONE)
            connection.delete(uid)
        self._account.filed.update([moved.key] if moved else [])
        return moved

    def append(self, folder: str, raw: bytes) -> None:
        self._selection.connection.append(folder, raw)
        self._account.stale = True

    def _list(self, anew: bool = False) -> FolderList:
        account = self._account
        if anew or not account.folders or account.folders.named_by is not self._roles:
            account.folders = FolderList(self._selection.connection, self._roles)
        return account.folders

    def _survey(self, told: bool) -> None:
        """Ask about all folders."""
        account, now = self._account, time.monotonic()
        account.stale, account.surveyed = False, -math.inf
        thorough, cursors = now - account.searched > SEARCH_SECONDS, account.cursors
        # A rename between LIST and STATUS would show as a deletion now, and as a mass of drags next time.
        for _ in range(_MOST_SURVEYS):
            folders, before = self._list(anew=True), cursors
            cursors = self._cursors(list(folders.roles), thorough)
            if not before or _identities(cursors) == _identities(before):
                break
        if account.offers is None:
            account.offers = self._selection.connection.capabilities & {"NOTIFY", "IDLE"}
        if account.cursors and cursors != account.cursors:
            account.changed = now
            if any(cursors[name] != account.cursors.get(name) for name in folders.busiest):
                account.prompt = told or account.told
        account.cursors, account.surveyed, account.searched = (
            cursors,
            now,
            now if thorough else account.searched,
        )
        account.snapshots = {name: it for name, it in account.snapshots.items() if name in cursors}

    def _cursors(self, folders: list[str], thorough: bool = False) -> dict[str, Cursor | None]:
        connection = self._selection.connection
        statuses = connection.statuses(folders, status_items(connection))
        cursors: dict[str, Cursor | None] = dict.fromkeys(folders)
        for name in cursors.keys() & statuses.keys():
            cursor, old = Cursor.of(statuses[name]), self._account.cursors.get(name)
            if old and old._replace(marks=0) == cursor and not (thorough or name in self._list().busiest):
                cursors[name] = old
                continue
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if cursor.messages and not cursor.modseq:
                    self._selection.open(name)
                    cursor = cursor._replace(marks=marks(connection))
                cursors[name] = cursor
        return cursors

    def _untouched(self, copy: Copy, unless: Flag) -> Flag:
        """Select a copy's folder for writing, and return its flags."""
        validity, uid = numbers(copy)
        valid = self._selection.select(copy.folder, writable=True) == validity
        flags = flags_by_uid(self._selection.connection, [uid] * valid).get(uid)
        if flags is None or flags & unless:
            raise FileNotFoundError(errno.ENOENT, "the message has gone, or was touched")
        return flags

    def _verified_copy(self, copy: Copy, folder: str, unless: Flag, copied: Copy | None) -> Copy:
        """A copy in `folder` that equals this one. Unless an earlier try has `copied` it, it is made now."""
        connection, original = self._selection.connection, self._fingerprint(copy)
        if original is None:
            raise FileNotFoundError(errno.ENOENT, "the message has gone")
        candidates = [copied] if copied else []
        if not copied:
            first = connection.statuses([folder], "UIDNEXT").get(folder, {}).get("UIDNEXT", 1)
            self._untouched(copy, unless)
            connection.copy(numbers(copy)[1], folder)
            validity = self._selection.select(folder)
            arrived = flags_by_uid(
                connection, [it for it in connection.search(f"UID {first}:*") if it >= first]
            )
            candidates = [Copy(folder, copy_id(validity, uid), flags) for uid, flags in arrived.items()]
        for candidate in reversed(candidates):
            if self._fingerprint(candidate) == original:
                return candidate
        raise OSError(errno.EIO, "the copy cannot be verified, so the message is kept")

    def _fingerprint(self, copy: Copy) -> tuple[int, bytes] | None:
        """A message's size and its start. None if it has gone."""
        asked = f"(RFC822.SIZE BODY.PEEK[]<0.{PREFETCH_BYTES}>)"
        for by_uid in self._selection.in_folders([copy]):
            for _, items in fetch_each(self._selection.connection, list(by_uid), asked, b"RFC822.SIZE"):
                if raw := body_in(items):
                    return items[b"RFC822.SIZE"], raw
        return None


def _identities(cursors: dict[str, Cursor | None]) -> dict[str, int | None]:
    return {name: cursor and cursor.validity for name, cursor in cursors.items()}
