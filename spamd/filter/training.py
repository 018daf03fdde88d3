"""Teaching lessons in bulk, so that doing it twice changes nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from spamd.filter.course import Made
from spamd.filter.state import State
from spamd.lesson import Kind, Lesson
from spamd.mail.digests import digest
from spamd.store import lessons as journal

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
        database, site = self._state.database, self._state.follower.site
        identities = [lesson.identity for lesson in lessons]
        numbers = journal.last_numbers(database, identities)
        labels = journal.last_labels(database, list(numbers), site.terms_since if site else 0)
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
