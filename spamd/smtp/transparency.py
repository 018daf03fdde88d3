"""Dots at the start of a line (RFC 5321 4.5.2), and line ends. Pieces are cut by `spamd.mail.cutting`.

Only CRLF . CRLF ends a message that we receive. Postfix and Dovecot also end one at LF . CRLF, so what we
send has no bare LF: otherwise a sender could hide a second message inside the first.
"""

import re
from collections.abc import Iterable, Iterator

END = b"\r\n.\r\n"

# Clients that send bare LF double the dot after it, as after any line end. A single dot there is text.
_STUFFING = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_BARE_LINE_FEED = re.compile(rb"\n(?<!\r\n)")
_DOTTED = re.compile(rb"\n\.")
_BARE_OR_DOTTED = re.compile(rb"\n(?:\.|(?<!\r\n))")


def unstuff(piece: bytes) -> bytes:
    # Looking for one byte is many times quicker than for a pattern, and base64 has no dot.
    return _STUFFING.sub(b"\n", piece) if b"." in piece else piece


def stuffed(message: Iterable[bytes]) -> Iterator[bytes]:
    """What to send after DATA. The last piece has the final dot, and most messages are only that piece."""
    pieces = iter(message)
    piece = next(pieces)
    ready = b"." * piece.startswith(b".") + _stuff(piece)
    for piece in pieces:
        yield ready
        ready = _stuff(piece)
    yield ready + (END[2:] if piece.endswith(b"\n") or not piece else END)


def _stuff(piece: bytes) -> bytes:
    if not _BARE_OR_DOTTED.search(piece):
        return piece
    if _BARE_LINE_FEED.search(piece):
        piece = piece.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return _DOTTED.sub(b"\n..", piece)
