"""When to look at each user's mailbox: when the server tells of a change, and otherwise by the clock.

The users with the latest mail have a seat: a share of the connections. With NOTIFY one connection covers all
of a user's folders. With IDLE one covers the Inbox and another Junk. Without either, and until IDLE has been
seen to work, a seated user is polled. Besides, all users take turns.
"""

import contextlib
import math
import selectors
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from spamd.imap.account import ACTIVE_SECONDS, Account
from spamd.imap.pool import Pool
from spamd.imap.push import Push

SEATED_SECONDS, UNSEATED_SECONDS = 60.0, 10.0
"""The least time between two turns of a user."""
TURN_SECONDS = 0.5
"""The least time between any two turns, since each may cost the server a login."""
POLL_SECONDS = 0.25
"""The least time between any two polls, unless `poll_seconds` is shorter."""
DORMANT_SECONDS = 1800.0
"""Where there are too few seats, a user who has had no mail for this long is not polled, but takes turns."""
PROMPT_SECONDS = 1.5
"""A server that takes longer than this to tell of a change is polled as well. Dovecot takes half a second."""
SETUP_SECONDS = 2.0
"""The least time between two tries to set up a user's push connections."""


@dataclass
class _Seat:
    wanted: list[str | None] = field(default_factory=list)
    """The folders to idle in, or None for NOTIFY."""
    pushes: dict[str | None, Push] = field(default_factory=dict)
    set_up: float = -math.inf


