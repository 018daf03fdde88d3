"""The filter: the only road to the model. It may be called from any thread."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat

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
        return self.judge_all([document], [user])[0]

    def judge_all(self, documents: Sequence[Document], users: Sequence[str | None]) -> list[Verdict]:
        """The verdict on each document for the user beside it, a stage at a time."""
        verdicts = self._of_model(documents, users)
        if not self.plugins.adjusts:
            return verdicts
        cases = zip(verdicts, map(self._case, documents, users, verdicts), strict=True)
        return [self.plugins.adjust(case) if case else verdict for verdict, case in cases]

    async def judge_async(self, document: Document, user: str | None = None) -> Verdict:
        [verdict] = self._of_model([document], [user])
        case = self.plugins.adjusts and self._case(document, user, verdict)
        return await self.plugins.adjust_async(case) if case else verdict

    def _of_model(self, documents: Sequence[Document], users: Sequence[str | None]) -> list[Verdict]:
        caution = repeat(self.settings.tagging.caution)
        with self.lock:
            return list(
                map(self.knowledge.judge, documents, users, self.knowledge.margins(documents), caution)
            )

    def _case(self, document: Document, user: str | None, verdict: Verdict) -> Case | None:
        """The case for the plugins. They have no say on what the user has corrected."""
        with self.lock:
            if self.knowledge.has_corrected(document, user):
                return None
        return self.plugins.case(document.message, user, verdict, partial(self._noted, user))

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
