"""Jobs for a few threads. A job is a generator, and gives way at each yield; each key has one at a time."""

import heapq
import math
import threading
import time
from collections.abc import Callable, Iterator

Job = Iterator[None]


class Scheduler:
    def __init__(self, job: Callable[[str], Job], threads: int) -> None:
        """Background work takes at most half of the threads, so that there is always one for a drag."""
        self._job = job
        self._threads = [
            threading.Thread(target=self._work, name="watcher", daemon=True) for _ in range(threads)
        ]
        self._taking = threading.Lock()
        """One idle thread waits for work, and the others for this. So each job wakes few of them."""
        self._changed = threading.Condition()
        self._wanted: dict[str, tuple[float, bool]] = {}
        """When each key's next job is to begin, and whether in the background."""
        self._queues: tuple[list[tuple[float, str]], ...] = [], []
        """Heaps, for the foreground and the background. An item that is no longer `_wanted` is stale."""
        self._begun: dict[str, Job] = {}
        self._running: dict[str, bool] = {}
        """Whether each is in the background."""
        self._stopping = False

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self, seconds: float) -> None:
        """Take one more step of what waits in the foreground, so that the latest mail has its record."""
        deadline = time.monotonic() + seconds
        with self._changed:
            self._stopping = True
            self._changed.notify()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(0, deadline - time.monotonic()))

    def is_busy(self, key: str) -> bool:
        with self._changed:
            return key in self._running or key in self._begun or not self._wanted.get(key, (0, True))[1]

    def wake(self, key: str, delay: float = 0.0, background: bool = False) -> None:
        """Have a job begun for this key, after its present one. Of several calls the soonest counts."""
        with self._changed:
            when, was_background = self._wanted.get(key, (math.inf, True))
            wanted = min(when, time.monotonic() + delay), background and was_background
            if wanted != (when, was_background) and not self._stopping:
                self._wanted[key] = wanted
                heapq.heappush(self._queues[wanted[1]], (wanted[0], key))
                self._changed.notify()

    def _work(self) -> None:
        while taken := self._take():
            key, job, background = taken
            finished = next(job, True)
            with self._changed:
                del self._running[key]
                if not finished and not self._stopping:
                    # In the background one job is finished before the next begins, which saves memory.
                    self._begun[key] = job
                    heapq.heappush(self._queues[background], (0 if background else time.monotonic(), key))
                elif wanted := self._wanted.get(key):
                    heapq.heappush(self._queues[wanted[1]], (wanted[0], key))
                self._changed.notify()

    def _take(self) -> tuple[str, Job, bool] | None:
        with self._taking, self._changed:
            while True:
                room = not self._stopping and sum(self._running.values()) < len(self._threads) // 2
                kinds = (True, False) if room else (False,)
                now = math.inf if self._stopping else time.monotonic()
                for background in kinds:
                    queue = self._queues[background]
                    while queue and queue[0][0] <= now:
                        when, key = heapq.heappop(queue)
                        if key in self._running:
                            continue
                        if key not in self._begun and self._wanted.get(key) == (when, background):
                            del self._wanted[key]
                            self._begun[key] = self._job(key)
                        if key in self._begun:
                            self._running[key] = background
                            return key, self._begun.pop(key), background
                if self._stopping:
                    return None
                times = [self._queues[background][0][0] for background in kinds if self._queues[background]]
                self._changed.wait(min(times) - now if times else None)
