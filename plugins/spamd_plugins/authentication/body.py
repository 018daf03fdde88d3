"""The hash of a body for DKIM (RFC 6376 3.4 and 3.7): in pieces, and once for all signatures of one form."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spamd.plugin import Message, in_pieces, with_crlf
from spamd_plugins.resolver import UnansweredError

_MOST_BYTES = 32 * 1024 * 1024
"""Once so much has been hashed for one message, no further form is begun."""
_LINES_AT_ONCE = 65536
_LF, _SPACE = b"\n "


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
            piece = with_crlf(space + piece)
            piece = _relaxed(piece) if relaxed else piece
            end = len(piece) - (relaxed and piece.endswith(b" "))
            text, space = piece[: _before_line_ends(piece, end)], piece[end:]
            if text:
                yield from (b"\r\n" * min(lines - n, _LINES_AT_ONCE) for n in range(0, lines, _LINES_AT_ONCE))
                yield text
                lines, has_text = 0, True
            lines += (end - len(text)) // 2
        if has_text or not relaxed:
            yield b"\r\n"


def _before_line_ends(text: bytes, end: int) -> int:
    """Where the line ends begin that stand right before `end`. Each LF has its CR; a CR alone is text."""
    start = len(text[:end].rstrip(b"\r\n"))
    lone = max(text.rfind(b"\r\r", start, end), end - 1 if text.endswith(b"\r", 0, end) else -1)
    return max(start, lone + 1)


def _relaxed(text: bytes) -> bytes:
    """With one space for each run of white space, and none at a line's end."""
    codes = np.frombuffer(text.replace(b"\t", b" ") + b"..", np.uint8)  # So that each byte has two after it.
    spaces = codes == _SPACE
    spare = spaces[:-2] & (spaces[1:-1] | (codes[2:] == _LF))
    return codes[:-2][~spare].tobytes()
