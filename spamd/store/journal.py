"""The journal of lessons, and the site's row, which says where the journal stands.

Followers poll that row. Every change is made under a lock on it, and lessons take their numbers from it. So
on PostgreSQL too lessons commit in the order of their numbers, and a follower can skip none.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from compression import zstd
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from spamd.lesson import Kind, Lesson
from spamd.store import digests, snapshots
from spamd.store.database import AMONG, DamagedError, Database
from spamd.store.schema import CHECKSUMMED, Row, RowNumber, in_batches, insert_rows, metadata
from spamd.store.tallies import DAY, count, event

log = logging.getLogger(__name__)

site = sa.Table(
    "site",
    metadata,
    sa.Column("secret", sa.LargeBinary, primary_key=True),
    sa.Column("revision", sa.LargeBinary, nullable=False),
    sa.Column("head", sa.BigInteger, nullable=False),
    sa.Column("base", sa.BigInteger, nullable=False),
)

# `body` is the lesson less its user, terms and subject. It is null once the lesson is undone.
lessons = sa.Table(
    "lessons",
    metadata,
    sa.Column("seq", RowNumber, primary_key=True, autoincrement=False),
    sa.Column("key", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("user", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("spam", sa.Boolean, nullable=False),
    sa.Column("identity", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.LargeBinary),
    sa.Column("terms", sa.LargeBinary),
    sa.Index("lessons_by_identity", "identity"),
)

# So that an undo can show what it takes back. They expire with the verdicts' subjects.
subjects = sa.Table(
    "subjects",
    metadata,
    sa.Column("seq", RowNumber, primary_key=True, autoincrement=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
)


class SiteRow(NamedTuple):
    secret: bytes
    """The key of the stamps in our headers."""
    revision: bytes
    """Drawn anew whenever the past is changed, so that every follower starts again from a snapshot."""
    head: int
    """The number of the last lesson."""
    base: int
    """Lessons up to this one have lost their terms. A snapshot stands for them, and they cannot be undone."""


class LessonRow(NamedTuple):
    """What the journal's columns say of a lesson that has not been undone."""

    seq: int
    time: float
    user: str
    kind: Kind
    spam: bool
    identity: bytes
    subject: str
    """Empty if it is not kept."""


_CHECKSUM_ONLY = CHECKSUMMED | {zstd.CompressionParameter.compression_level: -1000}
"""Terms are hashes, which no effort would make smaller."""
_BODY = msgspec.msgpack.Decoder(Lesson)
_STANDS = lessons.c.body.is_not(None)
_SITE = sa.select(site)
_LOCK = sa.update(site).values(head=site.c.head).returning(site)
ROWS = (
    sa.select(*lessons.c[LessonRow._fields[:-1]], subjects.c.subject)
    .outerjoin_from(lessons, subjects, lessons.c.seq == subjects.c.seq)
    .where(_STANDS)
    .order_by(lessons.c.seq)
)
_LABELS = ROWS.where(lessons.c.identity.in_(AMONG), lessons.c.kind.in_([Kind.CORRECTION, Kind.TRAINING]))
_NUMBERS = sa.select(lessons.c.identity, lessons.c.seq).where(lessons.c.identity.in_(AMONG))
_KNOWN_KEYS = sa.select(lessons.c.key).where(lessons.c.key.in_(AMONG))
_SET = site.update()
_STRETCH = (
    sa.select(*lessons.c["seq", "user", "body", "terms"])
    .where(lessons.c.seq > sa.bindparam("after"), lessons.c.seq <= sa.bindparam("until"), _STANDS)
    .order_by(lessons.c.seq)
)


def read_site(database: Database) -> SiteRow | None:
    """None if there is no state yet."""
    if not database.exists:
        return None
    if not (rows := database.select(_SITE)):
        raise DamagedError(database.driver.name, "it names no site")
    return SiteRow._make(rows[0])


def between(database: Database, after: int, until: int) -> dict[int, Lesson]:
    """The lessons that stand in a stretch of the journal, by their numbers and in order."""
    found = {}
    for seq, user, body, terms in database.select(_STRETCH, after=after, until=until):
        try:
            found[seq] = replace(
                _BODY.decode(body), user=user, terms=zstd.decompress(terms) if terms else b""
            )
        except (zstd.ZstdError, msgspec.DecodeError) as error:
            log.error("lesson %d is damaged, and is passed over: %s", seq, error)
    return found


def find(
    database: Database, user: str | None = None, since: float | None = None, identity: bytes | None = None
) -> list[LessonRow]:
    """The lessons that meet every condition given, in order."""
    equal = {"user": user, "identity": identity}
    query = ROWS.filter_by(**{name: value for name, value in equal.items() if value is not None})
    return lesson_rows(database.select(query if since is None else query.where(lessons.c.time >= since)))


def last_labels(database: Database, identities: Sequence[bytes]) -> dict[tuple[bytes, str], LessonRow]:
    """What each user last said outright about each of some messages, by identity and user."""
    return {(row.identity, row.user): row for row in lesson_rows(database.select_among(_LABELS, identities))}


