"""The journal of lessons and its snapshots.

Every change is made under a lock on the site's row, from which lessons also take their numbers. So on
PostgreSQL too lessons commit in the order of their numbers, and a follower can skip none.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import zstandard
from sqlalchemy import Connection, bindparam, delete, insert, text, update

from spamd.lesson import Kind, Lesson
from spamd.store import records
from spamd.store.database import Database, in_batches
from spamd.store.inserting import insert_rows
from spamd.store.outage import NewerError
from spamd.store.schema import lessons, site, snapshots
from spamd.store.site import SiteRow
from spamd.store.snapshots import Part
from spamd.store.tallies import DAY, count, event
from spamd.store.verdicts import verdicts

_BODY = msgspec.msgpack.Decoder(Lesson)
_ENTRIES = 'SELECT seq, time, "user", kind, spam, identity FROM lessons WHERE body IS NOT NULL'


class LessonRow(NamedTuple):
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
) -> list[LessonRow]:
    """The lessons that meet every condition given, in order."""
    conditions = {'"user" = ?': user, "time >= ?": since, "identity = ?": identity}
    given = {f" AND {sql}": value for sql, value in conditions.items() if value is not None}
    return _entries(database.rows(f"{_ENTRIES}{''.join(given)} ORDER BY seq", *given.values()))


def last_labels(
    database: Database, identities: Sequence[bytes], after: int = 0
) -> dict[tuple[bytes, str], LessonRow]:
    """What each user last said outright about each of some messages, by identity and user."""
    sql = f"{_ENTRIES} AND kind IN ('correction', 'training') AND identity IN ({{}})"
    entries = _entries(database.rows_among(sql, identities))
    return {(entry.identity, entry.user): entry for entry in sorted(entries) if entry.seq > after}


def last_numbers(database: Database, identities: Sequence[bytes]) -> dict[bytes, int]:
    """The number of the last lesson on each message, whether or not it stands."""
    sql = "SELECT identity, seq FROM lessons WHERE identity IN ({})"
    return dict(sorted(database.rows_among(sql, identities)))


def last_older(database: Database, site: SiteRow, days: float, now: float) -> int:
    """The number up to which no lesson is younger than `days`. One from a clock run wild counts as old."""
    sql = "SELECT seq - 1 FROM lessons WHERE seq > ? AND time BETWEEN ? AND ? ORDER BY seq LIMIT 1"
    rows = database.rows(sql, site.base, now - days * DAY, now + days * DAY)
    return min(site.head, int(rows[0][0])) if rows else site.head


def corrections_by_user(database: Database, since: float) -> dict[str, tuple[int, int]]:
    """How many messages each user has corrected to ham, and to spam."""
    sql = """SELECT "user", count(*) FILTER (WHERE NOT spam), count(*) FILTER (WHERE spam) FROM lessons
             WHERE kind = 'correction' AND body IS NOT NULL AND time >= ? GROUP BY 1"""
    return {user: (ham, spam) for user, ham, spam in database.rows(sql, since)}


def _entries(rows: list[Any]) -> list[LessonRow]:
    return [LessonRow(seq, at, user, Kind(kind), bool(spam), it) for seq, at, user, kind, spam, it in rows]


_KNOWN_KEYS = text("SELECT key FROM lessons WHERE key IN :keys").bindparams(bindparam("keys", expanding=True))


class Journal:
    """The journal while it is locked."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.site = SiteRow._make(
            connection.execute(update(site).values(head=site.c.head).returning(site)).one()
        )

    def append(self, given: Sequence[Lesson]) -> list[Lesson]:
        """Add the lessons whose keys are new, and return them."""
        by_key: dict[bytes, Lesson] = {}
        for lesson in given:
            by_key.setdefault(lesson.key, lesson)
        for keys in in_batches(list(by_key)):
            for key in self.connection.scalars(_KNOWN_KEYS, {"keys": keys}):
                del by_key[key]
        new = list(by_key.values())
        if new:
            zstd = zstandard.ZstdCompressor(level=1, write_checksum=True)  # For the checksum alone.
            rows = [_row(seq, lesson, zstd) for seq, lesson in enumerate(new, self.site.head + 1)]
            insert_rows(self.connection, lessons, rows)
            count(self.connection, Counter(event(it.time, it.kind, it.spam) for it in new))
            self._set(head=self.site.head + len(new))
        return new

    def add_snapshot(self, seq: int, parts: Iterable[Part]) -> None:
        """Store what was known after lesson `seq`, in place of any snapshot of the same moment."""
        self.connection.execute(delete(snapshots).where(snapshots.c.seq == seq))
        for part, (piece, data) in enumerate(parts):
            self.connection.execute(
                insert(snapshots), {"seq": seq, "part": part, "piece": piece, "data": data}
            )

    def drop_recent_snapshots(self) -> None:
        self.connection.execute(delete(snapshots).where(snapshots.c.seq > self.site.base))

    def advance_base(self, seq: int, parts: Iterable[Part], labels_since: float) -> None:
        """Let a snapshot stand for all lessons up to `seq`. Only the keys and labels of some are kept."""
        self.connection.execute(delete(snapshots).where(snapshots.c.seq < seq))
        self.add_snapshot(seq, parts)
        old, label = lessons.c.seq <= seq, lessons.c.kind.in_([Kind.CORRECTION, Kind.TRAINING, Kind.SENT])
        self.connection.execute(delete(lessons).where(old, ~label | (lessons.c.time < labels_since)))
        self.connection.execute(update(lessons).where(old, lessons.c.terms.is_not(None)).values(terms=None))
        self._set(base=seq)

    def take_back(self, entries: Sequence[LessonRow]) -> None:
        """Empty some lessons. Their keys stay, so that they cannot be given again."""
        for seqs in in_batches([entry.seq for entry in entries]):
            self.connection.execute(
                update(lessons).where(lessons.c.seq.in_(seqs)).values(body=None, terms=None)
            )
        count(
            self.connection,
            Counter(event(entry.time, f"undone.{entry.kind}", entry.spam) for entry in entries),
        )

    def erase_user(self, user: str) -> None:
        """Erase what any table holds under a user's name."""
        for table in (lessons, verdicts):
            self.connection.execute(delete(table).where(table.c.user == user))
        records.forget_user(self.connection, user)

    def erase_message(self, identity: bytes, user: str | None) -> None:
        """For one user or for all. The lessons' keys stay, so that a rescan cannot give them again."""
        emptying = update(lessons).values(body=None, terms=None)
        for table, statement in ((lessons, emptying), (verdicts, delete(verdicts))):
            whose = [] if user is None else [table.c.user == user]
            self.connection.execute(statement.where(table.c.identity == identity, *whose))
        records.forget_message(self.connection, identity, user)

    def revise(self) -> None:
        """Say that the past has changed."""
        self._set(revision=secrets.token_bytes(8))

    def adopt_terms(self, version: int) -> None:
        """Drop all that was learned under earlier terms. The lessons' labels stay."""
        if self.site.head:
            self.connection.execute(delete(snapshots))
            self.connection.execute(update(lessons).where(lessons.c.terms.is_not(None)).values(terms=None))
            self.revise()
        self._set(terms_version=version, terms_since=self.site.head, base=0)

    def _set(self, **values: Any) -> None:
        self.connection.execute(update(site).values(values))
        self.site = self.site._replace(**values)


@contextmanager
def locked(database: Database, terms_version: int) -> Iterator[Journal]:
    """The journal, for one transaction by a process that makes terms of this version."""
    with database.transaction() as connection:
        journal = Journal(connection)
        if journal.site.terms_version > terms_version:
            raise NewerError(database.driver.name)
        if journal.site.terms_version < terms_version:
            journal.adopt_terms(terms_version)
        yield journal


def _row(seq: int, lesson: Lesson, zstd: zstandard.ZstdCompressor) -> tuple[object, ...]:
    body = msgspec.msgpack.encode(msgspec.structs.replace(lesson, terms=b""))
    terms = zstd.compress(lesson.terms) if lesson.terms else None
    facts = lesson.key, lesson.time, lesson.user, lesson.kind.value, lesson.spam, lesson.identity
    return seq, *facts, body, terms
