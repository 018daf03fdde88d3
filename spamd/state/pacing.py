"""Making background work give way to mail, with which it shares the interpreter."""

import threading
import time
from collections.abc import Callable

_BUSY_SECONDS = 0.25
"""Mail counts as flowing for this long after a verdict. Its load is measured over as long."""
_FULL_LOAD = 1.0
"""While mail flows, a background thread takes what the other threads leave of this much of a core."""
_LEAST_SHARE = 0.5
"""However much they take, it gets this much, so that a flood cannot stop the learning."""
_LONGEST_REST, _NAP = 0.02, 0.0005


class _Clocks(threading.local):
    """One thread's readings."""

    step: tuple[float, float] | None = None
    """The time, and its own CPU time, when its present step of work began."""
    window = (0.0, 0.0)
    """The time, and the other threads' CPU time, when `share` was last worked out."""
    share = _LEAST_SHARE
    owed = 0.0
    """The seconds of rest that it has not yet had cause to take."""


class Pace:
    def __init__(self) -> None:
        self.is_mail_in_flight: Callable[[], bool] = lambda: True
        self._flowing_until = 0.0
        self._clocks = _Clocks()

    def note_mail(self) -> None:
        self._flowing_until = time.monotonic() + _BUSY_SECONDS

    def __call__(self) -> None:
        """Rest while a message is in flight, but only in proportion to what this thread has done."""
        clocks, now = self._clocks, time.monotonic()
        if now > self._flowing_until:
            clocks.step = None
            return
        if not self.is_mail_in_flight():
            return
        own = time.thread_time()
        if (seconds := now - clocks.window[0]) > _BUSY_SECONDS:
            others = time.process_time() - own
            load = (others - clocks.window[1]) / seconds if seconds < 2 * _BUSY_SECONDS else 1
            clocks.window, clocks.share = (now, others), max(_FULL_LOAD - load, _LEAST_SHARE)
        # Waiting for the disk or the interpreter counts as rest.
        if clocks.step:
            rest = (own - clocks.step[1]) / clocks.share - (now - clocks.step[0])
            clocks.owed = min(max(clocks.owed + rest, 0.0), _LONGEST_REST)
        rested = now + clocks.owed
        while (now := time.monotonic()) < rested and self.is_mail_in_flight():
            time.sleep(min(rested - now, _NAP))
        clocks.step, clocks.owed = (now, own), rested - now
