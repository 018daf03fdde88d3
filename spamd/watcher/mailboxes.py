"""The mailboxes of one mail store: which there are, and opening one together with its records."""

import errno
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from spamd.feedback.policy import DAY
from spamd.mail.header import MAX_HEADER_BYTES
from spamd.mail.message import Message
from spamd.mail.mime import MAX_BODY_BYTES
from spamd.mail.printable import printable
from spamd.mailstore.roles import Role, Roles
from spamd.mailstore.store import TOUCHED, Copy, Mailbox, MailStore
from spamd.state.state import State
from spamd.store import mailboxes
from spamd.store.copies import Copies
from spamd.store.database import StoreError
from spamd.store.mailboxes import MailboxRow
from spamd.store.records import Records, drop_mailbox
from spamd.store.reports import reports
from spamd.terms.document import Document

log = logging.getLogger(__name__)

READ_BYTES = MAX_HEADER_BYTES + MAX_BODY_BYTES
"""No more of a message is ever read."""
MISSING_SECONDS = 30 * DAY
"""A mailbox that is back within this time of watching is the same mailbox."""
_LONGEST_TICK = 30.0
"""The clock is read every second. A longer gap means that the process was suspended."""

_roles = lru_cache(maxsize=1)(Roles)


class Clock:
    """Seconds of watching. Downtime, an outage or a jump of the calendar adds none."""

    def __init__(self) -> None:
        self.running = False
        self.now = 0.0
        self._ticked = time.monotonic()
        self._lock = threading.Lock()

    def tick(self) -> float:
        with self._lock:
            last, self._ticked = self._ticked, time.monotonic()
            self.now += min(self._ticked - last, _LONGEST_TICK) * self.running
            return self.now

    def catch_up(self, seconds: float) -> None:
        """Never be behind a time that an earlier run, or another daemon, has stored."""
        with self._lock:
            self.now = max(self.now, seconds)


class UnregisteredError(Exception):
    """The user has no rows: they are new, or were forgotten just now."""


@contextmanager
def skipping_unreadable() -> Iterator[None]:
    """One message that cannot be read holds up no other. An outage of the store ends the work in hand."""
    try:
        yield
    except ConnectionError, TimeoutError:
        raise
    except OSError:
        pass


@dataclass
class OpenMailbox:
    """One user's mail, with sole use of their records."""

    state: State
    store: MailStore
    user: str
    mail: Mailbox
    copies: Copies
    records: Records
    row: MailboxRow
    now: float
    spam_is_filed: dict[str, bool]
    """By delivery, for each of the store's users who has had some lately."""
    sighted: dict[Copy, Message] = field(default_factory=dict)
    """Small messages that have just been fetched whole, and so need not be again."""

    @property
    def files_spam(self) -> bool:
        settings = self.state.settings
        return settings.mode == "filter" and not _roles(settings.folders).is_tag_only(self.user)

    def role(self, copy: Copy) -> Role:
        return self.mail.role(copy.folder)

    def is_new(self, copy: Copy) -> bool:
        return self.role(copy) is Role.INBOX and not copy.flags & TOUCHED

    def message(self, copy: Copy) -> Message:
        if message := self.sighted.pop(copy, None):
            return message
        fetched = self.mail.fetch(copy, READ_BYTES)
        if fetched.opaque:
            raise OSError(errno.EBADMSG, "encrypted, or compressed in an unknown way")
        return Message(fetched.raw)

    def document(self, copy: Copy) -> Document:
        [document] = self.documents([self.message(copy)])
        if not document:
            raise OSError(errno.EBADMSG, "not readable as mail")
        return document

    def documents(
        self, messages: Sequence[Message], rest: Callable[[], None] = lambda: None
    ) -> Sequence[Document | None]:
        """None for one that is not readable as mail."""
        try:
            return self.state.filter.read_all(messages, rest)
        except StoreError:
            raise
        except Exception as error:
            if len(messages) > 1:
                return [self.documents([it], rest)[0] for it in messages]
            log.error("a message of %s cannot be read: %s", self.user, printable(repr(error), 200))
            return [None]


class StoreMailboxes:
    def __init__(self, state: State, store: MailStore) -> None:
        self.state = state
        self.store = store
        self.clock = Clock()
        self._spam_is_filed: dict[str, bool] = {}

    @contextmanager
    def open(self, user: str) -> Iterator[OpenMailbox]:
        database, roles = self.state.database, _roles(self.state.settings.folders)
        with mailboxes.locked(database, user), self.store.open(user, roles) as mail:
            if not (row := mailboxes.read_mailbox(database, user)):
                raise UnregisteredError(user)
            self.clock.catch_up(row.clock)
            row.clock = self.clock.tick()
            tables = Copies(database, user), Records(database, user)
            yield OpenMailbox(
                self.state, self.store, user, mail, *tables, row, row.clock, self._spam_is_filed
            )

    def set_clock(self) -> None:
        own = (report for report in reports(self.state.database) if report.template == self.store.name)
        self.clock.catch_up(max((report.clock for report in own), default=0.0))

    def register(self, users: Collection[str], since: float | None) -> dict[str, MailboxRow]:
        """The rows of all users that have one, after the new ones among `users` have been given theirs.

        `since` is when the daemon started, for the mailboxes that it finds at once.
        """
        database, name, found = self.state.database, self.store.name, since or time.time()
        known = mailboxes.all_mailboxes(database)
        votes = {user: known[user].spam_is_filed(self.clock.now) for user in users if user in known}
        self._spam_is_filed = {user: vote for user, vote in votes.items() if vote is not None}
        late = self.store.shared and (not since or any(row.found < since for row in known.values()))
        if new := {user: MailboxRow(found, (name,), late) for user in users if user not in known}:
            mailboxes.add_mailboxes(database, new)
        for user in (user for user in users if user in known and name not in known[user].stores):
            # After a change of the settings, the mail that is new to us is history, not a mass of drags.
            with mailboxes.editing(database, user) as row:
                row.stores += (name,)
                if not row.resync:
                    row.found, row.recorded, row.bootstrapped = found, False, 0
        return mailboxes.all_mailboxes(database)

    def note_missing(self, user: str) -> None:
        with mailboxes.editing(self.state.database, user) as row:
            row.missing = self.clock.now if row.missing is None else row.missing
        if self.clock.now - row.missing > MISSING_SECONDS:
            with self.state.database.transaction() as connection:
                drop_mailbox(connection, user)
