"""Lessons from mail that is already sorted."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import TypeVar

from spamd.filter.batches import read_batches
from spamd.filter.filter import Filter
from spamd.lesson import Kind, Lesson
from spamd.mail.paths import SmallFile, Source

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
