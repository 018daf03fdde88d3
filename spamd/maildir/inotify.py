"""All that we use of watchdog: its inotify reader, which is not public, without its Observer.

The Observer would watch whole home directories and every tmp/, would hold events back for half a second to
pair renames, and would not say which directories it failed to watch.
"""

import errno
import itertools
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from watchdog.observers.inotify_c import InotifyEvent as Event
    from watchdog.observers.inotify_c import InotifyFD

__all__ = ["Event", "Inotify"]


class Inotify[Tag]:
    def __init__(self, handle: Callable[[Tag, Event], None], lost: Callable[[], None]) -> None:
        self._handle = handle
        self.on_events_lost = lost
        self._reader: InotifyFD | None = None
        self._watches: dict[int, tuple[Tag, int]] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    @property
    def died(self) -> bool:
        """An exception in a handler ends the reader's thread."""
        return (reader := self._reader) is not None and not reader.is_alive()

    def watch(self, path: str, tag: Tag, itself: bool) -> None:
        """Handle the names that come and go in a directory, and with `itself` its own move or deletion."""
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, "there is no inotify")
        from watchdog.observers.inotify_c import CallbackId, InotifyFD, Mask
        from watchdog.observers.inotify_c import InotifyConstants as In

        mask = In.IN_CREATE | In.IN_MOVE | In.IN_DELETE | In.IN_ONLYDIR | In.IN_DONT_FOLLOW
        mask |= (In.IN_MOVE_SELF | In.IN_DELETE_SELF) * itself
        with self._lock:
            if not self._reader:
                reader = InotifyFD()
                reader.start()
                self._reader = reader
            number = next(self._numbers)
            descriptor = self._reader.add_callback(os.fsencode(path), Mask(mask), self, CallbackId(number))
            # A directory that is watched already keeps its descriptor, even under a new name.
            earlier, self._watches[descriptor] = self._watches.get(descriptor), (tag, number)
            if earlier:
                self._reader.remove_callbacks([(descriptor, CallbackId(earlier[1]))])
        if descriptor < 0:  # watchdog's answer for a directory that we may not read.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    def close(self) -> None:
        with self._lock:
            if self._reader:
                self._reader.stop()
                self._reader.join()
            self._reader, self._watches = None, {}

    def on_event(self, event: Event) -> None:
        if watch := self._watches.get(event.wd):
            self._handle(watch[0], event)

    def on_watch_deleted(self, wd: int) -> None:
        self._watches.pop(wd, None)

    def on_queue_overflow(self) -> None:
        """`on_events_lost` follows."""
