"""The history of verdicts. They are noted in memory on the delivery path, and stored later in batches."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from copy import copy
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from spamd.filter.explanation import explain
from spamd.filter.filter import Filter
from spamd.filter.scanner import INLINE_BYTES, Judged
from spamd.mail.identity import identity, trace
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.mailstore.mailboxes import Mailboxes
from spamd.store import search, verdicts
from spamd.store.database import Database
from spamd.store.verdicts import VerdictRow, Why
from spamd.terms.document import Document
from spamd.terms.likeness import sketch
from spamd.verdict import Verdict

log = logging.getLogger(__name__)

MOST_WAITING = 10_000
"""Past this many unstored verdicts, newer ones are only counted."""
_WATCHED = ("maildir", "imap")
"""The ways by which mail is judged after its delivery."""
_MOST_FRESH = 64
_BATCH = 1000
_TEXT_LIMIT = 200
KEPT_CLUES = 5
"""How many clues of a verdict are kept, each way."""
_INDEXING_SECONDS = 5.0
"""How often to look for verdicts that are missing from the text index."""


class _Allowance:
    """A token bucket: `burst` at once, and `rate` a second in the long run."""

    def __init__(self, burst: int, rate: float) -> None:
        self._burst, self._rate = burst, rate
        self._spent_until = -math.inf

    def take(self) -> bool:
        if (now := time.monotonic()) < self._spent_until:
            return False
        self._spent_until = max(self._spent_until, now - self._burst / self._rate) + 1 / self._rate
        return True


class _Explainer:
    """The terms' points are taken at once, before a lesson can change them. Tracing them to text can wait."""

    def __init__(self, filter: Filter, document: Document) -> None:
        self._points = filter.contributions(document)
        self._document = copy(document)
        self._document.message = copy(document.message)
        self._document.message.raw = b""  # It has been read, and may be large.
        self._traced: dict[Verdict, Why] = {}

    def is_of(self, document: Document) -> bool:
        return document.terms is self._document.terms

    def clues(self, verdict: Verdict) -> Why:
        if verdict not in self._traced:
            found = explain(self._document, verdict, self._points, KEPT_CLUES).clues
            self._traced[verdict] = [
                (it.kind, printable(it.text, _TEXT_LIMIT), float(it.points)) for it in found
            ]
        return self._traced[verdict]


class _Waiting(Struct):
    row: VerdictRow
    clues: Callable[[], Why] | None
    """Gives the clues, if they are to be kept and are not yet in the row."""


