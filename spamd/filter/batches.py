"""Reading many messages, in batches of a bounded size."""

from collections.abc import Callable, Iterable, Iterator

from spamd.filter.document import Document
from spamd.mail.message import Message

ReadAll = Callable[[list[Message]], list[Document]]

_MOST_MESSAGES = 100
_MOST_BYTES = 4 << 20


def read_batches(raws: Iterable[bytes], read_all: ReadAll) -> Iterator[list[Document]]:
    """The documents, in order."""
    batch, size = [], 0
    for raw in raws:
        batch.append(raw)
        size += len(raw)
        if len(batch) >= _MOST_MESSAGES or size >= _MOST_BYTES:
            yield read_all(list(map(Message, batch)))
            batch, size = [], 0
    yield read_all(list(map(Message, batch)))
