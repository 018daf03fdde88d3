"""Lessons that are given outright: mail that is already sorted, and corrections by the API or spamc."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from spamd.filter.bulk import read_batches
from spamd.filter.filter import Filter
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.mail.paths import SmallFile, Source
from spamd.state.state import State
from spamd.store import journal
from spamd.terms.document import Document

T = TypeVar("T")

Made = Lesson | str
"""A message's lesson, or why it has none."""


def interleave(ham: Sequence[T], spam: Sequence[T]) -> list[tuple[T, bool]]:
    """Each class in its own order, spread evenly through the other."""
    placed = [
        ((n + 0.5) / len(sources), label, source)
        for label, sources in ((False, ham), (True, spam))
        for n, source in enumerate(sources)
    ]
    return [(source, label) for _, label, source in sorted(placed, key=lambda item: item[:2])]


def make_lessons(
    filter: Filter, user: str, messages: Sequence[tuple[Source | SmallFile, bool]]
) -> list[Made]:
    """The lessons have no keys yet."""
    made: list[Made] = []
    labels: deque[bool] = deque()

    def readable() -> Iterator[bytes]:
        for source, spam in messages:
            try:
                raws = [it.read() for it in source.sources()]
            except OSError as error:
                made.append(f"{source.name}: {error.strerror or error}")
                continue
            for raw in raws:
                if raw and not raw.isspace():
                    labels.append(spam)
                    yield raw
                else:
                    made.append(f"{source.name}: it is empty")

    for documents in read_batches(readable(), filter):
        made += [filter.lesson(it, user, Kind.TRAINING, labels.popleft(), b"") for it in documents]
    return made


_FIRST_COMMIT, _LARGEST_COMMIT = 250, 1000
"""Few commits are cheaper, but early on each must see what the last one taught."""


class Trainer:
    """Teaches what is news. To train a message as the other class than last time is to correct it."""

    def __init__(self, state: State) -> None:
        self.taught: Counter[bool] = Counter()
        self.known = 0
        self.contrary = 0
        """Messages that were given as both ham and spam. The first stands."""
        self.unread: list[str] = []
        self._state = state
        self._seen: dict[bytes, bool] = {}

    def teach(self, made: Iterable[Made]) -> None:
        made = iter(made)
        while batch := list(islice(made, min(_FIRST_COMMIT + len(self._seen) // 8, _LARGEST_COMMIT))):
            self.unread += [it for it in batch if isinstance(it, str)]
            self._teach([it for it in batch if isinstance(it, Lesson)])

    def _teach(self, lessons: Sequence[Lesson]) -> None:
        database = self._state.database
        identities = [lesson.identity for lesson in lessons]
        numbers = journal.last_numbers(database, identities)
        labels = journal.last_labels(database, list(numbers))
        news = []
        for lesson in lessons:
            last, first = labels.get((lesson.identity, lesson.user)), self._seen.get(lesson.identity)
            self._seen.setdefault(lesson.identity, lesson.spam)
            if first is not None and first != lesson.spam:
                self.contrary += 1
            elif first is not None or (last and last.spam == lesson.spam):
                self.known += 1
            else:
                # Two commands that race make the same key; a later change of mind makes another.
                before = b"%d %d" % (numbers.get(lesson.identity, 0), lesson.spam)
                key = digest(b"train", lesson.user.encode(), lesson.identity, before)
                news.append(replace(lesson, key=key, kind=Kind.CORRECTION if last else Kind.TRAINING))
                self.taught[lesson.spam] += 1
        self._state.filter.teach(*news)


def correct(state: State, document: Document, user: str, spam: bool) -> bool:
    """Whether this taught anything: saying the same again does not, but the last word stands."""
    identity = document.identity
    said = journal.last_labels(state.database, [identity]).get((identity, user))
    if said and said.kind is Kind.CORRECTION and said.spam == spam:
        return False
    last = journal.last_numbers(state.database, [identity]).get(identity, 0)
    key = digest(b"tell", user.encode(), identity, b"%d %d" % (spam, last))
    return bool(state.filter.teach(state.filter.lesson(document, user, Kind.CORRECTION, spam, key)))
