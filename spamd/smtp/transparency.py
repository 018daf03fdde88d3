"""Dots at the start of a line (RFC 5321 4.5.2), and line ends. Pieces are cut by `spamd.mail.cutting`.

Only CRLF . CRLF ends a message that we receive. Postfix and Dovecot also end one at LF . CRLF, so what we
send has no bare LF: otherwise a sender could hide a second message inside the first.
"""

import re
from collections.abc import Callable, Iterable, Iterator

import stringzilla as sz

from spamd.mail.cutting import cut_before

_END = b"\r\n.\r\n"

# Clients that send bare LF double the dot after it, as after any line end. A single dot there is text.
_STUFFING = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_DOTTED = re.compile(rb"\n\.")


class Arrival:
    """What a client sends after DATA, however it is cut up on the way."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.size = 0
        self._write = write
        # With the line end of DATA put back, the first line is like any other, and may be the last.
        self._held = b"\r\n"
        self._foreign = len(self._held)

    def feed(self, data: bytes) -> bytes | None:
        """Once the message has ended, the bytes that came after it."""
        data, after = self._held + data, None
        if (end := sz.find(data, _END)) >= 0:
            piece, after = data[: end + 2], data[end + len(_END) :]
        else:
            cut = cut_before(data, max(0, len(data) - len(_END)))
            piece, self._held = data[:cut], data[cut:]
        if piece:
            if sz.contains(piece, b"\n."):
                piece = _STUFFING.sub(b"\n", piece)
            piece, self._foreign = piece[self._foreign :], 0
            self.size += len(piece)
            self._write(piece)
        return after


def stuffed(message: Iterable[bytes]) -> Iterator[bytes]:
    """What to send after DATA. The last piece has the final dot, and most messages are only that piece."""
    pieces = iter(message)
    piece = next(pieces)
    ready = b"." * piece.startswith(b".") + _stuff(piece)
    for piece in pieces:
        yield ready
        ready = _stuff(piece)
    yield ready + (_END[2:] if piece.endswith(b"\n") or not piece else _END)


def _stuff(piece: bytes) -> bytes:
    if sz.count(piece, b"\n") != sz.count(piece, b"\r\n"):
        piece = piece.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return _DOTTED.sub(b"\n..", piece) if sz.contains(piece, b"\n.") else piece
