"""Fetching messages: many in one request, none further than it is read, and none marked as read."""

import contextlib
import errno
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from spamd.imap import excerpt
from spamd.imap.changes import fetch_each
from spamd.imap.protocol import body_in, received_in
from spamd.imap.selection import Selection
from spamd.mail.digests import IDENTITY_BYTES
from spamd.mailstore.store import Copy, Fetched, Key

PREFETCH_BYTES = 128 * 1024
"""Of each message. The rest is fetched when it is asked for."""
UNREADABLE_SECONDS = 600.0
"""A message that the server cannot read is tried once more after this long, and then passed over."""


class _Start(NamedTuple):
    """The start of a message."""

    raw: bytes
    whole: bool
    received: float = 0.0
    opaque: bool = False

    def covers(self, limit: int) -> bool:
        return self.whole or len(self.raw) >= limit


class Fetcher:
    def __init__(self, selection: Selection, unreadable: dict[Key, float]) -> None:
        self._selection, self._unreadable = selection, unreadable
        self._starts: dict[Key, _Start] = {}

    def prefetch(self, copies: Collection[Copy], limit: int) -> None:
        limit = min(limit, PREFETCH_BYTES)
        had = {it.key for it in copies if it.key in self._starts and self._starts[it.key].covers(limit)}
        wanted = [it for it in copies if it.key not in had and it.key not in self._unreadable]
        with _unless_outage():  # If one of them cannot be read, `fetch` finds out which.
            for by_uid in self._selection.in_folders(wanted):
                self._starts |= self._read(by_uid, limit)

    def fetch(self, copy: Copy, limit: int) -> Fetched:
        if copy.key not in self._starts:
            self._starts[copy.key] = self._read_one(copy, min(limit, PREFETCH_BYTES))
        if not (start := self._starts[copy.key]).covers(limit):
            start = self._read_one(copy, limit)
        return Fetched(start.raw[:limit], start.received, start.received, start.opaque)

    def _read(self, by_uid: dict[int, Copy], limit: int) -> dict[Key, _Start]:
        asked = f"(INTERNALDATE BODY.PEEK[]<0.{limit}>)"
        return {
            by_uid[uid].key: _Start(raw, len(raw) < limit, received_in(items))
            for uid, items in fetch_each(self._selection.connection, list(by_uid), asked, b"INTERNALDATE")
            if (raw := body_in(items))
        }

    def _read_one(self, copy: Copy, limit: int) -> _Start:
        """Dovecot hangs up at a damaged message. That is told from an outage by a second try."""
        if self._unreadable.get(copy.key, 0) > time.monotonic():
            raise OSError(errno.EIO, "the server cannot read the message")
        for _ in range(2):
            if not (by_uid := next(self._selection.in_folders([copy]), None)):
                raise FileNotFoundError(errno.ENOENT, "the message has gone")
            [uid] = by_uid
            with _unless_outage():
                large = limit > IDENTITY_BYTES
                start = self._excerpt(copy, uid, limit) if large else self._read(by_uid, limit).get(copy.key)
                return start or self._empty(uid)
        if self._unreadable.pop(copy.key, None):
            return _Start(b"", True, opaque=True)
        self._unreadable[copy.key] = time.monotonic() + UNREADABLE_SECONDS
        raise OSError(errno.EIO, "the server cannot read the message")

    def _excerpt(self, copy: Copy, uid: int, limit: int) -> _Start | None:
        about = {}
        # A structure that the server or imapclient fails at must not keep the message from being read.
        with _unless_outage():
            about = self._selection.connection.fetch(str(uid), "(RFC822.SIZE BODYSTRUCTURE)")[0].get(uid, {})
        spans = excerpt.spans(about.get(b"RFC822.SIZE") or limit, about.get(b"BODYSTRUCTURE"), limit)
        asked = f"(INTERNALDATE {' '.join(f'BODY.PEEK[]<{span.start}.{len(span)}>' for span in spans)})"
        for by_uid in self._selection.in_folders([copy]):
            for _, items in fetch_each(self._selection.connection, list(by_uid), asked, b"INTERNALDATE"):
                if raw := excerpt.joined([body_in(items, span.start) for span in spans]):
                    return _Start(raw, True, received_in(items))
        return None

    def _empty(self, uid: int) -> _Start:
        """The server has sent no text. Either the message has none, or another session has expunged it."""
        self._selection.connection.refresh()
        if not self._selection.connection.search(f"UID {uid} SMALLER 1"):
            raise FileNotFoundError(errno.ENOENT, "the message has gone")
        return _Start(b"", True)


@contextlib.contextmanager
def _unless_outage() -> Iterator[None]:
    """Passes over a refusal or a hang-up, which may be one message's fault."""
    try:
        yield
    except TimeoutError, ConnectionRefusedError, FileNotFoundError:
        raise
    except OSError:
        pass
