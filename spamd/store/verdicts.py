"""The history of verdicts: storing it, reading it, and letting it expire."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from spamd.store.database import Database, in_batches
from spamd.store.records import records
from spamd.store.schema import metadata
from spamd.store.tallies import DAY, count, event, merge_hours

verdicts = Table(
    "verdicts",
    metadata,
    Column("time", Double, nullable=False),
    Column("identity", LargeBinary, nullable=False),
    Column("user", Text),
    Column("spam", Boolean, nullable=False),
    Column("score", Double, nullable=False),
    Column("way", Text, nullable=False),
    Column("reasons", Text, nullable=False),
    Column("sender", Text),
    Column("subject", Text),
    Column("why", LargeBinary),
    Column("sketch", LargeBinary),
    Column("findings", LargeBinary),
    Index("verdicts_by_time", "time"),
    Index("verdicts_by_identity", "identity"),
)
# Expiry looks only at the rows that still have something to lose.
for _column in (verdicts.c.sender, verdicts.c.sketch):
    _kept = _column.is_not(None)
    Index(f"verdicts_with_{_column.name}", verdicts.c.time, sqlite_where=_kept, postgresql_where=_kept)

Why = Sequence[tuple[str, str, float]]
"""The kind, text and points of the clues that weighed most."""
_PACKED = {"why": Why, "findings": tuple[str, ...]}


class VerdictRow(msgspec.Struct, frozen=True):
    time: float
    identity: bytes
    user: str | None
    spam: bool
    score: float
    way: str
    reasons: str = ""
    """The names of the verdict's reasons, between commas."""
    sender: str = ""
    """This, the subject, the sketch and the clues are empty once they have expired."""
    subject: str = ""
    sketch: bytes = b""
    why: Why = ()
    findings: tuple[str, ...] = ()
    """What the checks found. They are kept as long as the verdict."""


BARE_DAYS = 35
"""A verdict is kept at least this long without its text, since a late drag needs its findings."""
HOURLY_DAYS = 92
MOST_VERDICTS = 1_000_000

_NEWEST_FIRST = select(verdicts).order_by(verdicts.c.time.desc())


def recent(database: Database, limit: int, user: str | None = None) -> list[VerdictRow]:
    """The newest verdicts, of all or of one user, newest first."""
    whose = [] if user is None else [verdicts.c.user == user]
    return _read(database.select(_NEWEST_FIRST.where(*whose).limit(limit)))


_OF_MESSAGES = select(verdicts).where(verdicts.c.identity.in_(bindparam("identities")))


def of_messages(database: Database, identities: Sequence[bytes]) -> list[VerdictRow]:
    """Every verdict on some messages, newest first."""
    rows = [row for some in in_batches(identities) for row in database.select(_OF_MESSAGES, identities=some)]
    return sorted(_read(rows), key=lambda it: -it.time)


def junked(database: Database, identities: Sequence[bytes]) -> list[tuple[bytes, str, bool]]:
    """For each copy of some messages that a watcher has seen: its user, and whether it is in Junk."""
    seen = select(records.c.identity, records.c.user, records.c.junked).where(records.c.junked.is_not(None))
    queries = (seen.where(records.c.identity.in_(some)) for some in in_batches(identities))
    return [row for query in queries for row in database.select(query)]


def histogram(database: Database, since: float) -> dict[int, int]:
    """How many scores there were from each whole number up to the next."""
    whole = func.floor(verdicts.c.score)
    query = select(whole, func.count()).where(verdicts.c.time >= since).group_by(whole).order_by(whole)
    return {int(score): count for score, count in database.select(query)}


def by_user(database: Database, since: float) -> dict[str | None, tuple[int, int]]:
    """How much ham and spam each user has had. None stands for shared verdicts."""
    user, spam = verdicts.c.user, verdicts.c.spam
    query = select(user, func.count().filter(~spam), func.count().filter(spam)).group_by(user)
    return {name: (ham, spam) for name, ham, spam in database.select(query.where(verdicts.c.time >= since))}


def _read(rows: Sequence[Any]) -> list[VerdictRow]:
    def value(name: str, stored: Any) -> Any:
        return msgspec.msgpack.decode(stored, type=_PACKED[name]) if name in _PACKED else stored

    kept = ({name: value(name, it) for name, it in row._mapping.items() if it is not None} for row in rows)
    return [VerdictRow(**{"user": None} | fields) for fields in kept]


def record(database: Database, entries: Sequence[VerdictRow]) -> None:
    rows = [msgspec.structs.asdict(it) for it in entries]
    for row in rows:
        row |= {name: msgspec.msgpack.encode(row[name]) if row[name] else None for name in _PACKED}
        row["sketch"] = row["sketch"] or None
    with database.transaction() as connection:
        connection.execute(insert(verdicts), rows)
        count(connection, Counter(event(entry.time, "verdict", entry.spam) for entry in entries))


def expire(database: Database, now: float, keep_days: float, sketches: int) -> None:
    time = verdicts.c.time
    with database.transaction() as connection:
        connection.execute(delete(verdicts).where(time <= now - max(keep_days, BARE_DAYS) * DAY))
        surplus = time <= _time_of_nth(connection, MOST_VERDICTS)
        connection.execute(delete(verdicts).where(surplus, verdicts.c.findings.is_(None)))
        private = update(verdicts).where(time <= now - keep_days * DAY, verdicts.c.sender.is_not(None))
        connection.execute(private.values(sender=None, subject=None, why=None, sketch=None))
        past_window = time <= _time_of_nth(connection, sketches)
        connection.execute(
            update(verdicts).where(past_window, verdicts.c.sketch.is_not(None)).values(sketch=None)
        )
        merge_hours(connection, now - HOURLY_DAYS * DAY)


def _time_of_nth(connection: Connection, newer: int) -> float:
    time = verdicts.c.time
    return connection.scalar(select(time).order_by(time.desc()).offset(newer).limit(1)) or 0.0
