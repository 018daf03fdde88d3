"""File events, gathered as hints of where to look. Nothing depends on all of them arriving.

This uses watchdog's inotify reader without its Observer. A recursive watch would cover whole home directories
and every tmp/, would hold events back for half a second to pair renames, and would not say which directories
it failed to watch. A mailbox that cannot be watched in full is polled, as all are where there is no inotify.
"""

import errno
import itertools
import logging
import os
import sys
import threading
import time
from collections.abc import Container
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from spamd.maildir.files import File, Key
from spamd.maildir.maildir import HOLDERS, Maildir, is_folder_name

if TYPE_CHECKING:
    from watchdog.observers.inotify_c import InotifyEvent, InotifyFD

log = logging.getLogger(__name__)

MOST_HINTS = 3000
"""Past this many waiting names, a mailbox is scanned instead. So memory stays flat."""
ARRIVAL_SECONDS = 0.25
"""Mere deliveries wait this long for company, since a transaction costs as much as eight of them."""


@dataclass
class Hints:
    files: list[File] = field(default_factory=list)
    created: set[Key] = field(default_factory=set)
    left: set[File] = field(default_factory=set)
    """Names that were deleted, or changed to another of `files`."""
    leaving: tuple[int, File] | None = None
    """The first half of a rename, after the cookie by which the second will be known."""
    scan: bool = False
    """A folder came or went, or there was too much to keep."""
    lost: bool = False
    ripe: float = 0.0
    """When they are to be taken, by the monotonic clock."""

    def add(self, file: File, event: "InotifyEvent") -> None:
        self.files.append(file)
        if event.is_delete:
            self.left.add(file)
        elif event.is_moved_from:
            self.leaving = event.cookie, file
        else:
            if self.leaving and self.leaving[0] == event.cookie:
                self.left.add(self.leaving[1])
            self.leaving = None
            self.left.discard(file)
            self.created.add(file.key)


class _Place(NamedTuple):
    user: str | None
    """None above the mailboxes."""
    folder: str = ""
    holder: str = ""
    callback: int = 0


class Events:
    def __init__(self, wake: threading.Event) -> None:
        self.lost = False
        """Events were dropped, and it is not known whose. The reader of this clears it."""
        self.tree_changed = False
        """A mailbox may have come or gone. The reader of this clears it."""
        self._wake = wake
        self._lock = threading.Lock()
        self._hints: dict[str, Hints] = {}
        self._places: dict[int, _Place] = {}
        self._inotify: InotifyFD | None = None
        self._callbacks = itertools.count()
        self._warned = False

    @property
    def died(self) -> bool:
        return self._inotify is not None and not self._inotify.is_alive()

    @property
    def waiting(self) -> bool:
        return bool(self._hints)

    def close(self) -> None:
        if self._inotify:
            self._inotify.stop()
            self._inotify.join()
        self._inotify = None
        self._places.clear()

    def watch_above(self, path: str) -> bool:
        """Watch a directory in which mailboxes may appear."""
        return self._watch(path + "/.", _Place(None))

    def watch(self, user: str, maildir: Maildir) -> bool:
        """Watch a mailbox's folders as they now are. False unless all could be."""
        done = []

        def watch(folder: str, holder: str = "") -> None:
            path = os.path.join(maildir.path, folder, holder or ".")
            done.append(self._watch(path, _Place(user, sys.intern(folder), holder)))

        for folder in maildir.folders(watch):
            for holder in HOLDERS:
                watch(folder, holder)
        return all(done)

    def take(self, busy: Container[str], now: float) -> dict[str, Hints]:
        """The hints that are ripe, for all users who are not `busy`."""
        with self._lock:
            ripe = [user for user, hints in self._hints.items() if hints.ripe <= now and user not in busy]
            return {user: self._hints.pop(user) for user in ripe}

    def on_event(self, event: "InotifyEvent") -> None:
        place = self._places.get(event.wd)
        name = os.fsdecode(event.name)
        if place is None or (name and bool(place.holder) == event.is_directory):
            return
        if place.user is None:
            self.tree_changed = True
        elif place.holder and name:
            self._hint(place.user, File(place.folder, place.holder, name), event)
        elif name in HOLDERS or is_folder_name(name):
            with self._lock:
                hints = self._hints.setdefault(place.user, Hints())
                hints.scan, hints.ripe = True, 0.0
        self._wake.set()

    def on_watch_deleted(self, wd: int) -> None:
        self._places.pop(wd, None)

    def on_queue_overflow(self) -> None:
        """The watches are renewed by the scan that follows `on_events_lost`."""

    def on_events_lost(self) -> None:
        self.lost = True
        self._wake.set()

    def _hint(self, user: str, file: File, event: "InotifyEvent") -> None:
        with self._lock:
            hints = self._hints.setdefault(user, Hints(ripe=time.monotonic() + ARRIVAL_SECONDS))
            if not (event.is_create or event.is_moved_to) or file.holder != "new":
                hints.ripe = 0.0
            if len(hints.files) >= MOST_HINTS:
                self._hints[user] = Hints(scan=True, lost=True)
            elif not hints.lost and not file.name.startswith("."):
                hints.add(file, event)

    def _watch(self, path: str, place: _Place) -> bool:
        if sys.platform != "linux":
            return False
        from watchdog.observers.inotify_c import CallbackId, InotifyFD, Mask
        from watchdog.observers.inotify_c import InotifyConstants as In

        mask = Mask(In.IN_CREATE | In.IN_MOVE | In.IN_DELETE | In.IN_ONLYDIR | In.IN_DONT_FOLLOW)
        if not place.holder:
            mask = Mask(mask | In.IN_MOVE_SELF | In.IN_DELETE_SELF)
        callback = CallbackId(next(self._callbacks))
        try:
            if not self._inotify:
                self._inotify = InotifyFD()
                self._inotify.start()
            descriptor = self._inotify.add_callback(os.fsencode(path), mask, self, callback)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EMFILE) and not self._warned:
                log.warning("%s, so some mailboxes are polled; `spamd doctor` gives the cure", error.strerror)
                self._warned = True
            return error.errno in (errno.ENOENT, errno.ENOTDIR)
        # A directory that is watched already keeps its descriptor, even under a new name.
        earlier, self._places[descriptor] = self._places.get(descriptor), place._replace(callback=callback)
        if earlier:
            self._inotify.remove_callbacks([(descriptor, CallbackId(earlier.callback))])
        # watchdog answers a directory that we may not read with -1.
        return descriptor >= 0
