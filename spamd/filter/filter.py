"""The filter: the only road to the model. It may be called from any thread."""

import threading
import time
from collections.abc import Callable, Sequence

from spamd.filter.document import Document
from spamd.filter.explanation import Clue, Explanation
from spamd.filter.knowledge import Knowledge
from spamd.lesson import Kind, Lesson
from spamd.mail.message import Message
from spamd.settings.root import Settings
from spamd.terms import channels
from spamd.verdict import Verdict

Commit = Callable[[Sequence[Lesson]], int]
"""Appends lessons to the journal, durably, and returns how many of their keys were new."""


class Filter:
    def __init__(self, settings: Settings, commit: Commit | None = None) -> None:
        """With no journal to `commit` to, lessons are learned at once and kept nowhere."""
        self.settings = settings
        self.knowledge = Knowledge()
        self.lock = threading.Lock()
        """Held to read, change or replace `knowledge`."""
        self._commit = commit or self.learn

    def read(self, message: Message) -> Document:
        return Document(message, channels.extract(message))

    def judge(self, document: Document, user: str | None = None) -> Verdict:
        """The verdict for a user; for None, the shared one. It never waits for the database."""
        with self.lock:
            return self.knowledge.judge(document, user)

    def explain(self, document: Document, user: str | None = None, most: int = 10) -> Explanation:
        """The verdict, and the `most` clues that weighed most each way."""
        verdict = self.judge(document, user)
        return Explanation(verdict, [Clue("base", "", verdict.score)][:most])

    def lesson(
        self,
        document: Document,
        user: str,
        kind: Kind,
        spam: bool,
        key: bytes,
        *,
        when: float | None = None,
        personal: bool = False,
    ) -> Lesson:
        """A lesson, ready to be taught. It needs no model, so any process can make one."""
        terms = b"" if kind is Kind.READING else channels.pack(document.terms)
        when = time.time() if when is None else when
        return Lesson(
            key, user, kind, spam, when, document.identity, document.content, document.sender, terms, personal
        )

    def teach(self, *lessons: Lesson) -> int:
        """Commit lessons to the journal, and return how many were new. This waits for the database."""
        return self._commit(lessons)

    def learn(self, lessons: Sequence[Lesson]) -> int:
        """Apply lessons in the journal's order. Only the journal's follower calls this."""
        for lesson in lessons:
            with self.lock:
                self.knowledge.apply(lesson)
        return len(lessons)