class Monitor:
    def __init__(self, pool: Pool, seats: int, look: Callable[[str], None]) -> None:
        """Up to `seats` connections are held. `look` is called with each user whose time has come."""
        self._pool, self._entry, self._look = pool, pool.logins.entry, look
        self._most = seats
        self._accounts: dict[str, Account] = {}
        self._seats: dict[str, _Seat] = {}
        self._lock = threading.Lock()
        self._selector = selectors.DefaultSelector()
        self._closed = False
        threading.Thread(target=self._run, name="imap", daemon=True).start()

    def follow(self, user: str, account: Account) -> None:
        """A look at this user is about to begin. This waits while push connections are set up."""
        with self._lock:
            self._accounts[user], account.looked = account, time.monotonic()
            seat = None if self._closed else self._seat(user)
            if not seat or time.monotonic() - seat.set_up < SETUP_SECONDS:
                return
            if not (missing := [folder for folder in seat.wanted if folder not in seat.pushes]):
                return
            seat.set_up = time.monotonic()
        # Without them the user is polled, and the look itself tells of an outage.
        with contextlib.suppress(OSError):
            for folder in missing:
                self._open(user, account, seat, folder)
        account.stale = True

    def stir(self, user: str) -> None:
        """Mail is on its way to this user, who is therefore due for a seat."""
        if account := self._accounts.get(user):
            account.changed = time.monotonic()

    def keep_only(self, users: Collection[str]) -> None:
        with self._lock:
            for user in self._accounts.keys() - users:
                self._unseat(user)
                del self._accounts[user]

    def close(self) -> None:
        self._closed = True
        self.keep_only(())

    def _wanted(self, user: str) -> list[str | None]:
        account = self._accounts[user]
        if "NOTIFY" in (account.offers or ()):
            return [None]
        return [*account.folders.busiest] if account.folders and "IDLE" in (account.offers or ()) else []

    def _seat(self, user: str) -> _Seat | None:
        """Give the user a seat, if need be from those whose last mail is older."""
        wanted = self._wanted(user)[: self._most]
        others = {name: len(seat.wanted) or 1 for name, seat in self._seats.items() if name != user}
        while sum(others.values()) + (len(wanted) or 1) > self._most:
            oldest = min([user, *others], key=lambda name: self._accounts[name].changed)
            self._unseat(oldest)
            if oldest == user:
                return None
            del others[oldest]
        seat = self._seats.setdefault(user, _Seat())
        if seat.wanted != wanted:
            seat.wanted, seat.set_up = wanted, -math.inf
            for folder in seat.pushes.keys() - wanted:
                self._drop(seat.pushes[folder])
        return seat

    def _unseat(self, user: str) -> None:
        for push in list(self._seats.get(user, _Seat()).pushes.values()):
            self._drop(push)
        self._seats.pop(user, None)

    def _open(self, user: str, account: Account, seat: _Seat, folder: str | None) -> None:
        connection = self._pool.take(user)
        try:
            if folder is not None:
                connection.idle(folder)
            elif not connection.notify():
                account.offers = (account.offers or frozenset()) - {"NOTIFY"}
                return self._pool.give_back(user, connection)
            with self._lock:
                if self._seats.get(user) is not seat or folder in seat.pushes or folder not in seat.wanted:
                    raise ConnectionAbortedError
                seat.pushes[folder] = push = Push(connection, user, folder)
                self._selector.register(connection.socket, selectors.EVENT_READ, push)
        except OSError:
            self._pool.give_back(user, connection, keep=False)
            raise

    def _drop(self, push: Push) -> None:
        del self._seats[push.user].pushes[push.folder]
        self._selector.unregister(push.connection.socket)
        self._pool.give_back(push.user, push.connection, keep=False)
        self._accounts[push.user].stale = True

    def _run(self) -> None:
        tick = min(POLL_SECONDS, self._entry.poll_seconds)
        next_poll = next_turn = 0.0
        while not self._closed:
            events = self._selector.select(max(0.0, next_poll - time.monotonic()))
            with self._lock:
                users = {key.data.user for key, _ in events if self._hear(key.data)}
                if (now := time.monotonic()) >= next_poll:
                    next_poll = now + tick
                    users.update(self._due(self._polled(), now))
                if now >= next_turn:
                    next_turn = now + TURN_SECONDS
                    users.update(self._due(self._turns(), now))
                    self._keep_alive()
            for user in users:
                self._look(user)
        self._selector.close()

    def _hear(self, push: Push) -> bool:
        """Whether it is a reason to look."""
        if self._seats.get(push.user, _Seat()).pushes.get(push.folder) is not push:
            return False
        try:
            if news := push.read():
                account = self._accounts[push.user]
                account.told = True
                if time.monotonic() - account.changed < PROMPT_SECONDS:
                    account.prompt = True  # A look came first, but only just.
            return news
        except OSError:
            self._drop(push)
            return False

    def _keep_alive(self) -> None:
        for push in [push for seat in self._seats.values() for push in seat.pushes.values()]:
            try:
                push.keep_alive(self._entry.timeout_seconds)
            except OSError:
                self._drop(push)

    def _polled(self) -> dict[str, float]:
        """Users whose Inbox or Junk could change unnoticed, and all who are active.

        Dovecot's NOTIFY does not tell of mail that another program has delivered into its files.
        """
        now, users = time.monotonic(), []
        dormant = now - DORMANT_SECONDS if len(self._accounts) > len(self._seats) else -math.inf
        for user, account in self._accounts.items():
            seat = self._seats.get(user)
            lacks_push = seat and seat.pushes.keys() != {*self._wanted(user)}
            heard = (
                seat and seat.pushes and (None in seat.pushes if account.prompt is None else account.prompt)
            )
            unheard = seat and not heard and account.changed >= dormant
            if lacks_push or unheard or account.changed > now - ACTIVE_SECONDS or not self._most:
                users.append(user)
        return dict.fromkeys(users, self._entry.poll_seconds)

    def _turns(self) -> dict[str, float]:
        return dict.fromkeys(self._accounts, UNSEATED_SECONDS) | dict.fromkeys(self._seats, SEATED_SECONDS)

    def _due(self, pauses: dict[str, float], now: float) -> list[str]:
        """The one user whose pause has been over for the longest, if any."""
        user = min(pauses, key=lambda name: self._accounts[name].looked + pauses[name], default=None)
        if user is None or self._accounts[user].looked + pauses[user] > now:
            return []
        self._accounts[user].looked = now
        return [user]
