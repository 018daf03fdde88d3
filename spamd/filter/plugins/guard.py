"""Calls into one plugin. A call that raises is logged and skipped; a plugin that keeps overrunning is off.

Overrunning is measured in the calling thread's CPU time, so a busy machine does not change verdicts.
Reading that takes a system call, so it is done only at first, and after a call that was slow by the clock.
"""

import logging
import time
from collections.abc import Callable
from typing import Any

from spamd.mail.printable import printable
from spamd.plugin import Plugin

log = logging.getLogger(__name__)

BUDGET_SECONDS = 0.02
MOST_OVERRUNS = 10
FORGIVEN = 0.02
"""The share of an overrun that each call within the budget takes back."""
STALL_SECONDS = 1.0
_WATCHED_CALLS = 500


class Guard:
    def __init__(self, name: str, plugin: Plugin[Any]) -> None:
        self.name = name
        self.plugin = plugin
        self.on = True
        self._overruns = 0.0
        self._watched = _WATCHED_CALLS
        """For how many more calls its CPU time is read."""

    def call[R](self, hook: Callable[[Plugin[Any]], R]) -> R | None:
        """What `hook` makes of the plugin; None if that fails, or the plugin is off."""
        if not self.on:
            return None
        began, spent = time.monotonic(), time.thread_time() if self._watched else None
        try:
            return hook(self.plugin)
        except (Exception, SystemExit) as error:
            self.failed(error)
            return None
        finally:
            if (elapsed := time.monotonic() - began) > BUDGET_SECONDS or spent is not None:
                self._account(0.0 if spent is None else time.thread_time() - spent, elapsed)

    def failed(self, error: BaseException) -> None:
        log.error('plugin "%s" failed and was skipped: %s', self.name, printable(repr(error), 200))

    def _account(self, cpu: float, elapsed: float) -> None:
        self._watched = _WATCHED_CALLS if elapsed > BUDGET_SECONDS else max(0, self._watched - 1)
        if cpu <= BUDGET_SECONDS:
            self._overruns = max(0.0, self._overruns - FORGIVEN)
            if elapsed > STALL_SECONDS:
                log.warning('plugin "%s" held up mail for %.1f s; that hook may not wait', self.name, elapsed)
            return
        self._overruns += 1
        if self._overruns >= MOST_OVERRUNS:
            self.on = False
            log.error(
                'plugin "%s" keeps taking over %d ms of CPU a call, so it is off until the next reload',
                self.name,
                BUDGET_SECONDS * 1000,
            )
