"""What the watcher's parts share, and a visit: sole use of one user's records, with their mailbox open."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.maildir.files import File
from spamd.maildir.maildir import Maildir
from spamd.maildir.tree import open_mailbox
from spamd.mailstore.roles import Role, Roles
from spamd.state.state import State
from spamd.store.ledger import Ledger, Mailbox, Transaction
from spamd.terms.document import Document
from spamd.watcher.clock import Clock

log = logging.getLogger(__name__)

_roles = lru_cache(maxsize=1)(Roles)


class UnregisteredError(Exception):
    """The user has no rows: they are new, or were forgotten just now."""


@dataclass
class Visit:
    state: State
    user: str
    maildir: Maildir
    ledger: Ledger
    mailbox: Mailbox
    roles: Roles
    now: float

    @property
    def files_spam(self) -> bool:
        return self.state.settings.mode == "filter" and not self.roles.is_tag_only(self.user)

    def role(self, file: File) -> Role:
        return self.roles.of(file.folder)

    def is_new(self, file: File) -> bool:
        """Unread and untouched in the Inbox."""
        return self.role(file) is Role.INBOX and not (file.read or file.marked or file.deleted)

    def document(self, file: File) -> Document:
        """Whatever keeps this one message from being read is an OSError, so that it holds up no other."""
        stored = self.maildir.read(file)
        if stored.opaque:
            raise OSError(errno.EBADMSG, "encrypted, or compressed in an unknown way")
        try:
            return self.state.filter.read(Message(stored.raw))
        except Exception as error:
            log.error("a message of %s cannot be read: %s", self.user, printable(repr(error), 200))
            raise OSError(errno.EBADMSG, "not readable as mail") from error

    def saving(self) -> Transaction:
        self.mailbox.clock = self.now
        return self.ledger.saving(self.mailbox)


class Site:
    def __init__(self, state: State) -> None:
        self.state = state
        self.mailboxes = state.scanner.mailboxes
        self.clock = Clock()

    @property
    def roles(self) -> Roles:
        return _roles(self.state.settings.folders)

    @contextmanager
    def visit(self, user: str) -> Iterator[Visit]:
        ledger = Ledger(self.state.database, user)
        with open_mailbox(self.mailboxes, user) as maildir, ledger.locked():
            mailbox = ledger.mailbox()
            if mailbox is None:
                raise UnregisteredError(user)
            self.clock.catch_up(mailbox.clock)
            yield Visit(self.state, user, maildir, ledger, mailbox, self.roles, self.clock.now())
