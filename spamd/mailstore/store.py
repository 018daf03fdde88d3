"""The mail store interface: all that the watcher knows of Maildir or IMAP.

Every failure is an OSError whose `strerror` is fit to show. FileNotFoundError means that a message, folder or
mailbox is not there, and PermissionError that it is closed to us. ConnectionError and TimeoutError end the
work in hand, which is tried again later. Calls may block. A user's mailbox is open in one thread at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from enum import IntFlag
from typing import NamedTuple, Protocol

from spamd.mailstore.roles import Role, Roles

Key = tuple[str, str]
"""A folder, and an id in it."""


class Flag(IntFlag):
    """The flags and keywords that matter here. The numbers are stored."""

    NONE = 0
    SEEN = 1
    ANSWERED = 2
    FLAGGED = 4
    FORWARDED = 8
    DELETED = 16
    JUNK = 32
    NOT_JUNK = 64


TOUCHED = Flag.SEEN | Flag.ANSWERED | Flag.FLAGGED | Flag.DELETED
"""A copy with none of these is new to its user."""

FLAGS = {
    "\\seen": Flag.SEEN,
    "\\answered": Flag.ANSWERED,
    "\\flagged": Flag.FLAGGED,
    "\\deleted": Flag.DELETED,
    "$forwarded": Flag.FORWARDED,
    **dict.fromkeys(("$junk", "junk"), Flag.JUNK),
    **dict.fromkeys(("$notjunk", "notjunk", "nonjunk"), Flag.NOT_JUNK),
}
"""By their names in IMAP, in lower case."""


class Copy(NamedTuple):
    """A message in one folder."""

    folder: str
    id: str
    """Lasts while the copy stays in its folder, even if that is renamed, and never names another message."""
    flags: Flag = Flag.NONE
    locator: str = ""
    """Whatever else the store needs to find it."""

    @property
    def key(self) -> Key:
        return self.folder, self.id


class Folder(NamedTuple):
    role: Role
    identity: str
    """The same after a rename: an inode, or UIDVALIDITY."""
    cursor: str
    """Differs once a copy or its flags have changed. If it is empty, the folder is listed at every scan."""


class Listing(NamedTuple):
    copies: Iterable[Copy]
    """In the order of their arrival."""
    gone: Collection[str] | None = None
    """The ids that went since the cursor; `copies` are then those that changed. None if `copies` are all."""
    missed: bool = False
    """A copy came and went since the cursor."""


class Notice(NamedTuple):
    """What events say of single copies, so that no folder need be listed."""

    copies: Mapping[Key, Copy | None]
    """As each now is; None if it is gone."""
    created: Collection[Key]
    identities: Mapping[str, str] | None
    """Of their folders. None if a folder has come or gone."""


class Fetched(NamedTuple):
    raw: bytes
    received: float
    """When the message was delivered: its file's mtime, or INTERNALDATE."""
    placed: float
    """When this copy was last moved or changed. The same as `received` if the store cannot tell."""
    opaque: bool = False
    """It is not mail that we can read: it is encrypted, for example."""
    synced: bool = False
    """A program has copied it here from a server."""
    gone: bool = False
    """The copy is no longer there, and this is from memory."""


class Mailbox(ABC):
    """One user's folders, while they are open."""

    @abstractmethod
    def folders(self) -> Mapping[str, Folder | None]:
        """None for one that is closed to us. Views of other folders, such as All Mail, are left out."""

    @abstractmethod
    def role(self, folder: str) -> Role:
        """This is called for each copy, so it must be quick. The folder may have gone."""

    @abstractmethod
    def junk(self, create: bool) -> str | None:
        """The folder into which spam is filed."""

    @abstractmethod
    def changes(self, folder: str, cursor: str) -> Listing:
        """What changed since the folder had this cursor. All copies will do, and must for an empty cursor."""

    @abstractmethod
    def latest(self, folder: str, most: int, seen: bool | None) -> list[tuple[float, Copy]]:
        """The newest undeleted copies that are read, unread or either, each after its time of receipt."""

    @abstractmethod
    def unchanged(self, copies: Collection[Copy]) -> set[Copy]:
        """Those that are still there, with the same flags."""

    @abstractmethod
    def fetch(self, copy: Copy, limit: int) -> Fetched:
        """The first `limit` bytes, whatever its flags are by now. It is not marked as read."""

    @abstractmethod
    def move(self, copy: Copy, folder: str, unless: Flag, copied: Copy | None = None) -> Copy | None:
        """The new copy, if its id is known. FileNotFoundError if it is gone, or has a flag of `unless`.

        `copied` is what an earlier attempt, which was cut short, has put into the folder.
        """

    @abstractmethod
    def append(self, folder: str, raw: bytes) -> None:
        """Store a new, unread message."""

    def prefetch(self, copies: Collection[Copy], limit: int) -> None:  # noqa: B027
        """These are about to be fetched, so a store may get them in one request."""

    def changed(self, folder: str) -> float:
        """When a copy last came, went or changed. 0 if the store cannot tell, and gives `Listing.missed`."""
        return 0.0

    def notice(self) -> Notice | None:
        """What has changed since the last call. None if it takes a scan to tell."""
        return None


class Subscriber(Protocol):
    """Whom a store tells of changes, from any thread. No call waits."""

    def changed(self, user: str, urgent: bool = True) -> None:
        """Something may have changed. A mere delivery is not `urgent`, and may wait for others."""

    def lost(self, user: str | None) -> None:
        """Changes may have gone unnoticed, as during a reconnect. None stands for all users."""

    def users_changed(self) -> None:
        """A mailbox may have come or gone."""


class MailStore(ABC):
    """A tree of Maildirs, an IMAP account or an IMAP server. Each has threads of its own in the watcher."""

    name: str
    """Shown in the status, so it holds no secret. Under a new name, a user's mail is taken as found there."""
    shared: bool
    """It holds the mailboxes of a site, and not one person's. Then no Junk folder is made for anyone."""
    way: str = "maildir"
    """The way in, for the verdicts on its mail."""
    threads: int = 1
    """How many mailboxes may be open at once."""

    @abstractmethod
    def users(self) -> list[str]:
        """Those who have a mailbox here. A user has one in one store only."""

    @abstractmethod
    def open(self, user: str, roles: Roles) -> AbstractContextManager[Mailbox]:
        """This is called for each step of work, so it must be quick. Commands call it without `subscribe`."""

    @abstractmethod
    def subscribe(self, subscriber: Subscriber) -> None:
        """Called once, before `watch`."""

    @abstractmethod
    def watch(self, user: str) -> bool:
        """Tell the subscriber of this user's changes from now on. If False, the mailbox is polled.

        It is called before each scan, while the mailbox is not open.
        """

    def check(self) -> None:  # noqa: B027
        """Called every second. An OSError says that the whole store is out of reach."""

    def close(self) -> None:  # noqa: B027
        """End all watching, and any call that is blocked."""
