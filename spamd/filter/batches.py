"""Reading many messages, a stage at a time. Each stage's code then stays in the processor's cache."""

from collections.abc import Callable, Iterable, Iterator

from spamd.filter.document import Document
from spamd.mail.message import Message

_MOST_MESSAGES = 100
_MOST_BYTES = 4 << 20


def read_batches(raws: Iterable[bytes], read: Callable[[Message], Document]) -> Iterator[list[Document]]:
    """The documents, in order."""
    for batch in _batches(raws):
        messages = [Message(raw) for raw in batch]
        for message in messages:
            _ = message.content
        yield [read(message) for message in messages]


def _batches(raws: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for raw in raws:
        batch.append(raw)
        size += len(raw)
        if len(batch) >= _MOST_MESSAGES or size >= _MOST_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
