"""The users behind a master login: those who are listed, and those whose mail has been judged.

Mail may be judged for an address that has no mailbox. So such a user counts only once a login has worked.
"""

import contextlib
import logging
import re
import time
from collections import Counter
from collections.abc import Collection, Mapping

from spamd.imap.pool import Pool

log = logging.getLogger(__name__)

STRANGER_SECONDS = 10.0
"""The pause in trying new users after one has been refused. Servers slow down a client that often fails."""
MOST_STRANGERS = 10_000
_PLAIN = re.compile(r"[\w.'&=#-]+(@[\w.-]+)?")
"""Anyone can make up a recipient, and a character such as * would change the meaning of the login."""


class ServerUsers:
    def __init__(self, pool: Pool, listed: Collection[str], known: Collection[str]) -> None:
        """The `known` users have been watched before."""
        self._pool, self._logins = pool, pool.logins
        self._listed, self._known = set(listed), set(known)
        self._users = self._listed | self._known
        self._strangers: Counter[str] = Counter()
        """With the number of their messages."""
        self._next_try = 0.0

    @property
    def are_due(self) -> bool:
        """Whether `find` has something to do."""
        return bool(self._gone() or (time.monotonic() > self._next_try and self._candidates()))

    def note(self, judged: Mapping[str, int]) -> None:
        """From any thread. It does no I/O."""
        for user, count in judged.items():
            if user not in self._users and _PLAIN.fullmatch(user) and len(self._strangers) < MOST_STRANGERS:
                self._strangers[user] += count

    def find(self) -> list[str]:
        for user in self._gone():
            log.warning(
                "%s no longer lets us log in as %s; the records are kept", self._logins.entry.url, user
            )
            self._users = self._users - {user}
        for user in self._candidates():
            if time.monotonic() < self._next_try or not self._try(user):
                break
        return sorted(self._users)

    def check_server(self) -> None:
        """Raises from the start of an outage until a login has worked again. Only this call tries one."""
        self._logins.check()
        if None in self._logins.pauses:
            # Each time as another user, in case the refusals were theirs after all.
            until = {user: pause.until for user, pause in self._logins.pauses.copy().items()}
            for user in sorted(self._users or self._candidates(), key=lambda it: until.get(it, 0))[:1]:
                self._try(user, fresh=True)
            self._logins.check()

    def _gone(self) -> list[str]:
        """Unlisted users who are refused while the password is right. Their accounts have been closed."""
        refused = [user for user, pause in self._logins.pauses.copy().items() if user and pause.is_lasting]
        return [
            it for it in refused if it in self._users and it not in self._listed and self._logins.accepted
        ]

    def _candidates(self) -> list[str]:
        strangers = self._strangers.copy()
        users = (strangers.keys() | self._known) - self._users
        pauses = self._logins.pauses.copy()
        ready = (user for user in users if not (user in pauses and pauses[user].in_force))
        return sorted(ready, key=lambda user: -strangers[user])

    def _try(self, user: str, fresh: bool = False) -> bool:
        proven = self._logins.accepted
        try:
            self._pool.give_back(user, self._pool.take(user, fresh))
        except OSError:
            self._next_try = time.monotonic() + STRANGER_SECONDS
            if (pause := self._logins.pauses.get(user)) and pause.is_lasting:
                self._strangers.pop(user, None)
                self._confirm(proven)
            return False
        self._strangers.pop(user, None)
        self._users = self._users | {user}
        self._known.add(user)
        return True

    def _confirm(self, user: str | None) -> None:
        """A login that works shows that the password is still right, so strangers never stop the rest."""
        if user and not self._logins.accepted:
            with contextlib.suppress(OSError):
                self._pool.give_back(user, self._pool.take(user, fresh=True))
