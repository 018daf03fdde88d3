"""Reading many messages, in batches of a bounded size."""

from collections.abc import Iterable, Iterator

from spamd.filter.document import Document
from spamd.filter.filter import Filter
from spamd.mail.message import Message

_MOST_MESSAGES = 32
"""More take memory, and are no faster."""
_MOST_BYTES = 4 << 20


def read_batches(raws: Iterable[bytes], filter: Filter) -> Iterator[list[Document]]:
    """The documents, in order."""
    batch, size = [], 0
    for raw in raws:
        batch.append(raw)
        size += len(raw)
        if len(batch) >= _MOST_MESSAGES or size >= _MOST_BYTES:
            yield filter.read_all(list(map(Message, batch)))
            batch, size = [], 0
    yield filter.read_all(list(map(Message, batch)))