class History:
    def __init__(self, database: Database, filter: Filter, pace: Callable[[], None]) -> None:
        self._database = database
        self._filter = filter
        self._pace = pace
        self._mailboxes = Mailboxes.of(filter.settings)
        self._fresh: deque[tuple[Judged, Callable[[], Why] | None]] = deque()
        self._making = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        # An explanation costs as much as several verdicts. Complaints are mostly about junked mail.
        self._allowances = {True: _Allowance(burst=60, rate=6.0), False: _Allowance(burst=20, rate=6.0)}
        self._explainer: _Explainer | None = None
        self._dropped = 0
        self._next_indexing = -math.inf
        self._flushing = threading.Lock()

    @property
    def waiting(self) -> int:
        """How many verdicts have not been stored."""
        return len(self._fresh) + len(self._waiting) + self._dropped

    def observe(self, judged: Judged) -> None:
        if len(self._waiting) + len(self._fresh) >= MOST_WAITING:
            self._dropped += 1
            return
        self._fresh.append((judged, self._clues(judged)))
        if len(self._fresh) >= _MOST_FRESH or len(judged.document.message.raw) > INLINE_BYTES:
            self._make_rows()

    def _make_rows(self) -> None:
        """Many at a time cost half as much each. Until then their messages stay in memory."""
        with self._making:
            for _ in range(len(self._fresh)):
                judged, clues = self._fresh.popleft()
                self._waiting.append(_Waiting(self._row(judged), clues))

    def _row(self, judged: Judged) -> VerdictRow:
        document, verdict, envelope = judged.document, judged.verdict, judged.envelope
        message, plugins = document.message, self._filter.plugins
        row = VerdictRow(
            judged.time,
            document.identity,
            printable(judged.user) if judged.user else None,
            verdict.spam,
            verdict.score,
            envelope.way,
            judged.id,
            printable(envelope.queue_id, _TEXT_LIMIT),
            ",".join([name for name, _ in verdict.reasons]),
            message.findings or (),
            trace(message.first.get(b"received", b"")),
            why=[("rule", name, float(points)) for name, points in verdict.reasons],
        )
        if not self._filter.settings.history.keep_days:
            return row
        message_id = message.first.get(b"message-id", b"")[: 4 * _TEXT_LIMIT].strip().decode(errors="replace")
        addressed = () if judged.user else map(self._mailboxes.user_for, envelope.recipients)
        return replace(
            row,
            sender=printable(message.sender, _TEXT_LIMIT),
            name=printable(message.sender_name, _TEXT_LIMIT),
            subject=printable(message.subject, _TEXT_LIMIT),
            message_id=printable(message_id, _TEXT_LIMIT),
            route=printable(plugins.route(message), _TEXT_LIMIT),
            proven=bool(plugins.proof(message).domain),
            sketch=sketch(document.terms),
            recipients=list(filter(None, addressed)),
        )

    def _clues(self, judged: Judged) -> Callable[[], Why] | None:
        """The allowance is for messages, however many users each has. Those are announced in a row."""
        explainer, spam = self._explainer, judged.verdict.spam
        if not (explainer and explainer.is_of(judged.document)):
            if not (self._filter.settings.history.keep_days and self._allowances[spam].take()):
                return None
            explainer = self._explainer = _Explainer(self._filter, judged.document)
        return partial(explainer.clues, judged.verdict)

    def verdict_for(self, identity: bytes, user: str) -> VerdictRow | None:
        """The newest verdict on a message in transit, for this user or for all."""
        own = (it for it in self._verdicts_on(identity) if it.user in (user, None) and it.way not in _WATCHED)
        return next(own, None)

    def verdicts_of(self, message: Message) -> list[VerdictRow]:
        """Those on this delivery of a message, which its header names; or else on any. Newest first."""
        known = self._verdicts_on(identity(message))
        status = b" ".join(message.first.get(name, b"") for name in (b"x-spam-status", b"x-3lm-status"))
        if named := [it for it in known if it.id.encode() in status]:
            return named
        for hop in (trace(value) for name, value in message.fields if name == b"received"):
            if traced := [it for it in known if it.trace == hop]:
                return traced
        return known

    def findings_for(self, message: Message) -> tuple[str, ...] | None:
        """What the checks found when a message arrived."""
        return next((it.findings or None for it in self.verdicts_of(message)), None)

    def _verdicts_on(self, identity: bytes) -> list[VerdictRow]:
        self._make_rows()
        waiting = [it.row for it in reversed(self._waiting.copy()) if it.row.identity == identity]
        return waiting + verdicts.of_messages(self._database, [identity])

    def flush(self) -> None:
        """Store what waits. If the database fails, it goes on waiting."""
        with self._flushing:
            self._make_rows()
            waiting = list(self._waiting.copy())
            for it in waiting:
                clues, it.clues = it.clues, None
                if clues:
                    it.row = replace(it.row, why=clues())
                    self._pace()
            for start in range(0, len(waiting), _BATCH):
                batch = waiting[start : start + _BATCH]
                verdicts.record(self._database, [it.row for it in batch])
                for _ in batch:
                    self._waiting.popleft()
                self._pace()
            if self._dropped:
                log.warning("%d verdicts are missing from the history, which fell behind", self._dropped)
                self._dropped = 0
            if time.monotonic() > self._next_indexing and not search.index_segment(
                self._database, self._pace
            ):
                self._next_indexing = time.monotonic() + _INDEXING_SECONDS
