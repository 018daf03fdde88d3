"""Maildirs as a mail store. Events are only hints of where to look: nothing depends on all arriving."""

import contextlib
import errno
import heapq
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from spamd.mail.digests import IDENTITY_BYTES
from spamd.maildir.delivery import junk_folder, make_visible, store
from spamd.maildir.files import copy_at, holder_of, name_of
from spamd.maildir.hints import Hints, MessageCache
from spamd.maildir.inotify import Inotify
from spamd.maildir.maildir import ABSENT, HOLDERS, Maildir, identity_of, is_folder_name
from spamd.maildir.tree import find_users, open_mailbox, remote_devices, root_status
from spamd.mailstore.mailboxes import Mailboxes
from spamd.mailstore.roles import Role, Roles
from spamd.mailstore.store import Copy, Fetched, Flag, Key, Listing, Mailbox, MailStore, Notice, Subscriber
from spamd.settings.tables import Watching

if TYPE_CHECKING:
    from spamd.maildir.inotify import Event

log = logging.getLogger(__name__)

MOST_HINTS = 3000
"""Past this many waiting names, a mailbox is scanned instead. So memory stays flat."""

_MOST_HOLDING = 64
"""With more waiting names than this, it is no single drag, and nothing is read ahead."""

_Directory = tuple[str | None, str, str]
"""A user (None above the mailboxes), a folder, and a holder or ""."""


class MaildirMailbox(Maildir, Mailbox):
    def __init__(
        self, opened: Maildir, roles: Roles, take_hints: Callable[[], Hints], held: MessageCache
    ) -> None:
        """It takes over the descriptor of `opened`."""
        super().__init__(opened.descriptor, opened.path)
        self.roles, self._take_hints, self._held = roles, take_hints, held

    def role(self, folder: str) -> Role:
        return self.roles.of(folder)

    def junk(self, create: bool) -> str | None:
        if not create:
            return self.roles.junk_among(list(self.folders()))
        make_visible(self, folder := junk_folder(self, self.roles))
        return folder

    def changes(self, folder: str, cursor: str) -> Listing:
        before, files = self.changed(folder), self.files(folder)
        if self.changed(folder) != before:  # A listing can miss a file that is renamed meanwhile.
            files |= self.files(folder)
        return Listing(sorted(files.values()))  # Names begin with the time of delivery.

    def changed(self, folder: str) -> float:
        return max((status.st_ctime for status in self.holders(folder)), default=0.0)

    def latest(self, folder: str, most: int, seen: bool | None) -> list[tuple[float, Copy]]:
        dated = []
        for copy, entry in self.entries(folder):
            if Flag.DELETED not in copy.flags and seen in (None, Flag.SEEN in copy.flags):
                with contextlib.suppress(FileNotFoundError):
                    dated.append((entry.stat(follow_symlinks=False).st_mtime, copy))
        return heapq.nlargest(most, dated)

    def unchanged(self, copies: Collection[Copy]) -> set[Copy]:
        held = (it for it in copies if it.flags == Flag.DELETED and self._held.get(self.path, it.key))
        return {*filter(self.has, copies), *held}

    def fetch(self, copy: Copy, limit: int) -> Fetched:
        try:
            fetched = super().fetch(copy, limit)
        except FileNotFoundError:
            if self.role(copy.folder) is Role.JUNK and (held := self._held.get(self.path, copy.key)):
                return held._replace(gone=True)
            raise
        if self.role(copy.folder) is Role.INBOX and len(fetched.raw) < min(limit, IDENTITY_BYTES):
            self._held.add(self.path, copy.key, fetched)
        return fetched

    def append(self, folder: str, raw: bytes) -> None:
        store(self, folder, [raw])

    def notice(self) -> Notice | None:
        """A folder may be vast, so it is listed only for a file that may have a name we have not heard."""
        hints = self._take_hints()
        named: dict[Key, dict[Copy, None]] = {}
        for copy in hints.names:
            named.setdefault(copy.key, {})[copy] = None
        found = {key: next(filter(self.has, reversed(names)), None) for key, names in named.items()}
        sought = [key for key, names in named.items() if not found[key] and not hints.left.issuperset(names)]
        for folder in {folder for folder, _ in sought}:
            ids = {id for within, id in sought if within == folder}
            found |= {copy.key: copy for copy in self.files(folder, ids).values()}
        gone = [key for key, file in found.items() if not file]
        for key, file in found.items():
            if file:
                found[key] = copy_at(file.folder, holder_of(file), name_of(file), self.keywords)
            elif key in hints.created and self.role(key[0]) is Role.JUNK and self._is_held(key, gone):
                found[key] = next(iter(named[key]))._replace(flags=Flag.DELETED)
        identities = {folder: identity_of(self.holders(folder)) for folder in {folder for folder, _ in named}}
        return Notice(found, hints.created, None if hints.scan else identities)

    def _is_held(self, junked: Key, gone: list[Key]) -> bool:
        """What came and went in Junk is the file that left the Inbox with its name, or as the only one."""
        left = [
            key for key in gone if self.role(key[0]) is Role.INBOX and (key[1] == junked[1] or len(gone) == 2)
        ]
        if left and (source := self._held.get(self.path, left[0])):
            self._held.add(self.path, junked, source)
        return self._held.get(self.path, junked) is not None


