"""Lessons that are given outright: mail that is already sorted, and corrections by the API or spamc."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from spamd.filter.bulk import read_batches
from spamd.filter.filter import Filter
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.mail.message import Message
from spamd.mail.paths import Found, Skipped
from spamd.mail.reports import attached_messages, is_report
from spamd.state import corrections
from spamd.state.state import State
from spamd.store import journal
from spamd.terms.document import Document


class ForwardedReport(NamedTuple):
    """The lesson of a message that seems only to forward another."""

    lesson: Lesson


Made = Lesson | ForwardedReport | Skipped


def interleave[T](ham: Sequence[T], spam: Sequence[T]) -> list[tuple[T, bool]]:
    """Each class in its own order, spread evenly through the other."""
    placed = [
        ((n + 0.5) / len(sources), label, source)
        for label, sources in ((False, ham), (True, spam))
        for n, source in enumerate(sources)
    ]
    return [(source, label) for _, label, source in sorted(placed, key=lambda item: item[:2])]


def make_lessons(
    filter: Filter, user: str, attached: bool | None, found: Sequence[tuple[Found, bool]]
) -> list[Made]:
    """The lessons have no keys yet. They are of `attached` messages or not; with None, reports are marked."""
    made: list[Made] = []
    labels: deque[bool] = deque()

    def messages() -> Iterator[Message]:
        for opened, spam in ((it, spam) for place, spam in found for it in place.messages()):
            if isinstance(opened, Skipped):
                made.append(opened)
                continue
            given = Message(opened[1])
            if not (meant := attached_messages(given) if attached else [given]):
                made.append(Skipped(opened[0], "no attached message"))
            labels.extend([spam] * len(meant))
            yield from meant

    for documents in read_batches(messages(), filter):
        for document in documents:
            lesson = filter.lesson(document, user, Kind.TRAINING, labels.popleft(), b"")
            made.append(
                ForwardedReport(lesson) if attached is None and is_report(document.message) else lesson
            )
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
        self.skipped: list[Skipped] = []
        self.reports: Counter[bool] = Counter()
        """The forwarded reports of each class, where they are most of it. Those of spam are not learned."""
        self._state = state
        self._seen: dict[bytes, bool] = {}

    def teach(self, made: Iterable[Made]) -> None:
        made, reports = iter(made), []
        given: Counter[bool] = Counter()
        while batch := list(islice(made, min(_FIRST_COMMIT + len(self._seen) // 8, _LARGEST_COMMIT))):
            self.skipped += [it for it in batch if isinstance(it, Skipped)]
            reports += [it.lesson for it in batch if isinstance(it, ForwardedReport)]
            self._teach(lessons := [it for it in batch if isinstance(it, Lesson)])
            given.update(lesson.spam for lesson in lessons)
        # A few among other spam are spam. A folder of them would teach that their forwarders send spam.
        counts = Counter(lesson.spam for lesson in reports)
        self.reports.update({spam: count for spam, count in counts.items() if count >= given[spam]})
        self._teach([lesson for lesson in reports if not (lesson.spam and self.reports[True])])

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
    lesson = state.filter.lesson(document, user, Kind.CORRECTION, spam, b"")
    return bool(corrections.teach(state, [lesson]))
