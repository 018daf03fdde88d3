"""Reading many messages: in batches of a bounded size, and shared out among worker processes."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from spamd.filter.filter import Filter
from spamd.mail.message import Message
from spamd.terms.document import Document

_MOST_MESSAGES = 64
"""More take memory, and are no faster."""
_LARGE_BYTES = 128 * 1024


def ends_batch(message: Message, count: int) -> bool:
    """Whether no more should join the batch that this message has brought to `count`."""
    return count >= _MOST_MESSAGES or len(message.raw) > _LARGE_BYTES


def read_batches(messages: Iterable[Message], filter: Filter) -> Iterator[list[Document]]:
    """The documents, in order."""
    batch = []
    for message in messages:
        batch.append(message)
        if ends_batch(message, len(batch)):
            yield filter.read_all(batch)
            batch = []
    yield filter.read_all(batch)


_BATCH = 2 * _MOST_MESSAGES
LEARNERS_WORKERS = 4
"""The one process that learns keeps up with no more."""
_BATCHES_AHEAD = 32
"""For each worker. So memory does not grow with the number of messages."""


@contextmanager
def forked[Given, Made](
    make: Callable[[Sequence[Given]], list[Made]], given: Sequence[Given], most_workers: int = 64
) -> Iterator[Iterator[Made]]:
    """What `make` makes of each batch, in order. Enter this while no thread or database is open."""
    starts = range(0, len(given), _BATCH)
    work = partial(_of_batch, make, given)
    workers = min(os.process_cpu_count() or 1, most_workers, len(starts))
    if len(starts) < 3 or workers < 2:
        yield chain.from_iterable(map(work, starts))
        return
    # The daemon never forks, and is spared the memory of these.
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(workers, get_context("fork"), _enrol, (work,))
    ahead = _BATCHES_AHEAD * workers
    futures = deque(pool.submit(_do, start) for start in starts[:ahead])

    def in_order() -> Iterator[Made]:
        for start in starts[ahead:]:
            futures.append(pool.submit(_do, start))
            yield from futures.popleft().result()
        while futures:
            yield from futures.popleft().result()

    try:
        yield in_order()
    finally:
        pool.shutdown(cancel_futures=True)


def _of_batch[Given, Made](
    make: Callable[[Sequence[Given]], list[Made]], given: Sequence[Given], start: int
) -> list[Made]:
    return make(given[start : start + _BATCH])


_work: Callable[[int], list[Any]]
"""In a worker, which inherits it and is then sent only numbers."""


def _enrol(work: Callable[[int], list[Any]]) -> None:
    global _work
    _work = work
    os.nice(5)  # The process that learns cannot share out its work, so it goes first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _do(start: int) -> list[Any]:
    return _work(start)
