"""Cutting a long message into pieces. Work on one piece keeps no other connection or thread waiting."""

from collections.abc import Iterator

import stringzilla as sz

PIECE_BYTES = 128 * 1024


def cut_before(data: bytes, limit: int) -> int:
    """A place at or just before `limit` that parts no line end from itself or from two bytes after it."""
    line_feed = data.rfind(b"\n", max(0, limit - 2), limit + 1)
    if line_feed < 0:
        return limit
    return line_feed - data.endswith(b"\r", 0, line_feed)


def piece_end(data: bytes, start: int) -> int:
    return len(data) if len(data) - start <= PIECE_BYTES else cut_before(data, start + PIECE_BYTES)


def in_pieces(data: bytes, start: int = 0) -> Iterator[bytes]:
    """At least one piece."""
    while (end := piece_end(data, start)) < len(data):
        yield data[start:end]
        start = end
    yield data[start:]


def with_crlf(piece: bytes) -> bytes:
    """With a CR before each LF that has none."""
    if sz.count(piece, b"\n") == sz.count(piece, b"\r\n"):
        return piece
    return piece.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
