"""The filter: the only road to the model. It may be called from any thread."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from spamd.filter.document import Document
from spamd.filter.explanation import Explanation, explain
from spamd.filter.knowledge import Knowledge
from spamd.filter.notes import pack_notes
from spamd.filter.plugins.host import Host
from spamd.lesson import Kind, Lesson
from spamd.mail.message import Message
from spamd.plugin import Case
from spamd.settings.root import Settings
from spamd.terms import channels
from spamd.terms.sources import Sources, read_sources
from spamd.verdict import Verdict

Commit = Callable[[Sequence[Lesson]], int]
"""Appends lessons to the journal, durably, and returns how many of their keys were new."""


class Filter:
    def __init__(self, settings: Settings, commit: Commit | None = None) -> None:
        """With no journal to `commit` to, lessons are learned at once and kept nowhere."""
        self.settings = settings
        self.plugins = Host(settings)
        self.knowledge = Knowledge()
        self.lock = threading.Lock()
        """Held to read, change or replace `knowledge`."""
        self._commit = commit or self.learn

    def reconfigure(self, settings: Settings) -> None:
        """Put new settings in force. If a plugin refuses them this raises SpamdError, and changes nothing."""
        self.plugins = Host(settings)
        self.settings = settings

    def read(self, message: Message) -> Document:
        return self._document(message, self._sources(message))

    def read_all(self, messages: Sequence[Message]) -> list[Document]:
        """A stage at a time, so that each stage's code stays in the processor's cache."""
        for message in messages:
            _ = message.content
        return list(map(self._document, messages, list(map(self._sources, messages))))

    def _sources(self, message: Message) -> Sources:
        if tag := self.settings.tagging.subject_tag.strip():
            message.subject = message.subject.removeprefix(tag).lstrip()  # Our own tag must teach nothing.
        return read_sources(message)

    def _document(self, message: Message, sources: Sources) -> Document:
        extra = self.plugins.terms(message)
        return Document(message, channels.extract(sources, extra), extra)

    def judge(self, document: Document, user: str | None = None) -> Verdict:
        """The verdict for a user; for None, the shared one. It never waits for the database.

        It does wait for plugins that consult others, so on an event loop use `judge_async`.
        """
        verdict, case = self._hear(document, user)
        return self.plugins.adjust(case) if case else verdict

    async def judge_async(self, document: Document, user: str | None = None) -> Verdict:
        verdict, case = self._hear(document, user)
        return await self.plugins.adjust_async(case) if case else verdict

    def _hear(self, document: Document, user: str | None) -> tuple[Verdict, Case | None]:
        """The model's verdict, and the case for the plugins unless they have no say."""
        with self.lock:
            verdict = self.knowledge.judge(document, user, self.settings.tagging.caution)
            if not self.plugins.adjusts or self.knowledge.has_corrected(document, user):
                return verdict, None
        return verdict, self.plugins.case(document.message, user, verdict, partial(self._noted, user))

    def _noted(self, user: str | None, note: str) -> bool:
        with self.lock:
            return self.knowledge.notes.has(user, note)

    def reads_sender(self, document: Document, user: str) -> bool:
        with self.lock:
            return self.knowledge.reads_sender(document, user)

    def explain(self, document: Document, user: str | None = None, most: int = 10) -> Explanation:
        """The verdict, and the `most` clues that weighed most each way."""
        verdict = self.judge(document, user)
        with self.lock:
            points = self.knowledge.model.contributions(channels.vector(document.terms))
        return explain(document, verdict, points, most)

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

    def sent_lesson(self, document: Document, user: str, key: bytes) -> Lesson | None:
        """The lesson in a message that the user wrote; None if no plugin takes notes from it."""
        notes = pack_notes(self.plugins.notes(document.message))
        if not notes:
            return None
        return Lesson(key, user, Kind.SENT, False, time.time(), document.identity, b"", b"", b"", notes=notes)

    def teach(self, *lessons: Lesson) -> int:
        """Commit lessons to the journal, and return how many were new. This waits for the database."""
        if new := self._commit([self._lightened(lesson) for lesson in lessons]):
            for lesson in lessons:
                self.plugins.announce_lesson(lesson)
        return new

    def _lightened(self, lesson: Lesson) -> Lesson:
        """Most mail is just as the model expects. Such a lesson is kept without its terms."""
        with self.lock:
            return replace(lesson, terms=b"") if self.knowledge.knows(lesson) else lesson

    def learn(self, lessons: Sequence[Lesson]) -> int:
        """Apply lessons in the journal's order. Only the journal's follower calls this."""
        for lesson in lessons:
            with self.lock:
                self.knowledge.apply(lesson)
        return len(lessons)
