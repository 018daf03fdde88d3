"""Asking the plugins that wait, all at once, from a thread or from a coroutine.

They run on a loop of their own, and the deadline is kept from outside it. So a plugin that blocks, or ignores
its cancellation, delays a message by its deadline and no more.
"""

import asyncio
import concurrent.futures
import functools
import logging
import os
import threading
import time
from collections.abc import Sequence

from spamd.filter.plugins.adjusting import checked
from spamd.filter.plugins.guard import Guard
from spamd.plugin import Adjustment, Case

log = logging.getLogger(__name__)

_starting = threading.Lock()


class Consultation:
    def __init__(self, guards: Sequence[Guard], case: Case) -> None:
        with _starting:
            loop = _loop(os.getpid())
        self._began = time.monotonic()
        self._asked = {
            guard: asyncio.run_coroutine_threadsafe(_ask(guard, case), loop) for guard in guards if guard.on
        }

    def wait(self) -> list[Adjustment | None]:
        answers = []
        for guard, future in self._asked.items():
            concurrent.futures.wait([future], self._left(guard))
            answers.append(self._answer(guard))
        return answers

    async def wait_async(self) -> list[Adjustment | None]:
        answers = []
        for guard, future in self._asked.items():
            await asyncio.wait([asyncio.wrap_future(future)], timeout=self._left(guard))
            answers.append(self._answer(guard))
        return answers

    def _left(self, guard: Guard) -> float:
        return max(0.0, self._began + guard.plugin.deadline - time.monotonic())

    def _answer(self, guard: Guard) -> Adjustment | None:
        future = self._asked[guard]
        if not future.done() and future.cancel():
            log.warning(
                'plugin "%s" gave no answer in %g s and was skipped', guard.name, guard.plugin.deadline
            )
            # The cancelled task's traceback holds the message, which must not live on through this.
            future = self._asked[guard] = concurrent.futures.Future()
            future.set_result(None)
        return None if future.cancelled() else future.result()


async def _ask(guard: Guard, case: Case) -> Adjustment | None:
    try:
        return checked(await guard.plugin.consult(case))
    except (Exception, SystemExit) as error:
        guard.failed(error)
        return None


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a thread does not outlast a fork."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="plugins", daemon=True).start()
    return loop
