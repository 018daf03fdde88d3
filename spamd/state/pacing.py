"""Making background work give way to mail, with which it shares the interpreter."""

import threading
import time

_BUSY_SECONDS = 0.25
"""Mail counts as flowing for this long after a verdict."""
_SHARE = 1 / 3
"""The most of a core that one background thread takes while mail flows."""
_LONGEST_REST = 0.02


class Pace:
    def __init__(self) -> None:
        self._flowing_until = 0.0
        self._thread = threading.local()

    def note_mail(self) -> None:
        self._flowing_until = time.monotonic() + _BUSY_SECONDS

    def __call__(self) -> None:
        """Rest in proportion to what this thread has done since it last called, if mail is flowing."""
        if time.monotonic() > self._flowing_until:
            self._thread.mark = None
            return
        if (mark := getattr(self._thread, "mark", None)) is not None:
            time.sleep(min((time.thread_time() - mark) * (1 / _SHARE - 1), _LONGEST_REST))
        self._thread.mark = time.thread_time()
