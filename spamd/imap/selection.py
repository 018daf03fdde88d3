"""A user's connection while their mailbox is open, and the folder that is selected on it."""

import contextlib
import errno
from collections.abc import Iterable, Iterator

from spamd.imap.connection import Connection
from spamd.imap.pool import Pool
from spamd.mailstore.store import Copy


class Selection:
    def __init__(self, pool: Pool, user: str) -> None:
        self._pool, self._user = pool, user
        self._taken: Connection | None = None
        self._opened: dict[str, int] = {}

    @property
    def connection(self) -> Connection:
        """It is taken at first need, so that work on the records alone needs no login."""
        if not self._taken or self._taken.closed:
            self.close()
            self._taken = self._pool.take(self._user)
        return self._taken

    def close(self) -> None:
        if self._taken:
            self._pool.give_back(self._user, self._taken)
        self._taken, self._opened = None, {}

    def open(self, folder: str, writable: bool = False) -> dict[str, int]:
        """Select a folder anew, and so see it as it is now."""
        connection, self._opened = self.connection, {}
        try:
            self._opened = connection.select(folder, writable)
        except PermissionError:
            # Servers refuse in the same words whether a folder is closed or gone.
            if any(listed.name == folder for listed in connection.folders()):
                raise
            raise FileNotFoundError(errno.ENOENT, "the folder has gone") from None
        return self._opened

    def select(self, folder: str, writable: bool = False) -> int:
        """Returns the folder's UIDVALIDITY."""
        if writable or self.connection.selected != folder or not self._opened:
            self.open(folder, writable)
        return self._opened.get("UIDVALIDITY", 0)

    def in_folders(self, copies: Iterable[Copy]) -> Iterator[dict[int, Copy]]:
        """The copies in each folder by UID, while that is selected; less those whose UIDs are void."""
        folders: dict[str, list[Copy]] = {}
        for copy in copies:
            folders.setdefault(copy.folder, []).append(copy)
        for folder, inside in folders.items():
            by_uid = {}
            with contextlib.suppress(FileNotFoundError):
                validity = self.select(folder)
                by_uid = {numbers(copy)[1]: copy for copy in inside if numbers(copy)[0] == validity}
            if by_uid:
                yield by_uid


def numbers(copy: Copy) -> tuple[int, int]:
    """UIDVALIDITY and UID. The id of another store's copy has none that is valid."""
    validity, _, uid = copy.id.partition(".")
    return (int(validity), int(uid)) if validity.isdigit() and uid.isdigit() else (-1, 0)