class MaildirStore(MailStore):
    threads = 4

    def __init__(self, mailboxes: Mailboxes, watching: Callable[[], Watching]) -> None:
        self.name, self.shared = mailboxes.template, mailboxes.is_tree
        self._mailboxes, self._watching = mailboxes, watching
        self._subscriber: Subscriber | None = None
        self._inotify = Inotify(self._on_event, self._lose)
        self._hints: dict[str, Hints] = {}
        self._held = MessageCache()
        self._roles = Maildir.roles
        self._lock = threading.Lock()
        self._remote: dict[int, str] = {}
        self._root: tuple[int, int] | None = None
        self._inodes: dict[str, int] = {}
        self._next_poll: float | None = None
        """When to look for new mailboxes, where no event would tell of them."""
        self._warned = False

    def users(self) -> list[str]:
        self._remote, watched = remote_devices(), [True]
        users = find_users(self._mailboxes, lambda path: watched.append(self._watch(path, (None, "", ""))))
        self._next_poll = None if all(watched) else time.monotonic() + self._watching().pause(len(users))
        for user in self._inodes.keys() & users:
            with contextlib.suppress(OSError), open_mailbox(self._mailboxes, user) as maildir:
                if os.fstat(maildir.descriptor).st_ino != self._inodes[user]:
                    self._lose(user)
        return users

    @contextlib.contextmanager
    def open(self, user: str, roles: Roles) -> Iterator[Mailbox]:
        opened, self._roles = open_mailbox(self._mailboxes, user), roles
        with MaildirMailbox(opened, roles, lambda: self._take_hints(user), self._held) as mailbox:
            yield mailbox

    def subscribe(self, subscriber: Subscriber) -> None:
        self._subscriber = subscriber

    def watch(self, user: str) -> bool:
        watched = []

        def watch(folder: str, holder: str = "") -> None:
            watched.append(
                self._watch(os.path.join(maildir.path, folder), (user, sys.intern(folder), holder))
            )

        with open_mailbox(self._mailboxes, user) as maildir:
            self._inodes[user] = os.fstat(maildir.descriptor).st_ino
            for folder in maildir.folders(watch):
                for holder in HOLDERS:
                    watch(folder, holder)
        return all(watched)

    def check(self) -> None:
        """No event tells of a root that was replaced."""
        status = root_status(self._mailboxes)
        was, self._root = self._root, (status.st_dev, status.st_ino)
        if was not in (None, self._root) or self._inotify.died:
            self._inotify.close()
            self._lose()
        if self._subscriber and self._next_poll and time.monotonic() > self._next_poll:
            self._next_poll = None
            self._subscriber.users_changed()

    def close(self) -> None:
        self._inotify.close()

    def _watch(self, path: str, directory: _Directory) -> bool:
        try:
            if not self._subscriber or self._watching().poll or os.stat(path).st_dev in self._remote:
                return False
            self._inotify.watch(os.path.join(path, directory[2] or "."), directory, itself=not directory[2])
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EMFILE) and not self._warned:
                log.warning("%s, so some mailboxes are polled; `spamd doctor` gives the cure", error.strerror)
                self._warned = True
            return isinstance(error, ABSENT)
        return True

    def _on_event(self, directory: _Directory, event: Event) -> None:
        (user, folder, holder), name = directory, os.fsdecode(event.name)
        if not self._subscriber or (name and bool(holder) == event.is_directory):
            return
        if user is None:
            self._subscriber.users_changed()
            return
        with self._lock:
            hints = self._hints.setdefault(user, Hints())
            if not (holder and name):
                hints.scan |= name in HOLDERS or is_folder_name(name)
            elif len(hints.names) >= MOST_HINTS:
                del self._hints[user]
                self._lose(user)
            elif not name.startswith("."):
                copy, known = copy_at(folder, holder, name), len(hints.created)
                renamed = hints.leaving is not None and hints.leaving[1].key == copy.key
                hints.add(copy, event)
                if len(hints.created) > known and not renamed and self._roles.of(folder) is Role.JUNK:
                    hints.to_hold.append(copy)
            hints.urgent |= holder != "new" or not (event.is_create or event.is_moved_to)
        while hints.urgent and hints.to_hold and len(hints.names) <= _MOST_HOLDING:
            self._hold(user, hints.to_hold.pop())
        self._subscriber.changed(user, hints.urgent)

    def _hold(self, user: str, copy: Copy) -> None:
        """Read what is dragged to Junk at once: some clients delete it within milliseconds."""
        with contextlib.suppress(OSError), open_mailbox(self._mailboxes, user) as maildir:
            self._held.add(maildir.path, copy.key, maildir.read(copy, IDENTITY_BYTES))

    def _take_hints(self, user: str) -> Hints:
        with self._lock:
            return self._hints.pop(user, None) or Hints()

    def _lose(self, user: str | None = None) -> None:
        if self._subscriber:
            self._subscriber.lost(user)
