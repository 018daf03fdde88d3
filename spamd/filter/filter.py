"""The filter: the only road to the model. It may be called from any thread."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from spamd.errors import NoModelError
from spamd.filter.explanation import Explanation, explain
from spamd.filter.plugins.host import Host
from spamd.filter.plugins.waiting import complete
from spamd.lesson import VERSION, Kind, Lesson
from spamd.mail.message import Message, read_bodies
from spamd.mail.stages import Staged, by_stages
from spamd.mailstore.mailboxes import Mailboxes
from spamd.model.classifier import Classifier
from spamd.model.notes import pack_notes
from spamd.settings.root import Settings
from spamd.terms import channels
from spamd.terms.document import Document
from spamd.terms.likeness import SAMPLE_POINTS, signature
from spamd.terms.sources import read_sources
from spamd.verdict import Verdict

Commit = Callable[[Sequence[Lesson]], int]
"""Appends lessons to the journal, durably, and returns how many of their keys were new."""


class Filter:
    def __init__(self, settings: Settings, commit: Commit | None = None) -> None:
        """With no journal to `commit` to, lessons are learned at once and kept nowhere."""
        self.settings = settings
        self.plugins = Host(settings)
        self._anonymous = Mailboxes.of(settings).is_tree
        """Among several users, whom a message is for must not become a term."""
        self.classifier = Classifier()
        self.has_model = commit is None
        """False until the journal's follower has loaded the model, or found that there is none yet."""
        self.lock = threading.Lock()
        """Held to read, change or replace `classifier`."""
        self.recorded_findings: Callable[[Message], tuple[str, ...] | None] = lambda message: None
        """What the checks found when a message arrived, if that is known."""
        self._commit = commit or self.learn

    def reconfigure(self, settings: Settings) -> None:
        """Put new settings in force. If a plugin refuses them this raises SpamdError, and changes nothing."""
        self.plugins = Host(settings, self.plugins.listings)
        self._anonymous = Mailboxes.of(settings).is_tree
        self.settings = settings

    def read(self, message: Message) -> Document:
        return self.read_all([message])[0]

    def read_all(
        self, messages: Sequence[Message], rest: Callable[[], None] = lambda: None
    ) -> list[Document]:
        """Cut the terms, a stage at a time. A message that was checked earlier gets those findings back.

        Background work gives `rest`, which is called between the steps.
        """
        read_bodies(messages)
        anonymous = self._anonymous
        with_recipient = anonymous and self.classifier.recipient_share > 0
        return by_stages([self._read(message, anonymous, with_recipient) for message in messages], rest)

    def _read(self, message: Message, anonymous: bool, with_recipient: bool) -> Staged[Document]:
        plugins = self.plugins
        if tag := self.settings.tagging.subject_tag.strip():
            message.subject = message.subject.removeprefix(tag).lstrip()  # Our tag must teach nothing.
        if message.findings is None and plugins.checks:
            message.findings = self.recorded_findings(message)
        proof, extra = plugins.proof(message), plugins.terms(message)
        sources = yield from read_sources(message, anonymous, proof)
        yield
        terms = yield from channels.extract(sources, extra)
        document = Document(message, terms, sources, extra, plugins.ham_notes, bool(proof.domain))
        if with_recipient:
            sources = yield from read_sources(message, False, proof)
            document.terms_with_recipient = yield from channels.extract(sources, extra)
        return document

    async def verdicts(self, cases: Sequence[tuple[Document, str | None]]) -> list[Verdict]:
        """The verdict on each document for its user; for None, the shared one. The database is not used."""
        if not self.has_model:
            raise NoModelError("the model cannot be loaded from the state")
        caution, plugins = self.settings.tagging.caution, self.plugins
        with self.lock:
            classifier = self.classifier
            margins = classifier.margins([document for document, _ in cases])
            verdicts = [classifier.judge(*case, it, caution) for case, it in zip(cases, margins, strict=True)]
            # Plugins have no say on what the user has corrected.
            open_cases = {
                n: plugins.case(document.message, user, verdicts[n], partial(self._noted, user))
                for n, (document, user) in enumerate(cases if plugins.adjusts else ())
                if not classifier.has_corrected(document, user)
            }
        if open_cases:
            for n, verdict in zip(open_cases, await plugins.adjust(open_cases.values()), strict=True):
                verdicts[n] = verdict
        return verdicts

    def judge(self, document: Document, user: str | None = None) -> Verdict:
        """One of `verdicts`, for a caller that is on no event loop."""
        return complete(self.verdicts([(document, user)]))[0]

    def _noted(self, user: str | None, note: str) -> bool:
        with self.lock:
            return self.classifier.notes.has(user, note)

    def reads_sender(self, document: Document, user: str) -> bool:
        with self.lock:
            return self.classifier.readers.may_know(document, user)

    def explain(self, document: Document, user: str | None = None, most: int = 10) -> Explanation:
        """The verdict, and the `most` clues that weighed most each way."""
        return explain(document, self.judge(document, user), self.contributions(document), most)

    def contributions(self, document: Document) -> NDArray[np.float64]:
        """Each term's part of the shared score."""
        with self.lock:
            return self.classifier.contributions(document.terms)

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
        return Lesson(
            key,
            user,
            kind,
            spam,
            time.time() if when is None else when,
            document.identity,
            document.content,
            document.sender,
            terms=b"" if kind is Kind.READING else channels.pack(document.terms),
            personal=personal,
            notes=b"" if spam else pack_notes(document.ham_notes),
            subject=document.subject if self.settings.history.keep_days else "",
            origin=document.origin,
            proven=document.proven,
            sample=b"" if spam else signature(document.terms, SAMPLE_POINTS).tobytes(),
            version=VERSION,
        )

    def sent_lesson(self, document: Document, user: str, key: bytes) -> Lesson | None:
        """The lesson in a message that the user wrote; None if no plugin takes notes from it."""
        notes = pack_notes(self.plugins.notes(document.message))
        if not notes:
            return None
        return Lesson(
            key,
            user,
            Kind.SENT,
            False,
            time.time(),
            document.identity,
            b"",
            b"",
            b"",
            notes=notes,
            version=VERSION,
        )

    def teach(self, *lessons: Lesson) -> int:
        """Commit lessons to the journal, and return how many were new. This waits for the database."""
        if new := self._commit([self._lightened(lesson) for lesson in lessons]):
            for lesson in lessons:
                self.plugins.announce_lesson(lesson)
        return new

    def _lightened(self, lesson: Lesson) -> Lesson:
        """Most mail is just as the model expects. Such a lesson is kept without its terms."""
        with self.lock:
            return replace(lesson, terms=b"") if self.classifier.knows(lesson) else lesson

    def learn(self, lessons: Sequence[Lesson]) -> int:
        """Apply lessons in the journal's order. Only the journal's follower calls this."""
        for lesson in lessons:
            with self.lock:
                self.classifier.apply(lesson)
        return len(lessons)
