"""All that has been learned: the shared model, and what is kept for each user beside it.

It is a pure function of the lessons applied to it and their order.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from spamd.learning import tuning
from spamd.learning.graded import GradedThreeLM
from spamd.lesson import SITE, Kind, Lesson
from spamd.model import snapshot
from spamd.model.notes import Notes
from spamd.model.overrides import Overrides
from spamd.model.presumption import leniency, presumed, strength
from spamd.model.reach import limits
from spamd.model.readers import Readers, user_mark
from spamd.model.ring import Ring
from spamd.model.samples import Samples
from spamd.model.trust import Trust
from spamd.terms import channels
from spamd.terms.document import Document
from spamd.terms.likeness import TEXT_POINTS, signature
from spamd.verdict import REQUIRED, Verdict

_EARLY = "/early"
"""Owns the spam that is known by its near-copies until then. No user has a slash in their name."""
_TAUGHT = 8, 20_000
_LEAST_SHOWN = 0.1
"""Scores have one decimal, so a rule that is worth fewer points would seem to have done nothing."""


class Classifier:
    def __init__(self) -> None:
        self.model = GradedThreeLM(channels.DIMENSIONS)
        self.notes = Notes()
        self._overrides = defaultdict[str, Overrides](Overrides)
        self._trust: dict[str, Trust] = {}
        self.readers = Readers()
        self._ham, self._junked = Samples(), Samples()
        self._taught = Ring(*_TAUGHT)
        """Messages that have been corrected or confirmed."""
        self._presumes = True
        """Whether starting weights apply. A model that version 0.1.0 began has learned without them."""
        self.recipient_share = 0.0
        """How much of the recipient's terms still counts among several users. Version 0.1.0 learned those,
        and its model makes more errors without them, so they fade as it learns new mail."""
        self._trained_spam = 0
        """How many of the model's steps were on spam that was trained in bulk."""

    def margin(self, terms: channels.Terms) -> float:
        """The shared model's log-odds of spam."""
        return self.model.margin(channels.vector(terms))

    def margins(self, documents: Sequence[Document]) -> list[float]:
        """The margins by which these are judged."""
        margins = list(map(self.model.margin, [channels.vector(it.terms) for it in documents]))
        for n, it in enumerate(documents):
            if it.terms_with_recipient is not None:
                margins[n] += self.recipient_share * (self.margin(it.terms_with_recipient) - margins[n])
        return margins

    def contributions(self, terms: channels.Terms) -> NDArray[np.float64]:
        """Each term's part of the shared score."""
        parts = self.model.contributions(channels.vector(terms))
        weights = presumed(terms)
        parts[channels.span(terms, "signals")] += weights * self._strength(weights.sum(), parts.sum())
        return parts

    def judge(self, document: Document, user: str | None, margin: float, caution: float) -> Verdict:
        signals = sum(presumed(document.terms).tolist())
        verdict = Verdict(self._score(margin, signals) - caution)
        user = user or SITE
        if (trust := self._trust.get(user)) and trust.caution >= 0.05:
            verdict = verdict.adjusted("JUNK_UNSEEN", -trust.caution)
        if verdict.spam and not (trust and trust.erratic) and self.readers.know(document, user):
            verdict = verdict.leaning("KNOWN_SENDER", False, tuning.KNOWN_SENDER_REACH)
        if verdict.spam and self._presumes:
            verdict = self._spared(verdict, document.terms, signals)
        is_read = partial(self.readers.may_know, document, user)
        for owner in (_EARLY, SITE, user) if user else (_EARLY, SITE):
            if overrides := self._overrides.get(owner):
                verdict = overrides.apply(verdict, document, is_read, self._ham)
        return verdict

    def has_corrected(self, document: Document, user: str | None) -> bool:
        overrides = self._overrides.get(user or SITE)
        return overrides is not None and overrides.of_copy(document) is not None

    def knows(self, lesson: Lesson) -> bool:
        """Whether a lesson's terms would teach nothing, so that the journal need not keep them."""
        if lesson.kind is Kind.CORRECTION or not lesson.terms:
            return False
        margin = self.margin(channels.unpack(lesson.terms))
        return lesson.agreement(margin) >= tuning.KNOWN_MARGIN

    def apply(self, lesson: Lesson) -> None:
        self.notes.apply(lesson)
        if lesson.kind is Kind.SENT:
            return
        if lesson.version == 1 and self._presumes:
            self._presumes, self.recipient_share = False, 1.0
            self.model.weights.mute(snapshot.FIRST_SLOTS)
        trust = self._trust.setdefault(lesson.user, Trust())
        self.readers.apply(lesson)
        if lesson.kind is Kind.CORRECTION:
            (self._ham if lesson.spam else self._junked).discard_of(lesson.identity, lesson.user)
        if lesson.sample and lesson.kind is not Kind.PROVISIONAL:
            self._ham.take(lesson.user, lesson.identity, lesson.sample)
        if lesson.kind is Kind.READING:
            return
        terms = channels.unpack(lesson.terms)
        if lesson.kind is Kind.CORRECTION:
            self._override(lesson, terms)
        elif lesson.kind is Kind.CONFIRMATION and trust.erratic and lesson.user in self._overrides:
            self._overrides[lesson.user].doubt(lesson)
        if len(terms):
            self._learn(lesson, terms, trust)
        else:
            trust.note(lesson, None)

    def forget_user(self, user: str) -> None:
        """Drop all that is kept under a user's name. What they taught the shared model stays."""
        self._overrides.pop(user, None)
        self._trust.pop(user, None)
        self.readers.forget_user(user)
        for samples in (self._ham, self._junked):
            samples.discard_ending(user_mark(user))
        self.notes.forget_user(user)

    def rename_user(self, old: str, new: str) -> None:
        """Put all that is kept under one name under another, before what that has already."""
        if earlier := self._overrides.pop(old, None):
            self._overrides[new] = self._overrides[new].after(earlier)
        if trust := self._trust.pop(old, None):
            self._trust.setdefault(new, trust)
        self.readers.rename_user(old, new)
        for samples in (self._ham, self._junked):
            samples.replace_ending(user_mark(old), user_mark(new))
        self.notes.rename_user(old, new)

    def forget_message(self, identity: bytes, user: str | None) -> None:
        """Drop what one user, or every user, keeps of a message. What it taught the shared model stays."""
        for owner, overrides in self._overrides.items():
            if user is None or owner in (user, SITE, _EARLY):
                overrides.forget(identity)
        for samples in (self._ham, self._junked):
            samples.discard_of(identity, user)

    def dump(self) -> Iterator[bytes | memoryview]:
        """The whole state, exactly, in pieces. They are views: use them before the next lesson."""
        by_user = {user: overrides.dump() for user, overrides in self._overrides.items()}
        addresses, origins = self.readers.dump()
        taught, ham, junked = self._taught.dump(), self._ham.dump(), self._junked.dump()
        head = snapshot.Head(by_user, self._trust, addresses, taught, self.notes.dump(), origins, ham, junked)
        head.presumes, head.recipient_share = self._presumes, self.recipient_share
        head.trained_spam = self._trained_spam
        return snapshot.write(head, self.model.arrays())

    @classmethod
    def load(cls, pieces: Iterable[Iterable[bytes]]) -> Classifier:
        """From what `dump` gave, each piece in any number of parts. Raises ValueError if they do not fit."""
        self = cls()
        head = snapshot.read(iter(pieces), self.model.arrays())
        # Unknown terms shorten every margin, and in a new channel all are unknown.
        self.model.weights.mute(head.slots)
        short = head.version == 1
        self._overrides |= {user: Overrides(*dumped, short) for user, dumped in head.overrides.items()}
        self.readers, self._taught = Readers(head.readers, head.origins), Ring(*_TAUGHT, head.taught)
        self._ham, self._junked = Samples(head.ham), Samples(head.junked)
        for user, overrides in self._overrides.items() if short else ():
            for junked in overrides.junked():
                self._junked.take(user, *junked)
        self._presumes, self.recipient_share = head.presumes, head.recipient_share
        self._trained_spam = head.trained_spam
        self._trust, self.notes = head.trust, Notes.load(head.notes)
        return self

    def _strength(self, signals: float, margin: float) -> float:
        return strength(signals, margin, *self.model.weights.documents.tolist()) if self._presumes else 0.0

    def _score(self, margin: float, signals: float = 0.0) -> float:
        """Misfiled ham costs more than missed spam, and most of it comes early: the bar starts high."""
        ham: float = self.model.weights.documents.item(0)
        bar, earlies = tuning.BAR if self._presumes else tuning.FORMER_BAR
        for early, half in earlies:
            bar += early / (1 + ham / half)
        score = REQUIRED + margin + signals * self._strength(signals, margin) - bar
        return (
            score if ham or (self._presumes and signals >= tuning.SURE_SIGNALS) else min(score, REQUIRED - 1)
        )

    def _spared(self, verdict: Verdict, terms: channels.Terms, signals: float) -> Verdict:
        """A verdict of spam, or one of ham if leniency toward unfamiliar mail is enough for that."""
        weights, needed = self.model.weights, max(verdict.score - REQUIRED, _LEAST_SHOWN)
        learned = *weights.documents.tolist(), self._trained_spam
        if leniency(signals, 1.0, *learned) <= needed:  # Most spam, whose terms then need not be looked up.
            return verdict
        points = leniency(signals, weights.unseen_share(channels.vector(terms)), *learned)
        return verdict.adjusted("UNFAMILIAR", -points) if points > needed else verdict

    def _learn(self, lesson: Lesson, terms: channels.Terms, trust: Trust) -> None:
        """Give the shared model as much of a lesson as is everybody's business."""
        d = channels.vector(terms)
        margin = self.model.margin(d)
        trust.note(lesson, margin)
        shared = len(self._trust) == 1 or not self._is_personal(lesson, terms, margin, trust)
        against = lesson.agreement(margin) < -tuning.TRAINED_AGAINST
        if (
            lesson.kind is Kind.TRAINING
            and lesson.user != SITE
            and (against or not (shared or lesson.personal))
        ):
            # Where a user's sorted mail differs from the shared model, it is as good as a drag.
            self._override(lesson, terms)
        if not (self._note_taught(lesson) and shared and self._note_early(lesson, terms)):
            return
        weight, doubt = trust.of(lesson.kind)
        if lesson.version > 1:
            share, reach = limits(lesson, terms, margin, self._ham, self.model.weights.documents.item(0))
            step = self.model.learn(d, margin, lesson.spam, weight * share, doubt, reach)
            self.recipient_share = max(0.0, self.recipient_share - step / tuning.RECIPIENT_STEPS)
        else:  # A small state of 0.1.0 has no snapshot, so its model is whatever its lessons now teach.
            step = self.model.learn(
                d, margin, lesson.spam, weight, doubt, early_rate=tuning.FORMER_EARLY_RATE
            )
        if lesson.kind is not Kind.TRAINING:
            trust.steps_today += step
        elif step and lesson.spam:
            self._trained_spam += 1

    def _override(self, lesson: Lesson, terms: channels.Terms) -> None:
        self._overrides[lesson.user].add(lesson, own := signature(terms))
        if lesson.spam:
            self._junked.take(lesson.user, lesson.identity, own.tobytes())

    def _note_taught(self, lesson: Lesson) -> bool:
        """False for mere agreement on a message that somebody has already corrected or confirmed."""
        identity = lesson.identity[:8]
        if lesson.kind in (Kind.CONFIRMATION, Kind.PROVISIONAL) and identity in self._taught:
            return False
        if lesson.kind in (Kind.CONFIRMATION, Kind.CORRECTION):
            self._taught.add(identity)
        return True

    def _note_early(self, lesson: Lesson, terms: channels.Terms) -> bool:
        """While the model is young, keep spam for its near-copies. False if it has too much for its ham."""
        ham, spam = self.model.weights.documents.tolist()
        if ham >= tuning.YOUNG_HAM:
            self._overrides.pop(_EARLY, None)
        elif lesson.spam:
            self._overrides[_EARLY].add(lesson, signature(terms))
            return bool(spam < tuning.SPAM_FOR_EACH_HAM * (ham + 1))
        elif overrides := self._overrides.get(_EARLY):
            overrides.forget(lesson.identity)
        return True

    def _is_personal(self, lesson: Lesson, terms: channels.Terms, margin: float, trust: Trust) -> bool:
        trained = lesson.kind is Kind.TRAINING
        if lesson.personal or (trained and lesson.user == SITE):
            return lesson.personal
        if not trained and trust.steps_today >= tuning.DAILY_STEPS:
            return True
        if not lesson.spam or self._score(margin) >= REQUIRED:
            return False
        # Junking what others read stays personal. So does junking what looks good, until another user agrees.
        if self.readers.others_read(lesson):
            return True
        if margin >= -tuning.SURE_MARGIN and presumed(terms).sum() > -tuning.ESTABLISHED:
            return False
        agreeing = self._junked.shared(signature(terms), without=lesson.user)[:TEXT_POINTS]
        return bool(agreeing.mean() < tuning.NEAR_COPY)
