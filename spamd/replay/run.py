"""The replay itself: each message is judged before anything is learned from it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamd.replay.corpus import IndexLine
from spamd.replay.user import User
from spamd.terms.document import Document


class Outcome(NamedTuple):
    name: str
    spam: bool
    judged_spam: bool
    score: float


def replay(entries: Sequence[IndexLine], documents: Iterator[Document], user: User) -> Iterator[Outcome]:
    """`documents` has one for each entry that is to be judged."""
    fed_back_later = {entry.name for entry in entries if not entry.judge}
    waiting: dict[str, tuple[Document, bool]] = {}
    for entry in entries:
        if entry.judge:
            user.count += 1
            document = next(documents)
            judged_spam, score = user.learner.judge(document)
            yield Outcome(entry.name, entry.spam, judged_spam, score)
        else:
            document, judged_spam = waiting.pop(entry.name)
        if entry.feedback:
            user.receive(document, judged_spam, entry.spam)
        elif entry.name in fed_back_later:
            waiting[entry.name] = (document, judged_spam)
        user.act()
