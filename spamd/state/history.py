"""The history of verdicts. They are noted in memory on the delivery path, and stored later in batches."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from spamd.filter.filter import Filter
from spamd.filter.scanner import INLINE_BYTES, Judged
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.store import verdicts
from spamd.store.database import Database
from spamd.store.verdicts import VerdictRow
from spamd.terms.sketch import sketch

log = logging.getLogger(__name__)

MOST_WAITING = 10_000
"""Past this many unstored verdicts, newer ones are only counted."""
_BATCH = 1000
_CLUES = 5
_EXPLAINED_AT_ONCE = 20
_EXPLAINING_SECONDS = 2.0
"""An explanation costs as much as several verdicts, so in the long run there is one in this time."""


class History:
    def __init__(self, database: Database, filter: Filter, pace: Callable[[], None]) -> None:
        self._database = database
        self._filter = filter
        self._pace = pace
        self._waiting: deque[VerdictRow] = deque()
        self._unexplained: deque[Judged] = deque(maxlen=2 * _EXPLAINED_AT_ONCE)
        self._dropped = 0
        self._explained_until = -math.inf
        self._flushing = threading.Lock()

    @property
    def waiting(self) -> int:
        """How many verdicts have not been stored."""
        return len(self._waiting) + self._dropped

    def observe(self, judged: Judged) -> None:
        if len(self._waiting) >= MOST_WAITING:
            self._dropped += 1
            return
        document, user, verdict = judged.document, judged.user and printable(judged.user), judged.verdict
        reasons = ",".join([name for name, _ in verdict.reasons])
        way, findings = judged.envelope.way, document.message.findings or ()
        facts = (judged.time, document.identity, user, verdict.spam, verdict.score, way, reasons)
        if not self._filter.settings.history.keep_days:
            self._waiting.append(VerdictRow(*facts, findings=findings))
            return
        message = document.message
        sender, subject = printable(message.sender, 200), printable(message.subject, 200)
        if (now := time.monotonic()) > self._explained_until and len(message.raw) <= 2 * INLINE_BYTES:
            saved_since = max(self._explained_until, now - _EXPLAINED_AT_ONCE * _EXPLAINING_SECONDS)
            self._explained_until = saved_since + _EXPLAINING_SECONDS
            self._unexplained.append(judged)
        rules = [("rule", name, float(points)) for name, points in verdict.reasons]
        self._waiting.append(VerdictRow(*facts, sender, subject, sketch(document.terms), rules, findings))

    def verdict_for(self, identity: bytes, user: str) -> VerdictRow | None:
        """The newest verdict on a message in transit, for this user or for all."""
        own = (it for it in self._verdicts_on(identity) if it.user in (user, None) and it.way != "maildir")
        return next(own, None)

    def findings_for(self, message: Message) -> tuple[str, ...] | None:
        """What the checks found when a message last arrived."""
        return next((it.findings for it in self._verdicts_on(identity(message)) if it.findings), None)

    def _verdicts_on(self, identity: bytes) -> list[VerdictRow]:
        waiting = [it for it in reversed(self._waiting.copy()) if it.identity == identity]
        return waiting + verdicts.of_messages(self._database, [identity])

    def flush(self) -> None:
        """Store what waits. If the database fails, it goes on waiting."""
        with self._flushing:
            left = len(self._waiting)
            if not left:
                return
            whys = self._explain()
            while left:
                batch = list(islice(self._waiting.copy(), min(left, _BATCH)))
                explained = [
                    replace(it, why=whys[it.time, it.user]) if (it.time, it.user) in whys else it
                    for it in batch
                ]
                verdicts.record(self._database, explained)
                for _ in batch:
                    self._waiting.popleft()
                left -= len(batch)
                self._pace()
            if self._dropped:
                log.warning("%d verdicts are missing from the history, which fell behind", self._dropped)
                self._dropped = 0

    def _explain(self) -> dict[tuple[float, str | None], verdicts.Why]:
        whys: dict[tuple[float, str | None], verdicts.Why] = {}
        while self._unexplained:
            judged = self._unexplained.popleft()
            clues = self._filter.explain(judged.document, judged.user, _CLUES).clues
            whys[judged.time, judged.user] = [(it.kind, printable(it.text), float(it.points)) for it in clues]
            self._pace()
        return whys
