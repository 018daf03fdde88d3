"""The watcher's jobs: keeping up with one user, and going round all of them. They yield between steps."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator

from spamd.mail.printable import printable
from spamd.maildir.mounts import remote_devices
from spamd.maildir.tree import find_users, open_mailbox
from spamd.store.database import StoreError
from spamd.terms import channels
from spamd.watcher.events import Events, Hints
from spamd.watcher.history import teach_history, teach_sent
from spamd.watcher.reconcile import Reconciler
from spamd.watcher.roster import note_missing, register
from spamd.watcher.visit import Site, UnregisteredError

log = logging.getLogger(__name__)

Job = Iterator[None]


class Rounds:
    def __init__(self, site: Site, events: Events, since: float) -> None:
        self.site = site
        self.events = events
        self.reconciler = Reconciler(site)
        self.users: dict[str, int | None] = {}
        """The inode of each mailbox that we have begun to watch."""
        self.unwatched: set[str] = set()
        """Users whose mailboxes give no events, or not all."""
        self.unfinished: set[str] = set()
        """Users whose last job failed, or left something unread."""
        self.observed: set[str] = set()
        """Users of whose doings we have lost sight at no time since their last scan."""
        self.tree_watched = False
        self._since: float | None = since
        self._remote: dict[int, str] = {}
        self._troubles: dict[str, str] = {}

    @property
    def polls(self) -> bool:
        return bool(self.unwatched or self.unfinished or not self.tree_watched)

    def everyone(self) -> Job:
        """Compare every mailbox with its records."""
        self.users = dict.fromkeys(self.users)
        yield from self.newcomers()

    def newcomers(self) -> Job:
        """Find the mailboxes that are new or back; watch them, learn their history, and scan them."""
        site, watched = self.site, []
        self._remote = remote_devices()
        users = find_users(site.mailboxes, lambda path: watched.append(self._watch_above(path)))
        self.tree_watched = all(watched)
        known = register(site, users, self._since or time.time(), late=self._since is None)
        self._since = None
        inodes = {user: self._inode(user) for user in users}
        new = [user for user in users if self.users.get(user) != inodes[user]]
        self.users = {user: self.users.get(user) for user in users}
        for group in (self.unwatched, self.unfinished, self.observed):
            group.intersection_update(users)
        for user in new:
            with contextlib.suppress(OSError):
                self._watch(user)
            site.state.pace()
            yield
        untaught = [user for user in new if known[user].taught_terms != channels.VERSION]
        late = [user for user in untaught if known[user].late and not known[user].taught_terms]
        yield from teach_history(site, sorted(set(untaught) - set(late)), late=False)
        for user in new:
            if user in late:
                yield from teach_history(site, [user], late=True)
            self.users[user] = inodes[user]
            yield from self.keep_up(user, None, renew=False)
            site.state.pace()
            yield
        # An empty root is more likely an unmounted one.
        for user in known.keys() - users if users else ():
            note_missing(site, user)
            yield

    def polled(self) -> Job:
        if not self.tree_watched:
            yield from self.newcomers()
        for user in self.unwatched | self.unfinished:
            yield from self.keep_up(user, None)
            yield

    def keep_up(self, user: str, hints: Hints | None, renew: bool = True) -> Job:
        """Follow a user's hints, or without any scan their mailbox. If that fails, polling tries again."""
        watched = user in self.observed and not (hints and hints.lost)
        try:
            changes = self.reconciler.look(user, hints) if hints else None
            if changes and user not in self.unfinished:
                changes.watched = watched
                whole = yield from self.reconciler.apply(user, changes)
            else:
                if renew:
                    self._watch(user)
                whole = yield from self.reconciler.scan(user, watched)
                yield from teach_sent(self.site, user)
                self.observed.add(user)
        except Exception as error:
            self._failed(user, error)
        else:
            (self.unfinished.discard if whole else self.unfinished.add)(user)
            if self._troubles.pop(user, None):
                log.info("the mailbox of %s is watched again", user)
                self._find_again(user)

    def _failed(self, user: str, error: Exception) -> None:
        self.unfinished.add(user)
        self.observed.discard(user)
        if isinstance(error, StoreError):
            raise error
        reason = str(error.strerror) if isinstance(error, OSError) else printable(repr(error), 200)
        if isinstance(error, UnregisteredError):
            self._find_again(user)
        elif self._troubles.get(user) != reason:
            log.error(
                "cannot follow the mailbox of %s: %s; its records are kept. Try `spamd doctor`", user, reason
            )
            self._troubles[user] = reason
            self._find_again(user)

    def _find_again(self, user: str) -> None:
        self.users[user] = None
        self.events.tree_changed = True

    def _watch(self, user: str) -> None:
        self.unwatched.add(user)
        with open_mailbox(self.site.mailboxes, user) as maildir:
            if self._gives_events(maildir.descriptor) and self.events.watch(user, maildir):
                self.unwatched.discard(user)

    def _watch_above(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return self._gives_events(path) and self.events.watch_above(path)
        return False

    def _gives_events(self, directory: int | str) -> bool:
        return not self.site.state.settings.watching.poll and os.stat(directory).st_dev not in self._remote

    def _inode(self, user: str) -> int:
        with contextlib.suppress(OSError), open_mailbox(self.site.mailboxes, user) as maildir:
            return os.fstat(maildir.descriptor).st_ino
        return 0
