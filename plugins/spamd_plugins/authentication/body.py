"""The hash of a body for DKIM (RFC 6376 3.4 and 3.7): in pieces, and once for all signatures of one form."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spamd.plugin import Message, in_pieces
from spamd_plugins.resolver import UnansweredError

_MOST_BYTES = 32 * 1024 * 1024
"""Once so much has been hashed for one message, no further form is begun."""
_LINES_AT_ONCE = 65536
_CR, _LF, _SPACE = b"\r\n "


class Hashed(NamedTuple):
    digest: bytes
    is_whole: bool
    """False if the signature's `l=` leaves the end out."""


class Body:
    def __init__(self, message: Message) -> None:
        self._raw, start = message.raw, message.body_start
        self._start = (
            self._raw.index(b"\n", start) + 1 if self._raw.startswith((b"\n", b"\r\n"), start) else start
        )
        self._hashes: dict[tuple[bool, str, int | None], Hashed] = {}

    def hashed(self, tags: dict[bytes, bytes]) -> Hashed:
        """As a signature with these tags asks."""
        relaxed, algorithm = tags.get(b"c", b"").endswith(b"/relaxed"), tags[b"a"].partition(b"-")[2].decode()
        form = relaxed, algorithm, int(tags[b"l"]) if b"l" in tags else None
        if form not in self._hashes:
            if len(self._hashes) * len(self._raw) > _MOST_BYTES:
                raise UnansweredError("too much to hash")
            self._hashes[form] = self._hash(*form)
        return self._hashes[form]

    def _hash(self, relaxed: bool, algorithm: str, length: int | None) -> Hashed:
        hasher, done = hashlib.new(algorithm), 0
        for piece in self._canonical(relaxed):
            hasher.update(piece if length is None else piece[: length - done])
            done += len(piece)
            if length is not None and done > length:
                return Hashed(hasher.digest(), False)
        return Hashed(hasher.digest(), True)

    def _canonical(self, relaxed: bool) -> Iterator[bytes]:
        """White space at the end of a piece is held back, since that at the end of the body is dropped."""
        lines, space, has_text = 0, b"", False
        for piece in in_pieces(self._raw, self._start):
            piece = _with_line_feeds(space + piece, relaxed)
            if text := piece.rstrip(b" \n" if relaxed else b"\n"):
                yield from (b"\r\n" * min(lines - n, _LINES_AT_ONCE) for n in range(0, lines, _LINES_AT_ONCE))
                yield text.replace(b"\n", b"\r\n")
                lines, has_text = 0, True
            lines += piece.count(b"\n", len(text))
            space = b" " if relaxed and piece.endswith(b" ") else b""
        if has_text or not relaxed:
            yield b"\r\n"


def _with_line_feeds(text: bytes, relaxed: bool) -> bytes:
    """With LF for CRLF; and if `relaxed`, one space for each run of white space, and none at a line's end."""
    codes = np.frombuffer(text.replace(b"\t", b" ") if relaxed else text, np.uint8)
    feeds, dropped = codes == _LF, np.zeros(len(codes), bool)
    dropped[:-1] = (codes[:-1] == _CR) & feeds[1:]
    if relaxed:
        spaces = codes == _SPACE
        dropped[:-1] |= spaces[:-1] & (spaces | feeds | dropped)[1:]
    return codes[~dropped].tobytes()
