"""The connections of one `[[imap]]` entry, within its limit. Those not in use are kept for a while."""

import errno
import threading
import time

from spamd.imap.connection import Connection
from spamd.imap.logins import Logins

KEPT_SECONDS = 240.0
"""Routers forget a connection that is silent for much longer."""


class Pool:
    def __init__(self, logins: Logins) -> None:
        self.logins = logins
        self._free = logins.entry.connections
        self._kept: dict[str, tuple[float, Connection]] = {}
        """The least recently used comes first."""
        self._spent: list[Connection] = []
        self._taken: set[Connection] = set()
        self._changed = threading.Condition()
        self._closed = False

    def take(self, user: str, fresh: bool = False) -> Connection:
        """A connection that is logged in as this user. It must be given back."""
        with self._changed:
            if user not in self._kept:
                self.logins.check(user)
            if not self._changed.wait_for(
                lambda: self._free or self._kept or self._spent or self._closed,
                self.logins.entry.timeout_seconds,
            ):
                raise TimeoutError(errno.ETIMEDOUT, "all connections are in use")
            if self._closed:
                raise ConnectionAbortedError(errno.ECONNABORTED, "the daemon is stopping")
            if own := user in self._kept:
                old: Connection | None = self._kept.pop(user)[1]
            elif self._spent or not self._free:
                old = self._spent.pop() if self._spent else self._kept.pop(next(iter(self._kept)))[1]
            else:
                old, self._free = None, self._free - 1
        try:
            if old and own and old.is_sound and not fresh:
                connection = old
            else:
                if old:
                    old.close(wait=0.5)
                connection = self.logins.connect(user)
        except BaseException:
            self._release()
            raise
        with self._changed:
            self._taken.add(connection)
        return connection

    def give_back(self, user: str, connection: Connection, keep: bool = True) -> None:
        """It does not wait. One that is not kept counts until it is closed, within a second."""
        with self._changed:
            self._taken.discard(connection)
            if connection.closed or self._closed:
                connection.close()
                self._free += 1
            elif keep and user not in self._kept:
                self._kept[user] = time.monotonic(), connection
            else:
                self._spent.append(connection)
            self._changed.notify()

    def expire(self) -> None:
        with self._changed:
            old = [user for user, (since, _) in self._kept.items() if time.monotonic() - since > KEPT_SECONDS]
            self._spent += [self._kept.pop(user)[1] for user in old]
            while self._spent:
                self._spent.pop().close()
                self._release()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for connection in self._taken:
                connection.interrupt()
            self._spent += [connection for _, connection in self._kept.values()]
            self._kept.clear()
            self.expire()
            self._changed.notify_all()

    def _release(self) -> None:
        with self._changed:
            self._free += 1
            self._changed.notify()
