"""An index that says which blocks of rows may hold a text, wherever in a word and in whatever script.

Each block has a Bloom filter of the short runs of bytes in its rows. The filters of a segment's blocks
are stored bit by bit, so a search reads only the few pages that hold its own bits. It is the same in SQLite
and PostgreSQL, whose own trigram indexes cost more for each row and do not serve texts of two characters.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Column, Connection, Integer, LargeBinary, Table, delete, select

from spamd.store.database import Database
from spamd.store.schema import metadata, upsert

pages = Table(
    "text_index",
    metadata,
    Column("page", Integer, primary_key=True),
    Column("segment", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

BLOCK_ROWS = 64
SEGMENT_BLOCKS = 256
"""Only whole segments are indexed. The rows after the last one are searched one by one."""

_FILTER_BITS = 1 << 16
_PAGE_BITS = 32
_TIMES_PAGE = -1
"""This page holds the earliest and the latest time in each block."""
_HASHES_BY_LENGTH = {1: 4, 2: 3, 3: 2, 4: 1, 7: 1}
"""How many bits a run of each length sets. A short text has few runs to be told by, so those set several.

Stored indexes depend on these and on `fold`: a change needs a migration that empties the table.
"""
_MULTIPLIERS = np.frombuffer(shake_128(b"text index").digest(8 * 16), "<u8") | 1
_MOST_PAGES = 24
_UNSEEN = re.compile(r"[\u00ad\u0307\u200b-\u200f\u2060\ufe0e\ufe0f]|\\u(?:200b|202[a-e]|206[0-9a-f]|feff)")
"""Invisible characters, also as `printable` escapes them, and the dot that folding leaves of a Turkish İ."""

Row = tuple[float, str]
"""A time and a folded text."""


def fold(text: str) -> str:
    """The form in which texts are compared: without letter case, width, spacing or invisible characters."""
    if text.isascii() and "\\" not in text:
        text = text.lower()
    else:
        text = _UNSEEN.sub("", unicodedata.normalize("NFKC", text).casefold()).replace("ı", "i")
    return " ".join(text.split())


def segments(database: Database) -> set[int]:
    """Those that are indexed."""
    return {segment for (segment,) in database.select(_SEGMENTS)}


def end(connection: Connection) -> int:
    """The number of the first row after the indexed ones."""
    return (max(connection.scalars(_SEGMENTS), default=-1) + 1) * SEGMENT_BLOCKS * BLOCK_ROWS


_SEGMENTS = select(pages.c.segment).where(pages.c.page == _TIMES_PAGE)


def build(blocks: Mapping[int, Sequence[Row]], pace: Callable[[], None]) -> dict[int, bytes]:
    """The pages of one segment, from the rows of each of its blocks."""
    filters = np.zeros((SEGMENT_BLOCKS // 8, _FILTER_BITS), np.uint8)
    times = np.zeros((SEGMENT_BLOCKS, 2), "<f8")
    for block, rows in blocks.items():
        place, (moments, texts) = block % SEGMENT_BLOCKS, zip(*rows, strict=True)
        times[place] = min(moments), max(moments)
        bits = np.zeros(_FILTER_BITS, np.uint8)
        bits[np.concatenate(_bits("\n".join(texts))).view(np.int64)] = 0x80 >> place % 8
        filters[place // 8] |= bits
        pace()
    by_page = filters.T.reshape(_FILTER_BITS // _PAGE_BITS, -1)
    return {_TIMES_PAGE: times.tobytes()} | {page: data.tobytes() for page, data in enumerate(by_page)}


def save(connection: Connection, segment: int, built: Mapping[int, bytes]) -> None:
    rows = [{"page": page, "segment": segment, "data": data} for page, data in built.items()]
    connection.execute(upsert(connection, pages).on_conflict_do_nothing(), rows)


def drop(connection: Connection, stale: Iterable[int]) -> None:
    if stale := list(stale):
        connection.execute(delete(pages).where(pages.c.segment.in_(stale)))


def drop_before(connection: Connection, first: int | None) -> None:
    """Keep the segments from the `first` that still has rows."""
    drop(connection, [it for it in connection.scalars(_SEGMENTS) if first is None or it < first])


def candidates(database: Database, texts: Sequence[str], blocks: range) -> list[tuple[float, float, int]]:
    """The blocks that may hold all the texts: the latest and earliest time, and the number. Latest first."""
    bits = np.concatenate([_telling_bits(text) for text in texts])
    wanted = [_TIMES_PAGE, *(bits // _PAGE_BITS).tolist()]
    found = database.select(select(pages).where(pages.c.page.in_(wanted)))
    data = {(page, segment): it for page, segment, it in found}
    width, possible = SEGMENT_BLOCKS // 8, []
    for segment in range(blocks.start // SEGMENT_BLOCKS, (blocks.stop - 1) // SEGMENT_BLOCKS + 1):
        first = segment * SEGMENT_BLOCKS
        if (_TIMES_PAGE, segment) not in data:
            possible += [(np.inf, 0.0, it) for it in range(first, first + SEGMENT_BLOCKS) if it in blocks]
            continue
        joined = b"".join(data[page, segment] for page in wanted[1:])
        slices = np.frombuffer(joined, np.uint8).reshape(-1, _PAGE_BITS, width)
        places = np.unpackbits(
            np.bitwise_and.reduce(slices[np.arange(len(bits)), bits % _PAGE_BITS])
        ).nonzero()[0]
        earliest, latest = np.frombuffer(data[_TIMES_PAGE, segment], "<f8").reshape(-1, 2)[places].T.tolist()
        possible += zip(latest, earliest, (places + first).tolist(), strict=True)
    return sorted(possible, reverse=True)


def _bits(text: str) -> list[NDArray[np.uint64]]:
    """For each hash, from the shortest runs to the longest, the bit of each run."""
    data, multipliers = text.encode(), iter(_MULTIPLIERS)
    windows = np.ndarray(len(data), "<u8", data + bytes(7), strides=1).copy()
    found = []
    for length, hashes in _HASHES_BY_LENGTH.items():
        runs = windows[: max(0, len(data) - length + 1)] & (1 << 8 * length) - 1
        found += [runs * next(multipliers) >> 48 for _ in range(hashes)]
    return found


def _telling_bits(text: str) -> NDArray[np.uint64]:
    """Those of the longest runs, which are the rarest; of a long text, a sample from all along it."""
    chosen = np.zeros(0, np.uint64)
    for bits in reversed(_bits(text)):
        wanted = min(len(bits), _MOST_PAGES - len(chosen))
        chosen = np.concatenate([chosen, bits[np.linspace(0, len(bits) - 1, wanted, dtype=int)]])
    return chosen
