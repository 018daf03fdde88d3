"""One user's corrections, and what they say about that user's later mail, whatever the shared model thinks.

A correction holds no text: it takes 16 bytes, and the latest also have a row of 195.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import stringzilla as sz
from numpy.typing import NDArray

from spamd.learning import tuning
from spamd.lesson import Lesson
from spamd.model.reach import is_form
from spamd.model.ring import Ring
from spamd.model.samples import Samples
from spamd.terms import channels
from spamd.terms.document import Document
from spamd.terms.likeness import SIGNATURE_BYTES, TEXT_POINTS, Signatures, likeness, nearest_text, signature
from spamd.verdict import Verdict

MOST_COPIES = 20_000
"""Exact copies are known for the latest so many corrections each way."""
MOST_ROWS = 300
"""Near-copies and senders are known for the latest so many."""

REASONS = {
    "CORRECTED_COPY": "An exact copy of this message was corrected.",
    "NEAR_COPY": "It has most of the text of a message that was corrected.",
    "CORRECTED_SENDER": "Earlier mail from this sender was corrected.",
    "KNOWN_SENDER": "The user reads this sender, and the message is proven or came by its usual route.",
    "UNFAMILIAR": "It is unlike all that the small model has learned, and has few signs of spam.",
    "JUNK_UNSEEN": "The user does not look into Junk, so the bar for spam is higher.",
}

_ROW = np.dtype(
    [
        ("identity", "V8"),
        ("content", "V8"),
        ("sender", "V8"),
        ("spam", "?"),
        ("doubted", "?"),
        ("signature", "u1", SIGNATURE_BYTES),
        ("origin", "V8"),
        ("proven", "?"),
    ]
)
_FIRST_ROW_BYTES = 154
"""Rows of version 0.1.0 end before the signature's opening. Its corrections have no origin."""
_NO_ORIGIN = np.void(bytes(8))
_DECISIVE = 1000.0


class _Rule(NamedTuple):
    name: str
    spam: bool
    reach: float


