"""All that has been learned. It is a pure function of the lessons applied to it and their order."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from spamd.filter.document import Document
from spamd.learning.graded import GradedThreeLM
from spamd.lesson import Kind, Lesson
from spamd.terms import channels
from spamd.verdict import REQUIRED, Verdict


class Knowledge:
    def __init__(self) -> None:
        self.model = GradedThreeLM(channels.DIMENSIONS)
        self.learned = [0, 0]
        """How many ham and spam lessons the shared model has taken."""
        self._copies: dict[str, dict[bytes, bool]] = {}

    def judge(self, document: Document, user: str | None) -> Verdict:
        margin = self.model.margin(channels.vector(document.terms))
        verdict = Verdict(REQUIRED + margin - 0.5 - 2 / (1 + self.learned[0] / 10))
        pinned = self._copies.get(user or "", {}).get(document.content)
        if pinned is not None and pinned != verdict.spam:
            return verdict.adjusted("CORRECTED_COPY", REQUIRED - verdict.score + (2 if pinned else -2))
        return verdict

    def apply(self, lesson: Lesson) -> None:
        if lesson.kind is Kind.CORRECTION:
            self._copies.setdefault(lesson.user, {})[lesson.content] = lesson.spam
        if lesson.terms:
            self.learned[lesson.spam] += 1
            self.model.learn(channels.vector(channels.unpack(lesson.terms)), lesson.spam, 1.0)

    def forget_user(self, user: str) -> None:
        """Drop all that is kept under a user's name. What they taught the shared model stays."""
        self._copies.pop(user, None)

    def forget_message(self, identity: bytes, user: str | None) -> None:
        """Drop what one user, or every user, keeps of a message. What it taught the shared model stays."""

    def dump(self) -> Iterator[bytes | memoryview]:
        """The whole state, exactly, in pieces. They are views: use them before the next lesson."""
        yield msgspec.msgpack.encode([self.learned, self._copies])
        for array in self.model.arrays().values():
            yield array.reshape(-1).view(np.uint8).data

    @classmethod
    def load(cls, pieces: Iterable[bytes]) -> "Knowledge":
        knowledge, pieces = cls(), iter(pieces)
        knowledge.learned, knowledge._copies = msgspec.msgpack.decode(next(pieces))
        for array, piece in zip(knowledge.model.arrays().values(), pieces, strict=True):
            array.reshape(-1).view(np.uint8)[:] = np.frombuffer(piece, np.uint8)
        return knowledge
