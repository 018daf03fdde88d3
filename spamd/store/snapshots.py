"""Snapshots: opaque pieces of bytes, cut into compressed parts so that neither side holds a second copy.

Every piece has at least one part, and a last part of piece -1 closes the snapshot.
"""

import itertools
from collections.abc import Iterable, Iterator
from compression import zstd
from operator import itemgetter

import sqlalchemy as sa

from spamd.store.database import Database
from spamd.store.schema import CHECKSUMMED, metadata

# All that was known after lesson `seq`.
snapshots = sa.Table(
    "snapshots",
    metadata,
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("piece", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

_PART_BYTES = 1 << 20
_END = -1

Part = tuple[int, bytes]
"""The number of a piece, and some of it, compressed."""


def cut(pieces: Iterable[bytes | memoryview]) -> Iterator[Part]:
    for number, piece in enumerate(pieces):
        view = memoryview(piece)
        for start in range(0, len(view) or 1, _PART_BYTES):
            yield number, zstd.compress(view[start : start + _PART_BYTES], options=CHECKSUMMED)
    yield _END, b""


def add(connection: sa.Connection, seq: int, parts: Iterable[Part]) -> None:
    drop(connection, seq, seq)
    for part, (piece, data) in enumerate(parts):
        connection.execute(snapshots.insert(), {"seq": seq, "part": part, "piece": piece, "data": data})


def drop(connection: sa.Connection, first: int, last: int) -> None:
    connection.execute(snapshots.delete().where(snapshots.c.seq.between(first, last)))


def listed(database: Database) -> list[int]:
    """The lessons after which there is a snapshot, newest first."""
    return sorted((seq for (seq,) in database.select(sa.select(snapshots.c.seq).distinct())), reverse=True)


def pieces(database: Database, seq: int) -> Iterator[Iterator[bytes]]:
    """Each piece, a part at a time. ValueError or ZstdError: it is damaged, or was replaced meanwhile."""
    for _, parts in itertools.groupby(_parts(database, seq), itemgetter(0)):
        yield map(itemgetter(1), parts)


def _parts(database: Database, seq: int) -> Iterator[tuple[int, bytes]]:
    query = sa.select(*snapshots.c["piece", "data"])
    for part in itertools.count():
        if not (rows := database.select(query.filter_by(seq=seq, part=part))):
            raise ValueError(f"part {part} is missing")
        if rows[0].piece == _END:
            return
        yield rows[0].piece, zstd.decompress(rows[0].data)
