"""Batching what comes to an event loop at about the same time, since a batch costs less for each item.

Nothing waits for a timer: the loop only serves the sockets that are ready, a few times over.
"""

import asyncio
from asyncio import Future
from collections.abc import Awaitable, Callable, Sequence

_TURNS = 12
"""For how many turns of the loop an item waits for others to join its batch."""
_MOST_ITEMS = 16
"""A larger batch gains little, and delays its first item."""
_PROBING = 16
"""One batch in this many waits for a full batch. The others wait only for the usual number of items."""


class Batcher[Given, Made]:
    def __init__(self, make: Callable[[Sequence[Given]], Awaitable[list[Made]]]) -> None:
        """`make` gives a result for each item. If it fails on a batch, it is given each item alone."""
        self._make = make
        self._waiting: dict[Future[Made], Given] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._batches = 0
        self._usual = 1

    def add(self, item: Given) -> Future[Made]:
        loop = asyncio.get_running_loop()
        result: Future[Made] = loop.create_future()
        self._waiting[result] = item
        if len(self._waiting) >= (self._usual if self._batches % _PROBING else _MOST_ITEMS):
            self._close_batch()
        elif len(self._waiting) == 1:
            loop.call_soon(self._wait, loop, self._batches, _TURNS)
        return result

    def _wait(self, loop: asyncio.AbstractEventLoop, number: int, turns: int) -> None:
        if number != self._batches:
            return
        if turns:
            loop.call_soon(self._wait, loop, number, turns - 1)
        else:
            self._close_batch()

    def _close_batch(self) -> None:
        batch, self._waiting = self._waiting, {}
        if not self._batches % _PROBING:
            self._usual = max(len(batch), self._usual - 1)
        self._batches += 1
        self._running.add(task := asyncio.create_task(self._settle(batch)))
        task.add_done_callback(self._running.discard)

    async def _settle(self, batch: dict[Future[Made], Given]) -> None:
        try:
            made = await self._make(list(batch.values()))
        except Exception as error:
            for result, item in batch.items():
                if len(batch) > 1:
                    await self._settle({result: item})
                elif not result.cancelled():
                    result.set_exception(error)
        else:
            for result, value in zip(batch, made, strict=True):
                if not result.cancelled():
                    result.set_result(value)
