"""What the replay can be run on: the daemon's own filter, or a model that it is compared with."""

from typing import Protocol

from spamd.feedback.policy import Teaching
from spamd.filter.filter import Filter
from spamd.lesson import Kind
from spamd.mailstore.mailboxes import ONLY_USER
from spamd.terms.document import Document
from spamd.verdict import REQUIRED


class Learner(Protocol):
    def judge(self, document: Document) -> tuple[bool, float]:
        """Whether it is spam, and a score that is higher for spam."""

    def teach(self, document: Document, teaching: Teaching, when: float) -> None: ...


class Model(Protocol):
    def judge(self, document: Document) -> float:
        """Above 0 for spam."""

    def learn(self, document: Document, spam: bool) -> None: ...


class Shipped:
    """The daemon's filter, serving one mailbox."""

    def __init__(self, filter: Filter, user: str = ONLY_USER) -> None:
        self.filter = filter
        self.user = user

    def judge(self, document: Document) -> tuple[bool, float]:
        verdict = self.filter.judge(document, self.user)
        return verdict.spam, verdict.score

    def teach(self, document: Document, teaching: Teaching, when: float) -> None:
        kind, spam, personal = teaching
        self.filter.teach(
            self.filter.lesson(document, self.user, kind, spam, b"", when=when, personal=personal)
        )


class Compared:
    """Another model. It is given the user's corrections and confirmations."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def judge(self, document: Document) -> tuple[bool, float]:
        score = self.model.judge(document)
        return score > 0, REQUIRED + score

    def teach(self, document: Document, teaching: Teaching, when: float) -> None:
        if teaching.kind in (Kind.CORRECTION, Kind.CONFIRMATION):
            self.model.learn(document, teaching.spam)