def last_numbers(database: Database, identities: Sequence[bytes]) -> dict[bytes, int]:
    """The number of the last lesson on each message, whether or not it stands."""
    return dict(sorted(database.select_among(_NUMBERS, identities)))


def last_older(database: Database, site: SiteRow, days: float, now: float) -> int:
    """The number up to which no lesson is younger than `days`. One from a clock run wild counts as old."""
    young = lessons.c.seq > site.base, lessons.c.time.between(now - days * DAY, now + days * DAY)
    rows = database.select(sa.select(lessons.c.seq).where(*young).order_by(lessons.c.seq).limit(1))
    return min(site.head, int(rows[0].seq) - 1) if rows else site.head


def corrections_by_user(database: Database, since: float) -> dict[str, tuple[int, int]]:
    """How many messages each user has corrected to ham, and to spam."""
    counts = (sa.func.count().filter(it) for it in (~lessons.c.spam, lessons.c.spam))
    wanted = _STANDS, lessons.c.kind == Kind.CORRECTION, lessons.c.time >= since
    query = sa.select(lessons.c.user, *counts).where(*wanted).group_by(lessons.c.user)
    return {user: (ham, spam) for user, ham, spam in database.select(query)}


def expire_subjects(connection: sa.Connection, before: float) -> None:
    connection.execute(subjects.delete().where(subjects.c.time <= before))


class Journal:
    """The journal while it is locked. `site` is as it was when the lock was taken."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.site = SiteRow._make(connection.execute(_LOCK).one())

    def append(self, given: Sequence[Lesson]) -> list[Lesson]:
        """Add the lessons whose keys are new, and return them. Our own digests teach nothing."""
        by_key: dict[bytes, Lesson] = {}
        for lesson in given:
            by_key.setdefault(lesson.key, lesson)
        for keys in in_batches(list(by_key)):
            for key in self.connection.scalars(_KNOWN_KEYS, {"among": keys}):
                del by_key[key]
        batches = in_batches([lesson.identity for lesson in by_key.values()])
        ours = {it for some in batches for it in self.connection.scalars(digests.IDENTITIES, {"among": some})}
        new = [lesson for lesson in by_key.values() if lesson.identity not in ours]
        if new:
            numbered = list(enumerate(new, self.site.head + 1))
            framer = zstd.ZstdCompressor(options=_CHECKSUM_ONLY)
            insert_rows(self.connection, lessons, [_packed(seq, lesson, framer) for seq, lesson in numbered])
            texts = [(seq, it.time, it.subject) for seq, it in numbered if it.subject]
            insert_rows(self.connection, subjects, texts)
            count(self.connection, Counter(event(it.time, it.kind, it.spam) for it in new))
            self.connection.execute(_SET, {"head": self.site.head + len(new)})
        return new

    def advance_base(self, seq: int, parts: Iterable[snapshots.Part], labels_since: float) -> None:
        """Let a snapshot stand for all lessons up to `seq`. Only the keys and labels of some are kept."""
        snapshots.drop(self.connection, 0, seq)
        snapshots.add(self.connection, seq, parts)
        old, label = lessons.c.seq <= seq, lessons.c.kind.in_([Kind.CORRECTION, Kind.TRAINING, Kind.SENT])
        self.connection.execute(lessons.delete().where(old, ~label | (lessons.c.time < labels_since)))
        self.connection.execute(lessons.update().where(old, lessons.c.terms.is_not(None)).values(terms=None))
        self.connection.execute(subjects.delete().where(subjects.c.seq <= seq))
        self.connection.execute(_SET, {"base": seq})

    def replace_snapshots(self, new: Mapping[int, Iterable[snapshots.Part]]) -> None:
        """Store what was known after some lessons, in place of all snapshots after the base."""
        snapshots.drop(self.connection, self.site.base + 1, self.site.head)
        for seq, parts in new.items():
            snapshots.add(self.connection, seq, parts)

    def take_back(self, rows: Sequence[LessonRow]) -> None:
        """Empty some lessons. Their keys stay, so that they cannot be given again."""
        for seqs in in_batches([row.seq for row in rows]):
            self.connection.execute(
                lessons.update().where(lessons.c.seq.in_(seqs)).values(body=None, terms=None)
            )
        count(self.connection, Counter(event(row.time, f"undone.{row.kind}", row.spam) for row in rows))

    def revise(self) -> None:
        """Say that the past has changed."""
        self.connection.execute(_SET, {"revision": secrets.token_bytes(8)})


@contextmanager
def locked(database: Database) -> Iterator[Journal]:
    """The journal, for one transaction."""
    with database.transaction() as connection:
        yield Journal(connection)


def lesson_rows(rows: Iterable[Any]) -> list[LessonRow]:
    return [
        LessonRow(seq, time, user, Kind(kind), spam, it, text or "")
        for seq, time, user, kind, spam, it, text in rows
    ]


def _packed(seq: int, it: Lesson, framer: zstd.ZstdCompressor) -> Row:
    body = msgspec.msgpack.encode(replace(it, user="", terms=b"", subject=""))
    terms = framer.compress(it.terms, framer.FLUSH_FRAME) if it.terms else None
    return seq, it.key, it.time, it.user, it.kind.value, it.spam, it.identity, body, terms
