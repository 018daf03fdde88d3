"""One look at every mailbox: its folders, and the newest few messages of its Inbox and Junk."""

import contextlib
import heapq
import os
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from spamd.mail.digests import IDENTITY_BYTES
from spamd.mail.identity import delivery
from spamd.mail.message import Message
from spamd.maildir.maildir import HOLDERS, Maildir
from spamd.maildir.mounts import remote_devices
from spamd.maildir.tree import open_mailbox
from spamd.mailstore.mailboxes import Mailboxes
from spamd.mailstore.roles import Role, Roles, levels
from spamd.mailstore.store import Flag

_SAMPLE = 20
_FILING_SECONDS = 10
"""Tagged spam that is younger than this may be about to be filed."""


@dataclass
class Survey:
    users: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The reason, by user."""
    linked: set[str] = field(default_factory=set)
    no_inbox: set[str] = field(default_factory=set)
    no_junk: set[str] = field(default_factory=set)
    unknown_names: Counter[str] = field(default_factory=Counter)
    """Of the folders with no role, in the mailboxes that have no Junk."""
    opaque: set[str] = field(default_factory=set)
    remote: set[str] = field(default_factory=set)
    """Types of file system."""
    watches: int = 0
    unfiled: dict[str, list[bytes]] = field(default_factory=dict)
    """The deliveries that are tagged as spam and lie unread in the Inbox, by user."""


def survey(mailboxes: Mailboxes, users: Iterable[str], roles: Roles, filing: bool) -> Survey:
    """`filing` says whether a watcher is at work."""
    found, remote = Survey(), remote_devices()
    for user in users:
        found.users.append(user)
        try:
            with open_mailbox(mailboxes, user) as maildir:
                if kind := remote.get(os.fstat(maildir.descriptor).st_dev):
                    found.remote.add(kind)
                _look(found, user, maildir, roles, _FILING_SECONDS * filing)
        except NotADirectoryError:
            found.linked.add(user)
        except OSError as error:
            found.unreadable[user] = str(error.strerror)
    return found


def _look(found: Survey, user: str, maildir: Maildir, roles: Roles, patience: float) -> None:
    others: list[str] = []
    folders = maildir.folders(others.append)
    found.watches += len(others) + len(HOLDERS) * len(folders)
    if None in folders.values():
        found.unreadable[user] = "Permission denied"
        return
    if Role.INBOX not in map(roles.of, folders):
        found.no_inbox.add(user)
    elif Role.JUNK not in map(roles.of, folders) and not roles.is_tag_only(user):
        found.no_junk.add(user)
        found.unknown_names.update("/".join(levels(path)) for path in folders if roles.of(path) is Role.OTHER)
    for folder in (path for path in folders if roles.of(path) in (Role.INBOX, Role.JUNK)):
        for file in heapq.nlargest(_SAMPLE, maildir.files(folder).values(), key=lambda file: file.id):
            with contextlib.suppress(FileNotFoundError):
                stored = maildir.fetch(file, IDENTITY_BYTES)
                message = Message(stored.raw)
                if stored.opaque:
                    found.opaque.add(user)
                elif roles.of(folder) is Role.INBOX and not file.flags & (Flag.SEEN | Flag.DELETED):
                    tagged = message.header("x-spam-flag").strip().upper() == "YES"
                    if tagged and time.time() - stored.received >= patience:
                        found.unfiled.setdefault(user, []).append(delivery(message))
