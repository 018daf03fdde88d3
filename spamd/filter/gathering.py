"""Gathering what comes to an event loop at about the same time, since a batch costs less for each item.

Nothing waits for a timer: the loop only serves the sockets that are ready, a few times over.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

Given = TypeVar("Given")
Made = TypeVar("Made")

_TURNS = 12
"""The longest wait for company."""
_MOST_ITEMS = 16
"""More gain little, and the first would wait for them all."""
_PROBING = 16
"""One batch in so many waits for all that may come. The others wait only for as many as are usual."""


class Gathering(Generic[Given, Made]):
    def __init__(self, make: Callable[[Sequence[Given]], list[Made]]) -> None:
        """`make` gives a result for each item. If it fails on a batch, it is given each item alone."""
        self._make = make
        self._waiting: dict[Future[Made], Given] = {}
        self._batches = 0
        self._usual = 1

    def add(self, item: Given) -> "Future[Made]":
        import asyncio  # Slow to import, and most commands gather nothing.

        loop = asyncio.get_running_loop()
        result: Future[Made] = loop.create_future()
        self._waiting[result] = item
        if len(self._waiting) >= (self._usual if self._batches % _PROBING else _MOST_ITEMS):
            self._close_batch()
        elif len(self._waiting) == 1:
            loop.call_soon(self._wait, loop, self._batches, _TURNS)
        return result

    def _wait(self, loop: "AbstractEventLoop", number: int, turns: int) -> None:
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
        self._settle(batch)

    def _settle(self, batch: "dict[Future[Made], Given]") -> None:
        try:
            made = self._make(list(batch.values()))
        except Exception as error:
            for result, item in batch.items():
                if len(batch) > 1:
                    self._settle({result: item})
                elif not result.cancelled():
                    result.set_exception(error)
        else:
            for result, value in zip(batch, made, strict=True):
                if not result.cancelled():
                    result.set_result(value)
