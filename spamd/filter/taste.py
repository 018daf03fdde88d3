"""One user's corrections, and what they say about that user's later mail, whatever the shared model thinks.

A correction takes one row of 153 bytes, and holds no text.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spamd.filter.document import Document
from spamd.lesson import Lesson
from spamd.terms.channels import Terms
from spamd.terms.likeness import SIGNATURE_BYTES, Signatures, likeness, signature
from spamd.verdict import Verdict

MOST_CORRECTIONS = 20_000
"""Past this many, a user's oldest corrections live on in the shared model alone."""
COMPARED_CORRECTIONS = 256
"""Near-copies are looked for among the latest so many."""

_ROW = np.dtype(
    [
        ("identity", "V8"),
        ("content", "V8"),
        ("sender", "V8"),
        ("spam", "?"),
        ("signature", "u1", SIGNATURE_BYTES),
    ]
)
NEAR_COPY, _SURE_COPY = 0.5, 0.8
"""Shares of the text in common: where a correction begins to count, and where it decides."""
_SAME_ROUTE = 0.45
"""The share of the header in common that makes it the same sender. A forged From alone has less."""
_DECISIVE = 1000.0
_SENDER_REACH = {True: (1.0, 3.0, _DECISIVE), False: (4.0, 8.0, _DECISIVE)}
"""How far one, two and three like drags move a sender's later mail: slowly to spam, quickly to ham."""


class _Rule(NamedTuple):
    name: str
    spam: bool
    reach: float


class Taste:
    def __init__(self, dumped: bytes = b"") -> None:
        self._set(dumped)

    def dump(self) -> bytes:
        return self._data

    def add(self, lesson: Lesson, terms: Terms) -> None:
        """The last move stands."""
        if lesson.content[:8] in self._data:
            self._set(self._rows[self._rows["content"] != np.void(lesson.content[:8])].tobytes())
        row = (lesson.identity[:8], lesson.content[:8], lesson.sender.ljust(8), lesson.spam, signature(terms))
        self._set(self._data[-(MOST_CORRECTIONS - 1) * _ROW.itemsize :] + np.array(row, _ROW).tobytes())

    def forget(self, identity: bytes) -> None:
        self._set(self._rows[self._rows["identity"] != np.void(identity[:8])].tobytes())

    def of_copy(self, document: Document) -> bool | None:
        """Whether the user called an exact copy of this spam; None if they corrected none."""
        at = self._data.rfind(document.content[:8])
        return None if at < 0 else bool(self._rows["spam"][at // _ROW.itemsize])

    def junked_like(self, other: Signatures) -> float:
        """The share of text in common with the most alike of the latest corrections, if that was to spam."""
        latest = self._rows[: -COMPARED_CORRECTIONS - 1 : -1]
        if not len(latest):
            return 0.0
        text = likeness(other, latest["signature"])[:, 0]
        nearest = text.argmax()
        return float(text[nearest]) if latest["spam"][nearest] else 0.0

    def apply(self, verdict: Verdict, document: Document, reads_sender: Callable[[], bool]) -> Verdict:
        if (sender := document.sender.ljust(8)) in self._data:
            if (spam := self.of_copy(document)) is not None:
                return verdict.leaning("CORRECTED_COPY", spam, _DECISIVE)
            if document.sender and (rule := self._of_sender(sender, signature(document.terms))):
                verdict = verdict.leaning(*rule)
                if not rule.spam:
                    return verdict
        # From another sender only spam is followed, since a forgery is a near-copy of good mail. For the same
        # reason, a dragged forgery must not take with it the real mail of a sender whom the user reads.
        if (
            verdict.spam
            or (share := self.junked_like(signature(document.terms))) < NEAR_COPY
            or reads_sender()
        ):
            return verdict
        return verdict.leaning("NEAR_COPY", True, _DECISIVE if share >= _SURE_COPY else 20 * (share - 0.4))

    def _of_sender(self, sender: bytes, own: Signatures) -> _Rule | None:
        rows = self._rows[self._rows["sender"] == np.void(sender)][-COMPARED_CORRECTIONS:]
        text, route = likeness(own, rows["signature"]).T
        if copies := rows["spam"][(text >= _SURE_COPY) & (route >= _SAME_ROUTE)].tolist():
            return _Rule("NEAR_COPY", copies[-1], _DECISIVE)
        if not (drags := rows["spam"][route >= _SAME_ROUTE][:-4:-1].tolist()):
            return None
        in_a_row = [*drags, not drags[0]].index(not drags[0])
        return _Rule("CORRECTED_SENDER", drags[0], _SENDER_REACH[drags[0]][in_a_row - 1])

    def _set(self, data: bytes) -> None:
        self._data = data
        self._rows = np.frombuffer(data, _ROW)
