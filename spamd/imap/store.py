"""One `[[imap]]` entry as a mail store: an account, or a whole server."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Protocol

from spamd import troubles
from spamd.imap.account import Account
from spamd.imap.logins import Logins
from spamd.imap.mailbox import ImapMailbox
from spamd.imap.monitor import Monitor
from spamd.imap.pool import Pool
from spamd.imap.selection import Selection
from spamd.imap.users import ServerUsers
from spamd.mailstore.roles import Roles
from spamd.mailstore.store import MailStore, Subscriber
from spamd.settings.imap import Imap

ACCOUNT_CONNECTIONS = 3
MOST_THREADS = 8
_LATE_VERDICT_SECONDS = 5.0
"""Verdicts are stored in batches, some time after they were reached."""

_watched: dict[str, Pool] = {}
"""The watcher's pools, by name. The page, in the same process, shares their limit and their back-off."""


class UserSource(Protocol):
    """What the state knows of the users behind a master login."""

    def known(self) -> Collection[str]:
        """Those who have been watched before."""

    def judged(self, since: float) -> Mapping[str, int]:
        """How many messages each has had since a time, in any process."""

    def observe(self, expect: Callable[[str], None]) -> None:
        """Have this called with the user of each new verdict in this process."""


class ImapStore(MailStore):
    way = "imap"

    def __init__(
        self, entry: Imap, listed: Collection[str], source: UserSource | None = None, push: bool = True
    ) -> None:
        """`listed` are the users that the settings name. Without `push`, neither NOTIFY nor IDLE is used."""
        self.name, self.shared = entry.name, entry.is_master
        self.threads = min(MOST_THREADS, max(1, entry.connections // 4)) if self.shared else 1
        self._entry, self._listed, self._source, self._push = entry, listed, source, push
        self._logins = Logins(entry)
        self._pool = Pool(self._logins)
        self._accounts: dict[str, Account] = {}
        self._users: ServerUsers | None = None
        self._since = 0.0
        self._subscriber: Subscriber | None = None
        self._monitor: Monitor | None = None

    def users(self) -> list[str]:
        if not self._source:
            return list(self._listed)
        if not self._users:
            self._users = ServerUsers(self._pool, self._listed, self._source.known())
            self._follow_verdicts()
        users = self._users.find()
        if self._monitor:
            self._monitor.keep_only(set(users))
        return users

    @contextlib.contextmanager
    def open(self, user: str, roles: Roles) -> Iterator[ImapMailbox]:
        pool = self._pool if self._monitor else _watched.get(self.name, self._pool)
        with contextlib.closing(Selection(pool, user)) as selection:
            yield ImapMailbox(selection, self._account(user), roles)

    def subscribe(self, subscriber: Subscriber) -> None:
        most = self._entry.connections if self.shared else min(self._entry.connections, ACCOUNT_CONNECTIONS)
        self._subscriber = subscriber
        self._monitor = Monitor(self._pool, most - self.threads, subscriber.changed)
        _watched[self.name] = self._pool
        if self._source:
            self._source.observe(self.expect)

    def watch(self, user: str) -> bool:
        if self._monitor:
            self._monitor.follow(user, self._account(user))
        return True

    def expect(self, user: str) -> None:
        """Mail for this user has just been judged. It may be called from any thread, and does not wait."""
        if self._users and self._monitor:
            self._users.note({user: 1})
            self._monitor.stir(user)

    def check(self) -> None:
        self._pool.expire()
        troubles.report(f"imap {self.name}", self._trouble())
        if self._users and self._subscriber:
            self._users.check_server()
            self._follow_verdicts()
            if self._users.are_due:
                self._subscriber.users_changed()

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()
            _watched.pop(self.name, None)
            troubles.report(f"imap {self.name}", "")
        self._pool.close()

    def _account(self, user: str) -> Account:
        return self._accounts.get(user) or self._accounts.setdefault(
            user, Account(offers=None if self._push else frozenset())
        )

    def _follow_verdicts(self) -> None:
        """Those of other processes and hosts, and at first all that are stored."""
        now = time.time()
        judged = self._source.judged(self._since) if self._source else {}
        if self._users:
            self._users.note(judged)
        for user in judged if self._since else ():
            self.expect(user)
        self._since = now - _LATE_VERDICT_SECONDS

    def _trouble(self) -> str:
        pauses = self._logins.pauses.copy()
        if pause := pauses.get(None):
            # For a server, `check` has the watcher say so.
            return "" if self.shared else f"{self.name} cannot be watched: {pause.reason}."
        # A stranger's refusal says nothing, unless nobody else has been let in.
        ours = self._listed if self._logins.accepted else [*self._listed, *pauses]
        failing = sorted({user for user in ours if user in pauses and user})
        if not failing:
            return ""
        whom = f" for {failing[0]}" + f" and {len(failing) - 1:,} more" * (len(failing) > 1)
        return f"{self.name} cannot be watched{whom * self.shared}: {pauses[failing[0]].reason}."
