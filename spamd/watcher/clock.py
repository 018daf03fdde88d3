"""Seconds of watching. Downtime, an outage or a jump of the calendar adds none."""

import time

_LONGEST_STEP = 30.0
"""The watcher reads the clock every second. A longer gap means that it was suspended."""


class Clock:
    def __init__(self) -> None:
        self.running = False
        self._seconds = 0.0
        self._read = time.monotonic()

    def now(self) -> float:
        last, self._read = self._read, time.monotonic()
        if self.running:
            self._seconds += min(self._read - last, _LONGEST_STEP)
        return self._seconds

    def catch_up(self, seconds: float) -> None:
        """Never be behind a time that an earlier run, or another daemon, has stored."""
        self._seconds = max(self._seconds, seconds)
