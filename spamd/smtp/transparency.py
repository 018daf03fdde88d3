"""Dots at the start of a line (RFC 5321 4.5.2), and line ends. Pieces are cut by `spamd.mail.cutting`.

Only CRLF . CRLF ends a message that we receive. Postfix and Dovecot also end one at LF . CRLF, so what we
send has no bare LF: otherwise a sender could hide a second message inside the first.
"""

from collections.abc import Callable, Iterable, Iterator

import stringzilla as sz

from spamd.mail.cutting import cut_before, with_crlf

_END = b"\r\n.\r\n"


class DataReader:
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
            piece, self._foreign = _unstuff(piece)[self._foreign :], 0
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


def _unstuff(piece: bytes) -> bytes:
    """Clients that send bare LF double a dot after it, as after CRLF. A single dot there is text."""
    if not sz.contains(piece, b"\n."):
        return piece
    if sz.count(piece, b"\n..") != sz.count(piece, b"\r\n.."):
        # Lines after CRLF get a spare dot, so that only those after a bare LF lose one here.
        piece = piece.replace(b"\r\n.", b"\r\n..").replace(b"\n..", b"\n.")
    return piece.replace(b"\r\n.", b"\r\n")


def _stuff(piece: bytes) -> bytes:
    piece = with_crlf(piece)
    return piece.replace(b"\n.", b"\n..") if sz.contains(piece, b"\n.") else piece
