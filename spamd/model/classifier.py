"""All that has been learned: the shared model, and what is kept for each user beside it.

It is a pure function of the lessons applied to it and their order.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from spamd.learning.graded import KNOWN_MARGIN, GradedThreeLM
from spamd.lesson import SITE, Kind, Lesson
from spamd.mail.digests import digest
from spamd.model.notes import Notes
from spamd.model.overrides import NEAR_COPY, Dumped, Overrides
from spamd.model.ring import Ring
from spamd.model.trust import DAILY_STEPS, SURE_MARGIN, Trust
from spamd.terms import channels
from spamd.terms.document import Document
from spamd.terms.likeness import signature
from spamd.verdict import REQUIRED, Verdict

_YOUNG_HAM = 10
"""Until it has learned this much ham, the model cannot tell what all mail shares from what spam does."""
_EARLY = "/early"
"""Owns the spam that is known by its near-copies until then. No user has a slash in their name."""
_SPAM_FOR_EACH_HAM = 10
_READERS, _TAUGHT = (12, 30_000), (8, 20_000)


class Classifier:
    def __init__(self) -> None:
        self.model = GradedThreeLM(channels.DIMENSIONS)
        self.notes = Notes()
        self._tastes: dict[str, Overrides] = {}
        self._standings: dict[str, Trust] = {}
        self._readers = Ring(*_READERS)
        """Senders, each with a user who reads them."""
        self._taught = Ring(*_TAUGHT)
        """Messages that have been corrected or confirmed."""

    def margins(self, documents: Iterable[Document]) -> list[float]:
        """What the shared model makes of each."""
        return list(map(self.model.margin, [channels.vector(document.terms) for document in documents]))

    def judge(self, document: Document, user: str | None, margin: float, caution: float) -> Verdict:
        verdict = Verdict(self._score(margin) - caution)
        user = user or SITE
        if (standing := self._standings.get(user)) and standing.caution >= 0.05:
            verdict = verdict.adjusted("JUNK_UNSEEN", -standing.caution)
        for owner in (_EARLY, SITE, user) if user else (_EARLY, SITE):
            if taste := self._tastes.get(owner):
                verdict = taste.apply(verdict, document, lambda: self.reads_sender(document, user))
        return verdict

    def has_corrected(self, document: Document, user: str | None) -> bool:
        taste = self._tastes.get(user or SITE)
        return taste is not None and taste.of_copy(document) is not None

    def reads_sender(self, document: Document, user: str) -> bool:
        """Whether the user has read or kept mail from this sender, and junked none since."""
        return _reader(document.sender, user) in self._readers

    def knows(self, lesson: Lesson) -> bool:
        """Whether a lesson's terms would teach nothing, so that the journal need not keep them."""
        if lesson.kind is Kind.CORRECTION or not lesson.terms:
            return False
        margin = self.model.margin(channels.vector(channels.unpack(lesson.terms)))
        return lesson.agreement(margin) >= KNOWN_MARGIN

    def apply(self, lesson: Lesson) -> None:
        self.notes.apply(lesson)
        if lesson.kind is Kind.SENT:
            return
        standing = self._standings.setdefault(lesson.user, Trust())
        reader = _reader(lesson.sender, lesson.user)
        if lesson.kind is Kind.CORRECTION and lesson.spam:
            self._readers.discard(reader)
        elif lesson.sender and not lesson.spam and lesson.kind is not Kind.PROVISIONAL:
            self._readers.add(reader)
        if lesson.kind is Kind.READING:
            return
        terms = channels.unpack(lesson.terms)
        if lesson.kind is Kind.CORRECTION:
            self._tastes.setdefault(lesson.user, Overrides()).add(lesson, terms)
        elif lesson.kind is Kind.CONFIRMATION and standing.erratic and lesson.user in self._tastes:
            self._tastes[lesson.user].doubt(lesson)
        if len(terms):
            self._learn(lesson, terms, standing)
        else:
            standing.note(lesson, None)

    def forget_user(self, user: str) -> None:
        """Drop all that is kept under a user's name. What they taught the shared model stays."""
        self._tastes.pop(user, None)
        self._standings.pop(user, None)
        self._readers.discard_ending(_mark(user))
        self.notes.forget_user(user)

    def forget_message(self, identity: bytes, user: str | None) -> None:
        """Drop what one user, or every user, keeps of a message. What it taught the shared model stays."""
        for owner, taste in self._tastes.items():
            if user is None or owner in (user, SITE, _EARLY):
                taste.forget(identity)

    def dump(self) -> Iterator[bytes | memoryview]:
        """The whole state, exactly, in pieces. They are views: use them before the next lesson."""
        tastes = {user: taste.dump() for user, taste in self._tastes.items()}
        yield msgspec.msgpack.encode(
            (tastes, self._standings, self._readers.dump(), self._taught.dump(), self.notes.dump())
        )
        yield from map(_bytes_of, self.model.arrays())

    @classmethod
    def load(cls, pieces: Iterable[Iterable[bytes]]) -> "Classifier":
        """From what `dump` gave, each piece in any number of parts. Raises ValueError if they do not fit."""
        self, pieces = cls(), iter(pieces)
        tastes, self._standings, readers, taught, notes = msgspec.msgpack.decode(
            b"".join(next(pieces, ())),
            type=tuple[dict[str, Dumped], dict[str, Trust], bytes, bytes, bytes],
        )
        self._tastes = {user: Overrides(dumped) for user, dumped in tastes.items()}
        self._readers, self._taught = Ring(*_READERS, readers), Ring(*_TAUGHT, taught)
        self.notes = Notes.load(notes)
        for array, piece in zip(self.model.arrays(), pieces, strict=True):
            _fill(_bytes_of(array), piece)
        return self

    def _score(self, margin: float) -> float:
        """Misfiled ham costs more than missed spam, and most of it comes early: the bar starts high."""
        ham: float = self.model.weights.documents.item(0)
        score = REQUIRED + margin - (0.6 + 0.6 / (1 + ham / 200) + 0.5 / (1 + ham / 10))
        return score if ham else min(score, REQUIRED - 1)

    def _learn(self, lesson: Lesson, terms: channels.Terms, standing: Trust) -> None:
        """Give the shared model as much of a lesson as is everybody's business."""
        d = channels.vector(terms)
        margin = self.model.margin(d)
        standing.note(lesson, margin)
        if lesson.kind is Kind.TRAINING and lesson.user != SITE and lesson.agreement(margin) < -1:
            # Where a user's sorted mail differs from the shared model, it is as good as a drag.
            self._tastes.setdefault(lesson.user, Overrides()).add(lesson, terms)
        if not self._note_taught(lesson):
            return
        if len(self._standings) > 1 and self._is_personal(lesson, terms, margin, standing):
            return
        if not self._note_early(lesson, terms):
            return
        step = self.model.learn(d, margin, lesson.spam, *standing.trust(lesson.kind))
        if lesson.kind is not Kind.TRAINING:
            standing.steps_today += step

    def _note_taught(self, lesson: Lesson) -> bool:
        """False for mere agreement on a message that somebody has already corrected or confirmed."""
        identity = lesson.identity[:8]
        if lesson.kind in (Kind.CONFIRMATION, Kind.PROVISIONAL) and identity in self._taught:
            return False
        if lesson.kind in (Kind.CONFIRMATION, Kind.CORRECTION):
            self._taught.add(identity)
        return True

    def _note_early(self, lesson: Lesson, terms: channels.Terms) -> bool:
        """While the model is young, keep spam for its near-copies. False for more than the model can bear."""
        ham, spam = self.model.weights.documents.tolist()
        if ham >= _YOUNG_HAM:
            self._tastes.pop(_EARLY, None)
        elif lesson.spam:
            self._tastes.setdefault(_EARLY, Overrides()).add(lesson, terms)
            return bool(spam < _SPAM_FOR_EACH_HAM * (ham + 1))
        elif taste := self._tastes.get(_EARLY):
            taste.forget(lesson.identity)
        return True

    def _is_personal(self, lesson: Lesson, terms: channels.Terms, margin: float, standing: Trust) -> bool:
        if lesson.personal or lesson.kind is Kind.TRAINING:
            return lesson.personal
        if standing.steps_today >= DAILY_STEPS:
            return True
        if not lesson.spam or self._score(margin) >= REQUIRED:
            return False
        # Junking what others read is a taste. So is junking what looks good, until another user agrees.
        if lesson.sender and self._readers.count(lesson.sender) > (
            _reader(lesson.sender, lesson.user) in self._readers
        ):
            return True
        own = signature(terms)
        others = (taste for user, taste in self._tastes.items() if user != lesson.user)
        return margin < -SURE_MARGIN and not any(taste.junked_like(own) >= NEAR_COPY for taste in others)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _fill(room: memoryview, parts: Iterable[bytes]) -> None:
    for part in parts:
        room[: len(part)] = part
        room = room[len(part) :]
    if room:
        raise ValueError("a piece is too short")


def _reader(sender: bytes, user: str) -> bytes:
    return sender.ljust(8) + _mark(user)


def _mark(user: str) -> bytes:
    return digest(user.encode(errors="replace"))[:4]
