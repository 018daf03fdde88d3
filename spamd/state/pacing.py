"""Making background work give way to mail, with which it shares the interpreter."""

import threading
import time

_BUSY_SECONDS = 0.25
"""Mail counts as flowing for this long after a verdict. Its load is measured over as long."""
_FULL_LOAD = 0.9
"""While mail flows, a background thread takes what the other threads leave of this much of a core."""
_LEAST_SHARE = 1 / 3
"""However much they take, it gets this much, so that a flood cannot stop the learning."""
_LONGEST_REST = 0.02


class _Clocks(threading.local):
    """One thread's readings."""

    step: tuple[float, float] | None = None
    """The time, and its own CPU time, when its present step of work began."""
    window = (0.0, 0.0)
    """The time, and the other threads' CPU time, when `share` was last worked out."""
    share = _LEAST_SHARE


class Pace:
    def __init__(self) -> None:
        self._flowing_until = 0.0
        self._clocks = _Clocks()

    def note_mail(self) -> None:
        self._flowing_until = time.monotonic() + _BUSY_SECONDS

    def __call__(self) -> None:
        """Rest in proportion to what this thread has done since it last called, if mail is flowing."""
        clocks, now = self._clocks, time.monotonic()
        if now > self._flowing_until:
            clocks.step = None
            return
        own = time.thread_time()
        if (seconds := now - clocks.window[0]) > _BUSY_SECONDS:
            others = time.process_time() - own
            load = (others - clocks.window[1]) / seconds if seconds < 2 * _BUSY_SECONDS else 1
            clocks.window, clocks.share = (now, others), max(_FULL_LOAD - load, _LEAST_SHARE)
        # Waiting for the disk or the interpreter counts as rest.
        if clocks.step and (rest := (own - clocks.step[1]) / clocks.share - (now - clocks.step[0])) > 0:
            time.sleep(min(rest, _LONGEST_REST))
        clocks.step = time.monotonic(), own
