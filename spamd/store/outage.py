"""Failures of the database: what they are called, and one log line each for an outage's start and end."""

import logging
import threading
import time
from collections.abc import Callable

from spamd.errors import SpamdError

log = logging.getLogger(__name__)

_DAMAGE_SECONDS = 600
"""Damage fails some queries and not others, so it seems to come and go. It is logged only this often."""


class StoreError(SpamdError):
    """The state cannot be read or written just now."""


class DamagedError(StoreError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"the state in {name} is damaged ({reason}); mend it with `spamd restore FILE`")


class NewerError(StoreError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the state in {name} is from a newer spamd; upgrade this one")


class Outage:
    """It lasts until each activity that failed has succeeded again: a full disk can still be read."""

    def __init__(self, name: str, advice: Callable[[], str]) -> None:
        self.logs = False
        """A daemon logs outages. A command reports the exception instead."""
        self._name = name
        self._advice = advice
        self._troubles: dict[str, str] = {}
        self._logged = False
        self._damage_known_until = 0.0
        self._lock = threading.Lock()

    @property
    def trouble(self) -> str | None:
        with self._lock:
            return next(iter(self._troubles.values()), None)

    def failed(self, doing: str, cause: Exception) -> StoreError:
        failure = cause if isinstance(cause, StoreError) else self._explained(doing, cause)
        with self._lock:
            self._troubles[doing] = str(failure)
            damage = isinstance(failure, DamagedError)
            if (
                self.logs
                and not self._logged
                and not (damage and time.monotonic() < self._damage_known_until)
            ):
                log.error("%s; meanwhile mail is judged by the model in memory", failure)
                self._logged = True
                self._damage_known_until = time.monotonic() + _DAMAGE_SECONDS * damage
        return failure

    def mended(self, doing: str) -> None:
        with self._lock:
            if self._troubles.pop(doing, None) and self._logged and not self._troubles:
                log.info("the state in %s works again", self._name)
                self._logged = False

    def _explained(self, doing: str, cause: Exception) -> StoreError:
        reason = (getattr(cause, "strerror", None) or str(cause)).strip().partition("\n")[0]
        if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return DamagedError(self._name, reason)
        return StoreError(f"cannot {doing} the state in {self._name}: {reason}{self._advice()}")
