"""Reading a corpus in worker processes, ahead of its replay."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from msgspec import Struct

from spamd.filter.bulk import LEARNERS_WORKERS, forked, read_batches
from spamd.filter.filter import Filter
from spamd.mail.message import Message
from spamd.replay.corpus import Corpus
from spamd.terms import channels
from spamd.terms.document import Document


class _Reading(Struct):
    name: str
    terms: bytes
    facts: dict[str, Any]


class _ReadElsewhere(Document):
    def __init__(self, corpus: Corpus, reading: _Reading) -> None:
        self._corpus, self._name = corpus, reading.name
        self.terms = channels.unpack(reading.terms)
        vars(self).update(reading.facts)

    @cached_property
    def message(self) -> Message:  # type: ignore[override]
        """Only plugins and the compared models ask for it."""
        return Message(self._corpus.read(self._name))


@contextmanager
def read_ahead(corpus: Corpus, filter: Filter) -> Iterator[Iterator[Document]]:
    """A document for each entry that is to be judged."""
    names = [entry.name for entry in corpus.entries if entry.judge]
    with forked(partial(_read, corpus, filter), names, LEARNERS_WORKERS) as readings:
        yield map(partial(_ReadElsewhere, corpus), readings)


def _read(corpus: Corpus, filter: Filter, names: Sequence[str]) -> list[_Reading]:
    documents = (it for batch in read_batches(map(Message, map(corpus.read, names)), filter) for it in batch)
    return [
        _Reading(name, channels.pack(it.terms), it.facts()) for name, it in zip(names, documents, strict=True)
    ]
