"""The replay itself: each message is judged before anything is learned from it."""

import random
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
    first_contact: bool = False
    """It is the first ham from its sender or list."""


def thinned(entries: Sequence[IndexLine], spam_share: float, seed: int) -> list[IndexLine]:
    """All the ham, and as much of the spam, drawn at random, as makes this share of the whole."""
    spam = [entry.name for entry in entries if entry.judge and entry.spam]
    ham = sum(entry.judge and not entry.spam for entry in entries)
    if spam_share * (ham + len(spam)) >= len(spam):
        return list(entries)
    kept = set(random.Random(seed).sample(spam, round(ham * spam_share / (1 - spam_share))))
    return [entry for entry in entries if not entry.spam or entry.name in kept]


def replay(entries: Sequence[IndexLine], documents: Iterator[Document], user: User) -> Iterator[Outcome]:
    """`documents` has one for each entry that is to be judged."""
    fed_back_later = {entry.name for entry in entries if not entry.judge}
    waiting: dict[str, tuple[Document, bool]] = {}
    sources: set[str] = set()
    for entry in entries:
        if entry.judge:
            user.count += 1
            document = next(documents)
            judged_spam, score = user.learner.judge(document)
            first_contact = not entry.spam and document.source not in sources
            if first_contact:
                sources.add(document.source)
            yield Outcome(entry.name, entry.spam, judged_spam, score, first_contact)
        else:
            document, judged_spam = waiting.pop(entry.name)
        if entry.feedback:
            user.receive(document, judged_spam, entry.spam)
        elif entry.name in fed_back_later:
            waiting[entry.name] = (document, judged_spam)
        user.act()
