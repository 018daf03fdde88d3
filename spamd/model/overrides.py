"""One user's corrections, and what they say about that user's later mail, whatever the shared model thinks.

A correction holds no text: it takes 16 bytes, and the latest also have a row of 154.
"""

from collections.abc import Callable

import numpy as np

from spamd.learning.tuning import FICKLE, NEAR_COPY, NEAR_COPY_REACH, SAME_ROUTE, SENDER_REACH, SURE_COPY
from spamd.lesson import Lesson
from spamd.model.ring import Ring
from spamd.terms.channels import Terms
from spamd.terms.document import Document
from spamd.terms.likeness import SIGNATURE_BYTES, Signatures, likeness, signature
from spamd.verdict import Verdict

MOST_COPIES = 20_000
"""Exact copies are known for the latest so many corrections each way."""
MOST_ROWS = 300
"""Near-copies and senders are known for the latest so many."""

_ROW = np.dtype(
    [
        ("identity", "V8"),
        ("content", "V8"),
        ("sender", "V8"),
        ("spam", "?"),
        ("doubted", "?"),
        ("signature", "u1", SIGNATURE_BYTES),
    ]
)
_DECISIVE = 1000.0


class Overrides:
    def __init__(self, ham: bytes = b"", spam: bytes = b"", rows: bytes = b"") -> None:
        self._ham, self._spam = Ring(16, MOST_COPIES, ham), Ring(16, MOST_COPIES, spam)
        self._set(rows)

    def dump(self) -> list[bytes]:
        return [self._ham.dump(), self._spam.dump(), self._data]

    def add(self, lesson: Lesson, terms: Terms) -> None:
        """The last move stands."""
        identity, content = lesson.identity[:8], lesson.content[:8]
        self._ham.discard(content)
        self._spam.discard(content)
        (self._spam if lesson.spam else self._ham).add(content + identity)
        kept = self._rows[self._rows["content"] != np.void(content)][1 - MOST_ROWS :]
        row = (identity, content, lesson.sender.ljust(8), lesson.spam, False, signature(terms))
        self._set(kept.tobytes() + np.array(row, _ROW).tobytes())

    def doubt(self, lesson: Lesson) -> None:
        """Doubt the corrections of a sender whom the user has since confirmed as the other class."""
        if not lesson.sender or lesson.sender not in self._data:
            return
        rows = self._rows
        contrary = (
            (rows["sender"] == np.void(lesson.sender)) & (rows["spam"] != lesson.spam) & ~rows["doubted"]
        )
        if contrary.any():
            rows = rows.copy()
            rows["doubted"] |= contrary
            self._set(rows.tobytes())

    def after(self, earlier: "Overrides") -> "Overrides":
        """These corrections and some earlier ones together."""
        for content in {row[:8] for ring in (self._ham, self._spam) for row in ring}:
            earlier._ham.discard(content)
            earlier._spam.discard(content)
        ham, spam, rows = map(bytes.__add__, earlier.dump(), self.dump())
        return Overrides(ham, spam, rows[-MOST_ROWS * _ROW.itemsize :])

    def forget(self, identity: bytes) -> None:
        self._ham.discard_ending(identity[:8])
        self._spam.discard_ending(identity[:8])
        self._set(self._rows[self._rows["identity"] != np.void(identity[:8])].tobytes())

    def of_copy(self, document: Document) -> bool | None:
        """Whether the user called an exact copy of this spam; None if they corrected none."""
        content = document.content[:8]
        return True if content in self._spam else False if content in self._ham else None

    def junked_like(self, other: Signatures) -> float:
        """The share of text in common with the most alike of the latest corrections, if that was to spam."""
        latest = self._rows[::-1]
        if not len(latest):
            return 0.0
        text = likeness(other, latest["signature"])[:, 0]
        nearest = text.argmax()
        return float(text[nearest]) if latest["spam"][nearest] else 0.0

    def apply(self, verdict: Verdict, document: Document, reads_sender: Callable[[], bool]) -> Verdict:
        sender = document.sender
        known = sender.ljust(8) in self._data
        # An exact copy has the same sender, so while every correction has a row, few need their digest.
        if (known or self._lacks_rows) and (spam := self.of_copy(document)) is not None:
            return verdict.leaning("CORRECTED_COPY", spam, _DECISIVE)
        if known and sender and (rule := self._of_sender(sender, signature(document.terms))):
            verdict = verdict.leaning(*rule)
            if not rule[1]:
                return verdict
        # From another sender only spam is followed, since a forgery is a near-copy of good mail. For the same
        # reason, a dragged forgery must not take with it the real mail of a sender whom the user reads.
        if verdict.spam or self._fickle:
            return verdict
        if (share := self.junked_like(signature(document.terms))) < NEAR_COPY or reads_sender():
            return verdict
        reach = np.interp(share, (NEAR_COPY, SURE_COPY), NEAR_COPY_REACH, right=_DECISIVE)
        return verdict.leaning("NEAR_COPY", True, float(reach))

    def _of_sender(self, sender: bytes, own: Signatures) -> tuple[str, bool, float] | None:
        rows = self._rows[self._rows["sender"] == np.void(sender)]
        text, route = likeness(own, rows["signature"]).T
        rows, text = rows[route >= SAME_ROUTE], text[route >= SAME_ROUTE]
        if not len(rows):
            return None
        if not self._fickle and (copies := rows["spam"][text >= SURE_COPY].tolist()):
            return "NEAR_COPY", copies[-1], _DECISIVE
        spam = bool(rows["spam"][-1])
        alike = ((rows["spam"] == spam) & ~rows["doubted"])[:-4:-1].tolist()
        in_a_row = [*alike, False].index(False)
        if in_a_row < (3 if self._fickle else 1):
            return None
        return "CORRECTED_SENDER", spam, (*SENDER_REACH[spam], _DECISIVE)[in_a_row - 1]

    def _set(self, data: bytes) -> None:
        self._data = data
        self._rows = np.frombuffer(data, _ROW)
        self._lacks_rows = len(self._rows) < len(self._ham) + len(self._spam)
        self._fickle = len(set(self._rows["sender"][self._rows["doubted"]].tolist())) >= FICKLE
