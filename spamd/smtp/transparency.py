"""Dots at the start of a line (RFC 5321 4.5.2), and line ends. A long message is treated piece by piece.

Only CRLF . CRLF ends a message that we receive. Postfix and Dovecot also end one at LF . CRLF, so what we
send has no bare LF: otherwise a sender could hide a second message inside the first.
"""

import re
from collections.abc import Iterator

from spamd.network.bulk import PIECE_BYTES

END = b"\r\n.\r\n"

# Clients that send bare LF double the dot after it, as after any line end. A single dot there is text.
_STUFFING = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_BARE_LINE_FEED = re.compile(rb"\n(?<!\r\n)")


def cut_before(data: bytes | bytearray, limit: int) -> int:
    """A place at or just before `limit` that parts no line end from itself or from the dots after it."""
    line_feed = data.rfind(b"\n", limit - 2, limit + 1)
    if line_feed < 0:
        return limit
    return line_feed - data.endswith(b"\r", 0, line_feed)


def unstuff(piece: bytes) -> bytes:
    # Looking for one byte is many times quicker than for a pattern, and base64 has no dot.
    return _STUFFING.sub(b"\n", piece) if b"." in piece else piece


def stuffed(message: bytes) -> Iterator[bytes]:
    """What to send after DATA. The last piece has the final dot, and most messages are only that piece."""
    start, before = 0, b"." if message.startswith(b".") else b""
    while len(message) - start > PIECE_BYTES:
        end = cut_before(message, start + PIECE_BYTES)
        yield before + _stuff(message[start:end])
        start, before = end, b""
    whole_lines = message.endswith(b"\n") or not message
    yield b"".join((before, _stuff(message[start:]), END[2:] if whole_lines else END))


def _stuff(piece: bytes) -> bytes:
    if _BARE_LINE_FEED.search(piece):
        piece = piece.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return piece.replace(b"\n.", b"\n..") if b"." in piece else piece
