"""Reading the journal. `spamd.store.journal` writes it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import zstandard

from spamd.lesson import Kind, Lesson
from spamd.store.database import Database
from spamd.store.site import Site
from spamd.store.tallies import DAY

_BODY = msgspec.msgpack.Decoder(Lesson)
_ENTRIES = 'SELECT seq, time, "user", kind, spam, identity FROM lessons WHERE body IS NOT NULL'


class Entry(NamedTuple):
    """What the journal's columns say of a lesson that has not been undone."""

    seq: int
    time: float
    user: str
    kind: Kind
    spam: bool
    identity: bytes


class Stored(NamedTuple):
    seq: int
    body: bytes
    terms: bytes | None

    def lesson(self, zstd: zstandard.ZstdDecompressor) -> Lesson:
        lesson = _BODY.decode(self.body)
        return msgspec.structs.replace(lesson, terms=zstd.decompress(self.terms)) if self.terms else lesson


def between(database: Database, after: int, until: int, limit: int) -> list[Stored]:
    """The first lessons that stand in a stretch of the journal, in order."""
    sql = "SELECT seq, body, terms FROM lessons WHERE seq > ? AND seq <= ? AND body IS NOT NULL"
    return [Stored(*row) for row in database.rows(f"{sql} ORDER BY seq LIMIT ?", after, until, limit)]


def find(
    database: Database, user: str | None = None, since: float | None = None, identity: bytes | None = None
) -> list[Entry]:
    """The lessons that meet every condition given, in order."""
    conditions = {'"user" = ?': user, "time >= ?": since, "identity = ?": identity}
    given = {f" AND {sql}": value for sql, value in conditions.items() if value is not None}
    return _entries(database.rows(f"{_ENTRIES}{''.join(given)} ORDER BY seq", *given.values()))


def last_labels(
    database: Database, identities: Sequence[bytes], after: int = 0
) -> dict[tuple[bytes, str], Entry]:
    """What each user last said outright about each of some messages, by identity and user."""
    sql = f"{_ENTRIES} AND kind IN ('correction', 'training') AND identity IN ({{}})"
    entries = _entries(database.rows_among(sql, identities))
    return {(entry.identity, entry.user): entry for entry in sorted(entries) if entry.seq > after}


def last_numbers(database: Database, identities: Sequence[bytes]) -> dict[bytes, int]:
    """The number of the last lesson on each message, whether or not it stands."""
    sql = "SELECT identity, seq FROM lessons WHERE identity IN ({})"
    return dict(sorted(database.rows_among(sql, identities)))


def last_older(database: Database, site: Site, days: float, now: float) -> int:
    """The number up to which no lesson is younger than `days`. One from a clock run wild counts as old."""
    sql = "SELECT seq - 1 FROM lessons WHERE seq > ? AND time BETWEEN ? AND ? ORDER BY seq LIMIT 1"
    rows = database.rows(sql, site.base, now - days * DAY, now + days * DAY)
    return min(site.head, int(rows[0][0])) if rows else site.head


def corrections_by_user(database: Database, since: float) -> dict[str, tuple[int, int]]:
    """How many messages each user has corrected to ham, and to spam."""
    sql = """SELECT "user", count(*) FILTER (WHERE NOT spam), count(*) FILTER (WHERE spam) FROM lessons
             WHERE kind = 'correction' AND body IS NOT NULL AND time >= ? GROUP BY 1"""
    return {user: (ham, spam) for user, ham, spam in database.rows(sql, since)}


def _entries(rows: list[Any]) -> list[Entry]:
    return [Entry(seq, at, user, Kind(kind), bool(spam), it) for seq, at, user, kind, spam, it in rows]
