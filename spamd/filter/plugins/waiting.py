"""Asking the plugins that may wait, all at once and each under its deadline.

They run on a loop of their own, and the deadline is kept from outside it. So a plugin that blocks, or ignores
its cancellation, delays a message by its deadline and no more.

Judging is written once, as coroutines. The daemon awaits them, and commands and threads call `complete`.
"""

import asyncio
import concurrent.futures
import functools
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import ContextVar
from typing import Any

from spamd.filter.plugins.guard import Guard
from spamd.plugin import Plugin

log = logging.getLogger(__name__)


_starting = threading.Lock()
_blocking = ContextVar("blocking", default=False)


def complete[R](work: Coroutine[Any, Any, R]) -> R:
    """Run a coroutine that awaits nothing but an `Inquiry`, in this thread and with no event loop."""
    token = _blocking.set(True)
    try:
        work.send(None)
    except StopIteration as end:
        result: R = end.value
        return result
    finally:
        _blocking.reset(token)
    raise RuntimeError("this work needs an event loop")


class Inquiry[R]:
    """One question, put to several plugins as soon as it is made."""

    def __init__(self, guards: Sequence[Guard], ask: Callable[[Plugin[Any]], Awaitable[R | None]]) -> None:
        self._began = time.monotonic()
        self._asked = {guard: _begin(_ask(guard, ask), guard.plugin.eager) for guard in guards if guard.on}

    async def answers(self) -> list[R]:
        """Those that came in time."""
        for guard, future in self._asked.items():
            left = max(0.0, self._began + guard.plugin.deadline - time.monotonic())
            if _blocking.get():
                concurrent.futures.wait([future], left)
            elif not future.done():
                await asyncio.wait([asyncio.wrap_future(future)], timeout=left)
            if not future.done() and future.cancel():
                log.warning(
                    'plugin "%s" gave no answer in %g s and was skipped', guard.name, guard.plugin.deadline
                )
        # A cancelled task's traceback holds the message, which must not live on through this.
        self._asked = {guard: future for guard, future in self._asked.items() if not future.cancelled()}
        return [answer for future in self._asked.values() if (answer := future.result()) is not None]


def _begin[R](work: Coroutine[Any, Any, R], eager: bool) -> concurrent.futures.Future[R]:
    """Handing work to another thread and back costs 0.3 ms, which eager work saves unless it has to wait."""
    if eager:
        try:
            work.send(None)
        except StopIteration as end:
            done: concurrent.futures.Future[R] = concurrent.futures.Future()
            done.set_result(end.value)
            return done
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop)


async def _ask[R](guard: Guard, ask: Callable[[Plugin[Any]], Awaitable[R | None]]) -> R | None:
    try:
        return await ask(guard.plugin)
    except (Exception, SystemExit) as error:
        guard.failed(error)
        return None


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a thread does not outlast a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="plugins", daemon=True).start()
    return loop