class Overrides:
    def __init__(self, ham: bytes = b"", spam: bytes = b"", rows: bytes = b"", short: bool = False) -> None:
        self._ham, self._spam = Ring(16, MOST_COPIES, ham), Ring(16, MOST_COPIES, spam)
        if short:
            first = np.frombuffer(rows, np.uint8).reshape(-1, _FIRST_ROW_BYTES)
            rows = np.pad(first, ((0, 0), (0, _ROW.itemsize - _FIRST_ROW_BYTES))).tobytes()
        self._set(rows)

    def dump(self) -> tuple[bytes, bytes, bytes]:
        return self._ham.dump(), self._spam.dump(), self._data

    def add(self, lesson: Lesson, signature: Signatures) -> None:
        """The last move stands."""
        identity, content = lesson.identity[:8], lesson.content[:8]
        self._discard_copy(content)
        (self._spam if lesson.spam else self._ham).add(content + identity)
        kept = self._data
        if sz.contains(kept, content) or sz.contains(kept, identity):
            rows = self._rows
            kept = rows[
                (rows["content"] != np.void(content)) & (rows["identity"] != np.void(identity))
            ].tobytes()
        facts = lesson.sender.ljust(8), lesson.spam, False, signature, lesson.origin, lesson.proven
        self._set(
            kept[(1 - MOST_ROWS) * _ROW.itemsize :] + np.array((identity, content, *facts), _ROW).tobytes()
        )

    def doubt(self, lesson: Lesson) -> None:
        """Doubt the corrections of a sender whom an erratic user has since confirmed as the other class."""
        if not lesson.sender or lesson.sender not in self._data:
            return
        rows = self._rows.copy()
        # The real sender's mail casts no doubt on the junking of a forgery.
        same = np.isin(rows["origin"], np.array([lesson.origin, b""], "V8"))
        rows["doubted"] |= same & (rows["sender"] == np.void(lesson.sender)) & (rows["spam"] != lesson.spam)
        self._set(rows.tobytes())

    def junked(self) -> list[tuple[bytes, bytes]]:
        """The identity and the signature of each of the latest corrections to spam."""
        return [(bytes(row["identity"]), row["signature"].tobytes()) for row in self._rows if row["spam"]]

    def after(self, earlier: Overrides) -> Overrides:
        """These corrections and some earlier ones together."""
        for entry in (*self._ham, *self._spam):
            earlier._discard_copy(entry[:8])
        ham, spam, rows = map(bytes.__add__, earlier.dump(), self.dump(), strict=True)
        return Overrides(ham, spam, rows[-MOST_ROWS * _ROW.itemsize :])

    def forget(self, identity: bytes) -> None:
        self._ham.discard_ending(identity[:8])
        self._spam.discard_ending(identity[:8])
        self._set(self._rows[self._rows["identity"] != np.void(identity[:8])].tobytes())

    def of_copy(self, document: Document) -> bool | None:
        """Whether the user called an exact copy of this spam; None if they corrected none."""
        # An exact copy has the same sender, so while every correction has a row, few need their digest.
        if self._lacks_rows or sz.contains(self._data, document.sender.ljust(8)):
            for content in (document.content[:8], document.former_content[:8]):
                if content in self._spam or content in self._ham:
                    return content in self._spam
        return None

    def apply(
        self, verdict: Verdict, document: Document, is_read: Callable[[], bool], ham: Samples
    ) -> Verdict:
        """`is_read` tells whether the user reads the message's real sender; `ham` is the site's latest."""
        if (spam := self.of_copy(document)) is not None:
            return verdict.leaning("CORRECTED_COPY", spam, _DECISIVE)
        if rule := self._of_sender(document, is_read):
            verdict = verdict.leaning(*rule)
            if not rule.spam:
                return verdict
        # From another sender only spam is followed, since a forgery is a near-copy of good mail. For the same
        # reason, a dragged forgery must not take with it the real mail of a sender whom the user reads.
        if verdict.spam or self._fickle:
            return verdict
        if (
            (share := self._junked_share(document, ham)) < tuning.NEAR_COPY
            or is_read()
            or is_form(document.terms)
        ):
            return verdict
        shares = tuning.NEAR_COPY, tuning.SURE_COPY
        reach = np.interp(share, shares, tuning.NEAR_COPY_REACH, right=_DECISIVE)
        return verdict.leaning("NEAR_COPY", True, float(reach))

    def _junked_share(self, document: Document, ham: Samples) -> float:
        """How much of its own text a message shares with the most alike correction, if that was to spam."""
        if not len(self._rows):
            return 0.0
        nearest, text = nearest_text(document.terms, self._texts)
        if text < tuning.NEAR_COPY:
            return 0.0
        row, own = self._rows[-1 - nearest], signature(document.terms)
        if not row["spam"] or len(document.terms[channels.span(document.terms, "text")]) < tuning.SHORT_TEXT:
            return 0.0
        opening = likeness(own, row["signature"])[2]
        # Messages that begin differently share a footer or a quotation, and are no copies.
        if opening < tuning.SAME_OPENING and row["origin"] != _NO_ORIGIN:
            return 0.0
        if text >= tuning.WHOLE_COPY or row["sender"] == np.void(document.sender.ljust(8)):
            return float(text)
        distinctive = ~ham.shared(own)[:TEXT_POINTS]
        agreeing = (own == row["signature"])[:TEXT_POINTS] & distinctive
        return float(agreeing.sum() / max(1, distinctive.sum()))

    def _of_sender(self, document: Document, is_read: Callable[[], bool]) -> _Rule | None:
        """What the corrections of this address say, or else those of its proven domain."""
        if not document.sender:
            return None
        if sz.contains(self._data, document.sender):
            rows = self._rows[self._rows["sender"] == np.void(document.sender)]
            text, header, _ = likeness(signature(document.terms), rows["signature"]).T
            same = rows["origin"] == np.void(document.origin)
            # Routes vary, so a like header will do, unless a proof or the user's reading tells the two apart.
            comparable = (rows["origin"] == _NO_ORIGIN) | ~(rows["proven"] | document.proven)
            alike = comparable & ~same & (header >= tuning.SAME_HEADER)
            if (alike & rows["spam"]).any() and is_read():
                alike &= ~rows["spam"] | (rows["origin"] == _NO_ORIGIN)
            same |= alike
            copies = rows["spam"][same & (text >= tuning.SURE_COPY)].tolist()
            if copies and not self._fickle and not is_form(document.terms):
                return _Rule("NEAR_COPY", copies[-1], _DECISIVE)
            if same.any():
                return self._of_run(rows[same])
        if document.proven and sz.contains(self._data, document.origin):
            # Each address counts once: junking a shop's offers says little of its receipts.
            rows = self._rows[self._rows["origin"] == np.void(document.origin)]
            latest = {sender: n for n, sender in enumerate(rows["sender"].tolist())}
            rule = self._of_run(rows[sorted(latest.values())])
            return None if rule and rule.spam and is_read() else rule
        return None

    def _of_run(self, rows: NDArray[np.void]) -> _Rule | None:
        """The more like drags in a row, the further they reach; three decide."""
        spam = bool(rows["spam"][-1])
        alike = ((rows["spam"] == spam) & ~rows["doubted"])[:-4:-1].tolist()
        in_a_row = [*alike, False].index(False)
        if in_a_row < (3 if self._fickle else 1):
            return None
        return _Rule("CORRECTED_SENDER", spam, (*tuning.SENDER_REACH[spam], _DECISIVE)[in_a_row - 1])

    def _discard_copy(self, content: bytes) -> None:
        self._ham.discard(content)
        self._spam.discard(content)

    def _set(self, data: bytes) -> None:
        self._data = data
        self._rows = np.frombuffer(data, _ROW)
        self._texts = self._rows["signature"][::-1, :TEXT_POINTS]
        """The latest first."""
        self._lacks_rows = len(self._rows) < len(self._ham) + len(self._spam)
        self._fickle = len(set(self._rows["sender"][self._rows["doubted"]].tolist())) >= tuning.FICKLE
