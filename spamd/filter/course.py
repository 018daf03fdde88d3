"""Lessons from sorted mail. Worker processes read the messages, and the lessons come back in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple, TypeVar

from spamd.filter.batches import read_batches
from spamd.filter.filter import Filter
from spamd.lesson import Kind, Lesson
from spamd.mail.paths import SmallFile, Source
from spamd.settings.root import Settings

_BATCH = 250
_MOST_WORKERS = 4
"""The one process that learns keeps up with no more."""

T = TypeVar("T")

Labelled = list[tuple[Source | SmallFile, bool]]
Made = Lesson | str
"""A message's lesson, or why it has none."""


class Course(NamedTuple):
    filter: Filter
    user: str
    messages: Labelled

    def make(self, start: int) -> list[Made]:
        made: list[Made] = []
        labels: deque[bool] = deque()

        def readable() -> Iterator[bytes]:
            for source, spam in self.messages[start : start + _BATCH]:
                try:
                    raws = source.read_each() if isinstance(source, SmallFile) else [source.read()]
                except OSError as error:
                    made.append(f"{source.name}: {error.strerror or error}")
                    continue
                for raw in raws:
                    if raw and not raw.isspace():
                        labels.append(spam)
                        yield raw
                    else:
                        made.append(f"{source.name}: it is empty")

        for documents in read_batches(readable(), self.filter.read_all):
            made += [
                self.filter.lesson(it, self.user, Kind.TRAINING, labels.popleft(), b"") for it in documents
            ]
        return made


def interleave(ham: Sequence[T], spam: Sequence[T]) -> list[tuple[T, bool]]:
    """Each class in its own order, spread evenly through the other."""
    placed = [
        ((n + 0.5) / len(sources), label, source)
        for label, sources in ((False, ham), (True, spam))
        for n, source in enumerate(sources)
    ]
    return [(source, label) for _, label, source in sorted(placed, key=lambda item: item[:2])]


@contextmanager
def making(settings: Settings, user: str, messages: Labelled) -> Iterator[Iterator[Made]]:
    """Lessons that have no keys yet. This forks, so enter it before the state is opened."""
    course = Course(Filter(settings), user, messages)
    starts = range(0, len(messages), _BATCH)
    workers = min(os.cpu_count() or 1, _MOST_WORKERS)
    if len(starts) < 3 or workers < 2:
        yield chain.from_iterable(map(course.make, starts))
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _enrol, (course,))
    # Only a few batches are made ahead, so that memory does not grow with the number of messages.
    ahead = 8 * workers
    futures: deque[Future[list[Made]]] = deque(pool.submit(_make, start) for start in starts[:ahead])

    def in_order() -> Iterator[Made]:
        for start in starts[ahead:]:
            futures.append(pool.submit(_make, start))
            yield from futures.popleft().result()
        while futures:
            yield from futures.popleft().result()

    try:
        yield in_order()
    finally:
        pool.shutdown(cancel_futures=True)


_course: Course


def _enrol(course: Course) -> None:
    global _course
    _course = course
    os.nice(5)  # The process that learns has the most to do, and cannot share it out.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _make(start: int) -> list[Made]:
    return _course.make(start)
